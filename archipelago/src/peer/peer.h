/* SPDX-License-Identifier: MIT */
/*
 * What the four daemons share: start-up, the event loop, and a pool of threads.
 *
 * There is no path for a crash apart from the usual one: every start takes over from
 * whatever the previous process on the same ports left behind.
 */
#pragma once

#include <errno.h>
#include <glib.h>

#include "peer/config.h"
#include "transport/outbox.h"

/* An accepted request. A daemon's own job type starts with one. */
struct job {
	struct call call;
	void *data;
	struct reply reply;
	unsigned int slot;
	void (*work)(struct job *job);
};

struct peer_type {
	const char *name; /* as `type` in the configuration */
	size_t job_size;
	/* These two run in the loop, with peer.mutex held, and must not block. */
	void (*serve)(struct job *job);
	void (*answered)(struct request *request); /* if the daemon sends requests */
	/* Optional. How many answers the loop may wait for. It runs there, and must not block. */
	unsigned int (*batch)(void);
	/* Optional. Runs in the pool after SIGTERM, once the other jobs have ended. */
	void (*stop)(struct job *job);
};

struct peer {
	const char *role;
	struct binding binding;
	unsigned int nr_ops;
	struct link link;
	struct outbox outbox;
	GMutex mutex; /* guards the outbox. The loop holds it unless it sleeps */
};

extern struct peer peer;

/* Reads the command line and the configuration, and drops privileges. */
void peer_init(const struct peer_type *type, int argc, char **argv);

/* Takes the ports, and waits until nothing that a predecessor asked for is under way. */
void peer_attach(void);

/* Serves until SIGTERM or SIGINT, with at most @threads in the pool. Returns the exit status. */
int peer_run(unsigned int threads);

/* A job of the daemon's own, which nobody waits for. */
struct job *job_new(void);

/* Sends job->reply and frees the job. Outside the loop, follow it with link_wake(). */
void job_finish(struct job *job);

/* Runs @work in the pool, where it may block, and then finishes the job. */
void job_defer(struct job *job, void (*work)(struct job *job));

void job_refuse(struct job *job);

/* For a blocker: whether the job's objects have names that are safe to use. */
bool job_check_objects(struct job *job);

/* For a blocker: adds @name to the answer to OP_LIST, if a volume can have it. */
bool job_list_add(struct job *job, const char *name);

/* For a blocker: ends a read that found @bytes in the object. */
void job_read_done(struct job *job, size_t bytes);
