/* SPDX-License-Identifier: MIT */
/* The numbered batches that this process hands to its backend. */
#ifndef STREAM_H
#define STREAM_H

#include <blkkin/backend.h>

#include "clock.h"
#include "util.h"

extern atomic_bool stream_is_open;

static inline bool stream_recording(void)
{
	/* Acquire: whoever sees an open stream sees the clock and backend set up. */
	return load_acquire(&stream_is_open);
}

/* Loads the backend. Returns false, after complaining, if that fails. */
bool stream_init(const char *service);

/* The same for the child of a fork. */
bool stream_restart(void);

/* Whether the process goes by another name than its program's. It can take one once. */
bool stream_is_named(void);
void stream_name(const char *service);

bool stream_wanted(void);
void stream_open(void);
void stream_close(void);

/* Fills in what all batches share, and emits @batch if the stream is open. */
void stream_emit(struct blkkin_batch *batch, const struct clock_anchor *anchor);

/* Counts records that found no room, and leaves a gap in the sequence for them. */
void stream_drop(uint64_t count);

#endif
