/* SPDX-License-Identifier: MIT */
/* Turns the kernel's events into spans. The caller lets one thread at a time in. */
#ifndef KERNEL_SPANS_H
#define KERNEL_SPANS_H

#include <stddef.h>
#include <stdint.h>

#include "kernel_protocol.h"

/* A system call is reported last, so what happens in it waits here. One for each thread. */
struct open_call {
	struct piece *pieces;
	size_t count, capacity;
	/* The start of the last call that has returned. */
	uint64_t last_call;
	/* The last block request that outlasted its call. */
	uint64_t block_end, block_trace;
};

/* Call it before each run of events, and once when watching starts. */
void kernel_spans_next_round(void);

void kernel_spans_record(const struct kernel_event *event);

#endif
