/* SPDX-License-Identifier: MIT */
/* The sending side of a link. Only one thread at a time may use an outbox. */
#pragma once

#include <sys/queue.h>

#include "transport/arena.h"
#include "transport/link.h"

#define CHECK_INTERVAL_MS 200

/* The sender's private record of one of its slots. */
struct request {
	struct call *call; /* in the slot */
	void *data;
	void *owner; /* for the sender's use */
	struct reply reply;

	enum { REQUEST_IDLE, REQUEST_HELD, REQUEST_SENT, REQUEST_QUARANTINED } stage;
	struct slot *slot;
	unsigned int first_page, pages;
	unsigned int server;
	unsigned int checks, checks_without_server;
	TAILQ_ENTRY(request) entry;
};

struct outbox {
	struct link *link;
	unsigned int held; /* by callers: from outbox_get() to outbox_put() */
	unsigned int sent; /* and not answered */
	uint64_t checked_ms;
	TAILQ_HEAD(requests, request) idle, answered;
	struct arena arena;
	struct request requests[SLOTS];
};

/* @outbox must be zeroed. */
void outbox_init(struct outbox *outbox, struct link *link);

/* A request with a blank call and a buffer of @bytes, or NULL if there is no room. */
struct request *outbox_get(struct outbox *outbox, size_t bytes);
void outbox_put(struct outbox *outbox, struct request *request);

/* Follow it with link_wake(). Every request comes back from outbox_next() exactly once. */
void outbox_send(struct outbox *outbox, struct request *request, unsigned int port);
struct request *outbox_next(struct outbox *outbox);

/* Looks at a posted slot. It has the type of link_collect()'s visitor. */
void outbox_notice(void *outbox, unsigned int slot);

/*
 * Call it every CHECK_INTERVAL_MS, or more often, while requests are out. It finds answers
 * whose server died before posting them, and fails requests whose server stays dead.
 */
void outbox_check(struct outbox *outbox);

/* Sends and waits, for a process that serves nothing. Other answers stay in the outbox. */
bool outbox_call(struct outbox *outbox, struct request *request, unsigned int port);

/* Whether a living server still works for an earlier owner of this endpoint. */
bool outbox_predecessor_busy(const struct outbox *outbox);
