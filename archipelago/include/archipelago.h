/* SPDX-License-Identifier: MIT */
/*
 * Client library for Archipelago volumes.
 *
 * Only one thread at a time may use a connection. Functions that return an int give 0 or a
 * negative errno. A request survives the restart of any daemon, and fails if one stays away.
 */
#ifndef ARCHIPELAGO_H
#define ARCHIPELAGO_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

#define ARCHIPELAGO_MAX_TRANSFER (1 << 20)

struct archipelago;
struct archipelago_io;

/* What went wrong in this thread's last call that failed. */
const char *archipelago_error(void);

/* Attaches to the daemons' segment, for work on @volume, which need not exist. */
int archipelago_connect(const char *segment, unsigned int mapperd_port, unsigned int vlmcd_port,
			const char *volume, struct archipelago **connection);
void archipelago_disconnect(struct archipelago *connection);

/* These five wait for their result. */
int archipelago_create(struct archipelago *connection, uint64_t size);
int archipelago_grow(struct archipelago *connection, uint64_t size);
int archipelago_stat(struct archipelago *connection, uint64_t *size, int *is_snapshot);
/* Takes the volume's lock for this host, once the requests of earlier clients have ended. */
int archipelago_open(struct archipelago *connection);
/* Gives the lock up, unless another client on this host uses the volume. */
int archipelago_close(struct archipelago *connection);

enum archipelago_op { ARCHIPELAGO_READ, ARCHIPELAGO_WRITE, ARCHIPELAGO_FLUSH };

/* Makes a request with a buffer. -EAGAIN: there is no room until another is freed. */
int archipelago_io_new(struct archipelago *connection, size_t length, struct archipelago_io **io,
		       void **buffer);
void archipelago_io_free(struct archipelago *connection, struct archipelago_io *io);

/* A write is durable when it completes. @opaque must not be NULL. */
void archipelago_submit(struct archipelago *connection, struct archipelago_io *io,
			enum archipelago_op op, uint64_t offset, void *opaque);

/* Wakes the daemons for all that was submitted. */
void archipelago_kick(struct archipelago *connection);

/*
 * Call it before waiting for the descriptor. Returns the milliseconds after which
 * archipelago_poll() is due in any case, or -1 if no request is in flight.
 */
int archipelago_rest(struct archipelago *connection);

/*
 * Call archipelago_poll() when this descriptor is readable, when it is due, and after a call
 * that waited. Then take the @opaque of each completed request from archipelago_next(), until
 * that gives NULL.
 */
int archipelago_fd(const struct archipelago *connection);
void archipelago_poll(struct archipelago *connection);
void *archipelago_next(struct archipelago *connection);
int archipelago_io_result(const struct archipelago_io *io);

#pragma GCC visibility pop

#endif /* ARCHIPELAGO_H */
