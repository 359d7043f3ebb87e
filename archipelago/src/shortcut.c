/* SPDX-License-Identifier: MIT */
#include "shortcut.h"

void shortcuts_init(struct shortcuts *shortcuts, const struct segment *segment, const char *volume)
{
	shortcuts->changes = segment_map_changes(segment, volume);
}

static const char *object_for(const struct shortcuts *shortcuts, const struct call *call,
			      struct question now)
{
	const struct known_block *block;
	uint64_t number;

	if (now.at_ms >= shortcuts->lease_end_ms)
		return NULL;
	number = call->offset / shortcuts->block_size;
	block = &shortcuts->blocks[number % KNOWN_BLOCKS];
	if (block->changes != now.changes || block->number != number ||
	    call->offset % shortcuts->block_size + call->length > shortcuts->block_size)
		return NULL;
	return block->object;
}

unsigned int shortcuts_route(struct shortcuts *shortcuts, unsigned int slot, struct call *call,
			     unsigned int vlmcd_port)
{
	struct question now = { *shortcuts->changes, monotonic_ms() };
	const char *object = object_for(shortcuts, call, now);

	if (!object) {
		shortcuts->questions[slot] = now;
		return vlmcd_port;
	}
	name_copy(call->target, object);
	call->offset %= shortcuts->block_size;
	return shortcuts->blocker_port;
}

void shortcuts_learn(struct shortcuts *shortcuts, unsigned int slot, const struct call *call,
		     const struct reply *reply)
{
	struct question asked = shortcuts->questions[slot];
	struct known_block *block;
	uint64_t number;

	if (reply->error || !(reply->flags & REPLY_LASTING) || !reply->value ||
	    asked.changes != *shortcuts->changes)
		return;
	shortcuts->lease_end_ms = asked.at_ms + LEASE_MS;
	shortcuts->block_size = reply->value;
	shortcuts->blocker_port = reply->port;

	number = call->offset / shortcuts->block_size;
	block = &shortcuts->blocks[number % KNOWN_BLOCKS];
	block->changes = asked.changes;
	block->number = number;
	name_copy(block->object, reply->text);
}
