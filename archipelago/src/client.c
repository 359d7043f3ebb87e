/* SPDX-License-Identifier: MIT */
#include "archipelago.h"

#include <errno.h>
#include <stdlib.h>

#include "batching.h"
#include "format/names.h"
#include "shortcut.h"
#include "transport/outbox.h"

struct archipelago {
	struct link link;
	struct outbox outbox;
	unsigned int mapperd_port, vlmcd_port;
	bool opened;
	char volume[NAME_SIZE];
	struct shortcuts shortcuts;
	struct batching batching;
};

static _Thread_local struct reply last;

const char *archipelago_error(void)
{
	return last.text;
}

static int error_from(const struct reply *reply)
{
	if (reply->error)
		reply_copy(&last, reply);
	return -reply->error;
}

static int error(int number, const char *text)
{
	fail(&last, number, "%s", text);
	return -number;
}

int archipelago_connect(const char *segment, unsigned int mapperd_port, unsigned int vlmcd_port,
			const char *volume, struct archipelago **result)
{
	struct archipelago *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return error(ENOMEM, "out of memory");
	if (!check_volume_name(volume, &last) ||
	    !link_open(&connection->link, segment, volume, NULL, &last)) {
		free(connection);
		return -last.error;
	}
	outbox_init(&connection->outbox, &connection->link);
	shortcuts_init(&connection->shortcuts, &connection->link.segment, volume);
	connection->mapperd_port = mapperd_port;
	connection->vlmcd_port = vlmcd_port;
	name_copy(connection->volume, volume);
	link_arm(&connection->link);
	*result = connection;
	return 0;
}

void archipelago_disconnect(struct archipelago *connection)
{
	link_close(&connection->link);
	free(connection);
}

static int new_request(struct archipelago *connection, size_t length, struct request **request)
{
	if (length > ARCHIPELAGO_MAX_TRANSFER)
		return error(EINVAL, "a request can have at most 1 MiB");
	*request = outbox_get(&connection->outbox, length);
	if (!*request && connection->outbox.held)
		return error(EAGAIN, "too many requests are in flight");
	if (!*request)
		return error(ENOTCONN, "a daemon that is not running holds all the buffers");
	name_copy((*request)->call->target, connection->volume);
	return 0;
}

static unsigned int slot_of(const struct archipelago *connection, const struct request *request)
{
	return request - connection->outbox.requests;
}

static int call(struct archipelago *connection, unsigned int port, enum op op, uint64_t size,
		struct reply *reply)
{
	struct request *request;
	int result = new_request(connection, 0, &request);

	if (result)
		return result;
	request->call->op = op;
	request->call->offset = size;
	outbox_call(&connection->outbox, request, port);
	result = error_from(&request->reply);
	if (reply)
		reply_copy(reply, &request->reply);
	outbox_put(&connection->outbox, request);
	link_arm(&connection->link);
	return result;
}

int archipelago_create(struct archipelago *connection, uint64_t size)
{
	return call(connection, connection->mapperd_port, OP_CREATE, size, NULL);
}

int archipelago_grow(struct archipelago *connection, uint64_t size)
{
	return call(connection, connection->mapperd_port, OP_GROW, size, NULL);
}

int archipelago_stat(struct archipelago *connection, uint64_t *size, int *is_snapshot)
{
	struct reply reply;
	int result = call(connection, connection->mapperd_port, OP_INFO, 0, &reply);

	if (!result) {
		*size = reply.value;
		*is_snapshot = !!(reply.flags & REPLY_READ_ONLY);
	}
	return result;
}

int archipelago_open(struct archipelago *connection)
{
	int result = call(connection, connection->vlmcd_port, OP_OPEN, 0, NULL);

	connection->opened |= !result;
	return result;
}

int archipelago_close(struct archipelago *connection)
{
	int result = 0;

	connection->opened = false;
	if (!segment_volume_in_use(&connection->link.segment, connection->volume))
		result = call(connection, connection->vlmcd_port, OP_CLOSE, 0, NULL);
	return result == -ENOLCK ? 0 : result;
}

int archipelago_io_new(struct archipelago *connection, size_t length, struct archipelago_io **io,
		       void **buffer)
{
	struct request *request;
	int result = new_request(connection, length, &request);

	if (!result) {
		*io = (struct archipelago_io *)request;
		*buffer = request->data;
	}
	return result;
}

void archipelago_io_free(struct archipelago *connection, struct archipelago_io *io)
{
	outbox_put(&connection->outbox, (struct request *)io);
}

void archipelago_submit(struct archipelago *connection, struct archipelago_io *io,
			enum archipelago_op op, uint64_t offset, void *opaque)
{
	struct request *request = (struct request *)io;
	unsigned int port = connection->vlmcd_port;

	request->owner = opaque;
	request->call->op = op == ARCHIPELAGO_READ ? OP_READ :
			    op == ARCHIPELAGO_WRITE ? OP_WRITE : OP_FLUSH;
	request->call->flags = connection->opened ? CALL_LOCK : 0;
	request->call->offset = offset;
	if (op == ARCHIPELAGO_READ)
		port = shortcuts_route(&connection->shortcuts, slot_of(connection, request),
				       request->call, port);
	outbox_send(&connection->outbox, request, port);
}

void archipelago_kick(struct archipelago *connection)
{
	link_wake(&connection->link);
}

int archipelago_rest(struct archipelago *connection)
{
	const struct outbox *outbox = &connection->outbox;

	if (!TAILQ_EMPTY(&outbox->answered))
		return 0;
	if (!outbox->sent)
		return -1;
	link_await_batch(&connection->link, batching_size(&connection->batching, outbox->sent));
	return link_awaits_batch(&connection->link) ? BATCH_WAIT_MS : CHECK_INTERVAL_MS;
}

int archipelago_fd(const struct archipelago *connection)
{
	return connection->link.fifo;
}

void archipelago_poll(struct archipelago *connection)
{
	if (link_awaits_batch(&connection->link))
		batching_learn(&connection->batching,
			       !link_answers_missing(&connection->link, connection->link.segment.self));
	link_disarm(&connection->link);
	link_arm(&connection->link);
	link_collect(&connection->link, outbox_notice, &connection->outbox);
	outbox_check(&connection->outbox);
}

void *archipelago_next(struct archipelago *connection)
{
	struct request *request = outbox_next(&connection->outbox);

	if (!request)
		return NULL;
	shortcuts_learn(&connection->shortcuts, slot_of(connection, request), request->call,
			&request->reply);
	return request->owner;
}

int archipelago_io_result(const struct archipelago_io *io)
{
	return error_from(&((const struct request *)io)->reply);
}
