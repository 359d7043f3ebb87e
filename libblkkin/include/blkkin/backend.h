/* SPDX-License-Identifier: MIT */
/*
 * Where batches go. A backend is a shared object that exports `blkkin_backend`.
 * The library loads the one that BLKKIN_BACKEND names, by default LTTng's.
 */
#ifndef BLKKIN_BACKEND_H
#define BLKKIN_BACKEND_H

#include <blkkin/span.h>

#define BLKKIN_FORMAT 1

#define BLKKIN_BATCH_HEARTBEAT 1
#define BLKKIN_BATCH_LAST 2

/* docs/recording-format.md describes the fields. */
struct blkkin_batch {
	uint32_t flags;
	uint32_t pid;
	uint64_t stream;
	uint64_t sequence;
	uint64_t boot;
	const char *host;
	const char *service;
	uint64_t anchor_tick;
	uint64_t anchor_ns;
	uint64_t anchor_wall_ns;
	uint64_t tick_scale;
	uint64_t flushed_tick;
	uint64_t dropped;
	uint64_t first_span;
	uint64_t first_trace;
	uint64_t first_tick;
	const char *names;
	const uint64_t *words;
	uint32_t word_count;
};

struct blkkin_backend {
	/* Whether anybody takes batches now. */
	bool (*enabled)(void);
	/* Threads that serve I/O call this, several at a time. It must not block. */
	void (*emit)(const struct blkkin_batch *batch);
};

/*
 * A backend whose threads or connections do not survive a fork exports this too. The
 * child calls it before it traces, and does not trace if it returns false.
 */
BLKKIN_API bool blkkin_backend_restart(void);

#endif /* BLKKIN_BACKEND_H */
