/* SPDX-License-Identifier: MIT */
/*
 * The spans that each thread works for, kept where the eBPF program reads them.
 *
 * Only the owner changes its focus, except that whoever ends a span frees its place.
 */
#ifndef FOCUS_H
#define FOCUS_H

#include <blkkin/span.h>

#include "kernel_protocol.h"
#include "kernel_spans.h"
#include "util.h"

struct focus {
	struct kernel_focus shared;
	/* The span that each target hides, or 0. */
	uint64_t outer[KERNEL_MAX_TARGETS];
	bool listed;
	struct focus *next;

	/* The flusher's alone. */
	struct open_call call;
};

/* 0 without kernel tracing. A focus of another generation has missed ends, and is void. */
extern _Atomic uint64_t focus_generation;

/* Set before the first generation. Each has its own page, at the same address. */
extern struct kernel_counters *focus_counters;

/* NULL while the thread works for no span. */
extern __thread struct focus *_Atomic focus_of_thread __attribute__((tls_model("initial-exec")));

void focus_note_begin(const struct blkkin_context *span, unsigned int stage) __attribute__((cold));
void focus_note_end(uint64_t span_id, blkkin_time time) __attribute__((cold));

/* Call it after reading the clock, so that no event lies before the span. */
static inline void focus_begin(const struct blkkin_context *span, unsigned int stage)
{
	if (unlikely(load_acquire(&focus_generation)))
		focus_note_begin(span, stage);
}

/* Call it before reading the clock. */
static inline void focus_end(const struct blkkin_context *span, blkkin_time time)
{
	if (unlikely(load_relaxed(&focus_generation)))
		focus_note_end(span->span_id, time);
}

/*
 * Events can outlast a span that another thread ended, or that was ended at an earlier time.
 * Returns the end of such a span if that is still remembered, and otherwise UINT64_MAX.
 */
uint64_t focus_early_end(uint64_t span_id);

#endif
