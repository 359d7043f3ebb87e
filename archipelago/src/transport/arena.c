/* SPDX-License-Identifier: MIT */
#include "transport/arena.h"

#include <string.h>

/* The lowest run that fits, so that a light load stays within the processor's cache. */
int arena_take(struct arena *arena, unsigned int pages)
{
	uint8_t *end = arena->taken + ARENA_PAGES, *run = arena->taken;

	while ((run = memchr(run, 0, end - run)) && pages <= end - run) {
		uint8_t *obstacle = memrchr(run, 1, pages);

		if (!obstacle) {
			memset(run, 1, pages);
			return run - arena->taken;
		}
		run = obstacle;
	}
	return -1;
}

void arena_give_back(struct arena *arena, unsigned int first, unsigned int pages)
{
	memset(arena->taken + first, 0, pages);
}
