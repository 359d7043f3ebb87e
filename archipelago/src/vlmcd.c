/* SPDX-License-Identifier: MIT */
/*
 * vlmcd turns I/O on volumes into I/O on objects, and orders barriers.
 *
 * It keeps nothing between requests, so a successor can do any of them again.
 */
#include "peer/peer.h"

struct io {
	struct job job;
	GList link; /* in the queue where it waits */
	struct gate *gate;
	uint64_t done; /* bytes */
	uint64_t extent; /* the bytes after those, which the blocker is busy with; or 0 */
};

/* A barrier runs alone on its volume. Whatever arrives after it waits, in order. */
struct gate {
	GQueue waiting;
	unsigned int running;
	bool barrier_running;
	bool ready; /* it is in ready_gates */
	char volume[NAME_SIZE];
};

static unsigned int mapper_port, blocker_port;
static GHashTable *gates;
static GQueue ready_gates;
static GQueue backlog; /* past nr_ops */
static unsigned int admitted;
static GQueue last_extents; /* the blocker's answer finishes these */

static bool is_barrier(const struct io *io)
{
	return io->job.call.op != OP_READ && io->job.call.op != OP_WRITE;
}

static bool at_last_extent(const struct io *io)
{
	return io->extent && io->done + io->extent == io->job.call.length;
}

static void mark_ready(struct gate *gate)
{
	if (!gate->ready) {
		gate->ready = true;
		g_queue_push_tail(&ready_gates, gate);
	}
}

static void finish(struct io *io)
{
	io->gate->running--;
	io->gate->barrier_running = false;
	mark_ready(io->gate);
	admitted--;
	job_finish(&io->job);
}

/* Finishes @io if there is no request to be had. */
static struct request *new_request(struct io *io, enum op op, const char *target)
{
	struct request *request = outbox_get(&peer.outbox, 0);

	if (!request) {
		fail(&io->job.reply, ENOTCONN, "a daemon that is not running holds all requests");
		finish(io);
		return NULL;
	}
	request->owner = io;
	request->call->op = op;
	name_copy(request->call->target, target);
	return request;
}

static void pass_on_barrier(struct io *io)
{
	const struct call *call = &io->job.call;
	struct request *request = new_request(io, call->op, call->target);

	if (request) {
		name_copy(request->call->other, call->other);
		outbox_send(&peer.outbox, request, mapper_port);
	}
}

/* mapperd gets the end of the whole range, so that one past the volume fails before any I/O. */
static void map_next_extent(struct io *io)
{
	const struct call *call = &io->job.call;
	struct request *request;

	io->extent = 0;
	if (io->done == call->length) {
		finish(io);
		return;
	}
	request = new_request(io, call->op == OP_READ ? OP_MAP_READ : OP_MAP_WRITE, call->target);
	if (request) {
		request->call->flags = call->flags & CALL_LOCK;
		request->call->offset = call->offset + io->done;
		request->call->end = call->offset + call->length;
		outbox_send(&peer.outbox, request, mapper_port);
	}
}

static void transfer_extent(struct io *io, const struct reply *mapping)
{
	const struct call *call = &io->job.call;
	uint64_t block_size = MAX(mapping->value, 1);
	uint64_t offset = (call->offset + io->done) % block_size;
	struct request *request;

	io->extent = MIN(call->length - io->done, block_size - offset);
	if (mapping->flags & REPLY_ZERO) {
		memset((char *)io->job.data + io->done, 0, io->extent);
		io->done += io->extent;
		map_next_extent(io);
	} else if ((request = new_request(io, call->op, mapping->text))) {
		if ((mapping->flags & REPLY_LASTING) && io->extent == call->length) {
			reply_copy(&io->job.reply, mapping);
			io->job.reply.port = blocker_port;
		}
		request->call->offset = offset;
		request->call->length = io->extent;
		request->call->data = call->data + io->done;
		if (at_last_extent(io))
			g_queue_push_tail_link(&last_extents, &io->link);
		outbox_send(&peer.outbox, request, blocker_port);
	}
}

static void start(struct io *io)
{
	io->gate->running++;
	io->gate->barrier_running = is_barrier(io);
	if (!is_barrier(io))
		map_next_extent(io);
	else if (io->job.call.op == OP_FLUSH)
		finish(io); /* what a blocker has acknowledged is durable */
	else
		pass_on_barrier(io);
}

static bool may_start(const struct gate *gate, const struct io *io)
{
	return is_barrier(io) ? !gate->running : !gate->barrier_running;
}

static void admit(struct io *io)
{
	struct gate *gate = g_hash_table_lookup(gates, io->job.call.target);

	if (!gate) {
		gate = g_new0(struct gate, 1);
		name_copy(gate->volume, io->job.call.target);
		g_hash_table_insert(gates, gate->volume, gate);
	}
	admitted++;
	io->gate = gate;
	if (!gate->waiting.length && may_start(gate, io))
		start(io);
	else
		g_queue_push_tail_link(&gate->waiting, &io->link);
}

static void open_gate(struct gate *gate)
{
	while (gate->waiting.length && may_start(gate, g_queue_peek_head(&gate->waiting)))
		start(g_queue_pop_head_link(&gate->waiting)->data);
	gate->ready = false;
	if (!gate->running)
		g_hash_table_remove(gates, gate->volume);
}

/* Starts whatever can start. A loop, because a long queue of flushes would overflow a stack. */
static void advance(void)
{
	for (;;) {
		if (ready_gates.length)
			open_gate(g_queue_pop_head(&ready_gates));
		else if (backlog.length && admitted < MIN(peer.nr_ops, SLOTS))
			admit(g_queue_pop_head_link(&backlog)->data);
		else
			return;
	}
}

static void answered(struct request *request)
{
	struct io *io = request->owner;
	struct reply reply;

	reply_copy(&reply, &request->reply);
	outbox_put(&peer.outbox, request);
	if (at_last_extent(io))
		g_queue_unlink(&last_extents, &io->link);
	if (reply.error || is_barrier(io)) {
		reply_copy(&io->job.reply, &reply);
		finish(io);
	} else if (io->extent) {
		io->done += io->extent;
		map_next_extent(io);
	} else {
		transfer_extent(io, &reply);
	}
	advance();
}

/* If each answer would only be passed on to a client that waits for more, it can wait here. */
static unsigned int batch(void)
{
	unsigned int size = last_extents.length / BATCH_DIVISOR;

	if (last_extents.length != admitted || backlog.length)
		return 1;
	for (GList *link = last_extents.head; link && size > 1; link = link->next) {
		const struct io *io = link->data;
		unsigned int missing = link_answers_missing(&peer.link, io->job.slot / SLOTS);

		size = MIN(size, missing);
	}
	return size;
}

static void serve(struct job *job)
{
	struct io *io = (struct io *)job;

	if (job->call.op < OP_READ || job->call.op > OP_REMOVE) {
		job_refuse(job);
		return;
	}
	io->link = (GList){ .data = io };
	io->done = io->extent = 0;
	g_queue_push_tail_link(&backlog, &io->link);
	advance();
}

int main(int argc, char **argv)
{
	static const struct peer_type type = {
		.name = "vlmcd",
		.job_size = sizeof(struct io),
		.serve = serve,
		.answered = answered,
		.batch = batch,
	};

	peer_init(&type, argc, argv);
	mapper_port = config_port(peer.role, "mapper_port");
	blocker_port = config_port(peer.role, "blocker_port");
	gates = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	peer_attach();
	return peer_run(1);
}
