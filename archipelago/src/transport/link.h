/* SPDX-License-Identifier: MIT */
/* A process's link to the others: telling them of slots, waking them, and being woken. */
#pragma once

#include "transport/segment.h"

/* A batch is this part of the requests in flight, so that the others keep the storage busy. */
#define BATCH_DIVISOR 4
#define BATCH_WAIT_MS 4

struct link {
	struct segment segment;
	struct endpoint *self;
	int fifo;
	uint32_t wakes_seen;
	_Atomic uint64_t posted[MAX_ENDPOINTS / 64]; /* to whom, since the last link_wake() */
	_Atomic uint32_t woken[MAX_ENDPOINTS]; /* from which sleep each was last woken */
	_Atomic int fifos[MAX_ENDPOINTS]; /* plus one, once opened */
};

/* @link must be zeroed. The other arguments are those of segment_attach(). */
bool link_open(struct link *link, const char *segment, const char *owner,
	       const struct binding *binding, struct reply *reply);
void link_close(struct link *link);

/* Any thread may call these two. One link_wake() serves a whole batch of posts. */
void link_post(struct link *link, unsigned int endpoint, unsigned int slot);
void link_wake(struct link *link);

static inline bool link_pending(const struct link *link)
{
	return link->self->doorbell.top != 0;
}

/* Calls @visit with each slot that was posted. The slot may have moved on since. */
void link_collect(struct link *link, void (*visit)(void *context, unsigned int slot),
		  void *context);

/* From now on a post makes the FIFO readable. Look for earlier posts after this call. */
void link_arm(struct link *link);

/* Until the next link_arm(), it takes at least so many @answers. Wait BATCH_WAIT_MS at most. */
void link_await_batch(struct link *link, unsigned int answers);

/* How many more the batch that @endpoint waits for needs; 0 if it waits for none. */
unsigned int link_answers_missing(const struct link *link, unsigned int endpoint);

static inline bool link_awaits_batch(const struct link *link)
{
	return link->self->batch > 1;
}

/* Empties the FIFO, and spares the others from writing to it until the next link_arm(). */
void link_disarm(struct link *link);

/* Returns at a request, so many @answers, a link_interrupt() or the timeout (-1: none), or earlier. */
void link_sleep(struct link *link, unsigned int answers, int timeout_ms);

/* For any thread or signal handler of a server. */
void link_interrupt(struct link *link);
