/* SPDX-License-Identifier: MIT */
#include "mapperd/store.h"

#include <inttypes.h>

#define CHUNK_ENTRIES 1024

struct waiter {
	GCond changed;
	bool answered;
};

static unsigned int blocks_port, maps_port;

void store_init(void)
{
	blocks_port = config_port(peer.role, "blockerb_port");
	maps_port = config_port(peer.role, "blockerm_port");
}

void store_answered(struct request *request)
{
	struct waiter *waiter = request->owner;

	waiter->answered = true;
	g_cond_signal(&waiter->changed);
}

/* Sends @call with the bytes at @out, or brings its bytes back to @in. */
static bool ask(unsigned int port, struct call call, const char *target, const void *out, void *in,
		struct reply *reply)
{
	struct request *request = outbox_get(&peer.outbox, call.length);
	struct waiter waiter = { 0 };

	if (!request)
		return fail(reply, ENOTCONN, "a blocker that is not running holds all requests");
	call.data = request->call->data;
	name_copy(call.target, target);
	*request->call = call;
	if (out)
		memcpy(request->data, out, call.length);

	g_cond_init(&waiter.changed);
	request->owner = &waiter;
	outbox_send(&peer.outbox, request, port);
	link_wake(&peer.link);
	if (request->stage != REQUEST_SENT)
		link_interrupt(&peer.link); /* it failed at once, and only the loop hands it back */
	while (!waiter.answered)
		g_cond_wait(&waiter.changed, &peer.mutex);
	g_cond_clear(&waiter.changed);

	reply_copy(reply, &request->reply);
	if (in && !reply->error)
		memcpy(in, request->data, call.length);
	outbox_put(&peer.outbox, request);
	return !reply->error;
}

/* reply->value is how many bytes were there. */
static bool read_map(const char *object, uint64_t offset, void *bytes, size_t length,
		     struct reply *reply)
{
	struct call call = { OP_READ, CALL_METADATA, .offset = offset, .length = length };

	return ask(maps_port, call, object, NULL, bytes, reply);
}

static bool write_map(const char *object, uint64_t offset, const void *bytes, size_t length,
		      struct reply *reply)
{
	struct call call = { OP_WRITE, CALL_METADATA, .offset = offset, .length = length };

	return ask(maps_port, call, object, bytes, NULL, reply);
}

static bool no_such_volume(const char *volume, struct reply *reply)
{
	return fail(reply, ENOENT, "there is no volume %s", volume);
}

bool store_read_header(const char *volume, struct header *header, struct reply *reply)
{
	g_autofree char *legacy = g_strconcat(LEGACY_PREFIX, volume, NULL);
	uint8_t bytes[MAP_HEADER_SIZE];

	if (read_map(volume, 0, bytes, sizeof(bytes), reply))
		return header_decode(header, volume, bytes, reply->value, reply);
	if (reply->error != ENOENT)
		return false;
	if (read_map(legacy, 0, bytes, sizeof(bytes), reply))
		return fail(reply, ENOTSUP, "%s is a map of an old version; only version 2 is supported",
			    legacy);
	return reply->error == ENOENT && no_such_volume(volume, reply);
}

bool store_read_live_header(const char *volume, struct header *header, struct reply *reply)
{
	return store_read_header(volume, header, reply) &&
	       (!(header->flags & HEADER_DELETED) || no_such_volume(volume, reply));
}

bool store_write_header(const char *volume, const struct header *header, struct reply *reply)
{
	uint8_t bytes[MAP_HEADER_SIZE];

	header_encode(header, bytes);
	return write_map(volume, 0, bytes, sizeof(bytes), reply);
}

/* A run of entries that one request moves. */
struct chunk {
	char object[NAME_SIZE];
	uint64_t offset;
	size_t count, bytes;
};

static struct chunk first_chunk(const char *volume, const struct header *header, uint64_t first,
				uint64_t count)
{
	uint64_t per_object = header->block_size / sizeof(struct entry);
	struct chunk chunk = {
		.offset = first % per_object * sizeof(struct entry),
		.count = MIN(MIN(count, CHUNK_ENTRIES), per_object - first % per_object),
	};

	chunk.bytes = chunk.count * sizeof(struct entry);
	name_map_block(chunk.object, volume, first / per_object);
	return chunk;
}

bool store_read_entries(const char *volume, const struct header *header, uint64_t first,
			uint64_t count, struct entry *entries, struct reply *reply)
{
	for (uint64_t done = 0; done < count;) {
		struct chunk chunk = first_chunk(volume, header, first + done, count - done);

		if (!read_map(chunk.object, chunk.offset, entries + done, chunk.bytes, reply))
			return reply->error == ENOENT &&
			       fail(reply, EUCLEAN, "the map block %s is missing", chunk.object);
		if (reply->value < chunk.bytes)
			return fail(reply, EUCLEAN,
				    "the map block %s is damaged: it ends before entry %" PRIu64,
				    chunk.object, first + done + reply->value / sizeof(*entries));
		if (!entries_check(entries + done, first + done, chunk.count, chunk.object, reply))
			return false;
		done += chunk.count;
	}
	return true;
}

bool store_write_entries(const char *volume, const struct header *header, uint64_t first,
			 uint64_t count, const struct entry *entries, struct reply *reply)
{
	for (uint64_t done = 0; done < count;) {
		struct chunk chunk = first_chunk(volume, header, first + done, count - done);

		if (!write_map(chunk.object, chunk.offset, entries + done, chunk.bytes, reply))
			return false;
		done += chunk.count;
	}
	return true;
}

static bool ask_about_lock(enum op op, const char *volume, struct reply *reply)
{
	return ask(maps_port, (struct call){ .op = op }, volume, NULL, NULL, reply);
}

bool store_lock(const char *volume, bool *already_held, struct reply *reply)
{
	if (!ask_about_lock(OP_ACQUIRE, volume, reply))
		return false;
	*already_held = reply->flags & REPLY_ALREADY_HELD;
	return true;
}

bool store_holds_lock(const char *volume)
{
	struct reply reply;

	return ask_about_lock(OP_CHECK_LOCK, volume, &reply);
}

bool store_unlock(const char *volume, struct reply *reply)
{
	return ask_about_lock(OP_RELEASE, volume, reply);
}

bool store_copy_block(const char *to, const char *from, uint32_t block_size, struct reply *reply)
{
	struct call call = { .op = OP_COPY, .block_size = block_size };

	name_copy(call.other, from);
	return ask(blocks_port, call, to, NULL, NULL, reply);
}

bool store_delete_block(const char *object, struct reply *reply)
{
	return ask(blocks_port, (struct call){ .op = OP_DELETE }, object, NULL, NULL, reply);
}
