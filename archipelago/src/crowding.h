/* SPDX-License-Identifier: MIT */
/* Whether this host is short of CPUs: lately, more threads were runnable than it can run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct crowding {
	long cpus;
	uint64_t next_look_ms;
	uint8_t looks; /* a bit for each of the last eight, set if a thread was waiting */
};

/* @crowding must be zeroed at first. False where the kernel does not tell. */
bool host_is_crowded(struct crowding *crowding, uint64_t now_ms);
