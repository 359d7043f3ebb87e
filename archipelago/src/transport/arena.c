/* SPDX-License-Identifier: MIT */
#include "transport/arena.h"

#include <string.h>

/* The lowest run that fits, so that a light load stays within the processor's cache. */
int arena_take(struct arena *arena, unsigned int pages)
{
	bool *end = arena->taken + ARENA_PAGES, *run = arena->taken;

	while ((run = memchr(run, false, end - run)) && pages <= end - run) {
		bool *obstacle = memrchr(run, true, pages);

		if (!obstacle) {
			memset(run, true, pages);
			return run - arena->taken;
		}
		run = obstacle;
	}
	return -1;
}

void arena_give_back(struct arena *arena, unsigned int first, unsigned int pages)
{
	memset(arena->taken + first, false, pages);
}
