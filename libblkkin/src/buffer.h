/* SPDX-License-Identifier: MIT */
/*
 * Each thread's buffer of records.
 *
 * The owner appends without a lock. Whoever holds `sending` may emit what lies
 * between `sent` and `end`: the flusher when records are old, the owner when the
 * buffer is full. The owner only ever tries that lock, so it never waits.
 */
#ifndef BUFFER_H
#define BUFFER_H

#include <pthread.h>
#include <stdbool.h>

#include "clock.h"
#include "focus.h"
#include "util.h"

/* No record, with a clock record before it, is longer. */
#define RECORD_MAX_WORDS 128

struct buffer {
	/*
	 * A sequence lock over the next four fields, odd while a record is being
	 * made. They are stored with release and loaded with acquire, which keeps
	 * them between the two accesses to it and costs nothing on x86.
	 */
	_Atomic uint64_t guard;
	uint64_t *_Atomic end;
	_Atomic uint64_t next_span;
	_Atomic uint64_t trace;
	_Atomic uint64_t tick;

	/* The owner's alone. */
	uint64_t *limit;
	uint64_t random;

	_Alignas(CACHE_LINE) pthread_mutex_t sending;
	/* Where the next batch starts, and what its decoder must know there. */
	struct cursor {
		uint64_t *word;
		uint64_t next_span;
		uint64_t trace;
		uint64_t tick;
	} sent;
	uint64_t flushed_tick;

	atomic_bool owned;
	struct buffer *next;

	_Alignas(CACHE_LINE) struct focus focus;

	_Alignas(CACHE_LINE) uint64_t words[];
};

extern __thread struct buffer *buffer_of_thread __attribute__((tls_model("initial-exec")));

struct buffer *buffer_make_room(void);

/* The calling thread's buffer with room for a record, or NULL if that must be dropped. */
static inline struct buffer *buffer_get(void)
{
	struct buffer *buffer = buffer_of_thread;

	return likely(load_relaxed(&buffer->end) < buffer->limit) ? buffer : buffer_make_room();
}

/* Emits every thread's records. Returns the tick before which none is left. */
uint64_t buffers_flush(const struct clock_anchor *now);

/* In the child of a fork: forgets the parent's buffers, and with them its ids. */
void buffers_forget(void);

#endif
