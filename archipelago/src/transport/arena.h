/* SPDX-License-Identifier: MIT */
/* Hands out runs of pages in the process's own arena. Its books are private. */
#pragma once

#include "transport/layout.h"

struct arena {
	uint8_t taken[ARENA_PAGES];
};

/* Returns the first page, or -1. */
int arena_take(struct arena *arena, unsigned int pages);
void arena_give_back(struct arena *arena, unsigned int first, unsigned int pages);
