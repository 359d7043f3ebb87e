/* SPDX-License-Identifier: MIT */
#include "mapperd/lookup.h"

#include <inttypes.h>

#include "mapperd/volume.h"

static bool check_range(const struct call *call, const struct header *header, struct reply *reply)
{
	if (call->op == OP_MAP_WRITE && (header->flags & HEADER_READ_ONLY))
		return fail(reply, EROFS, "%s is a snapshot, and cannot be written", call->target);
	if (call->offset >= call->end || call->end > header->size)
		return fail(reply, ERANGE, "the request goes past the %" PRIu64 " bytes of %s",
			    header->size, call->target);
	return true;
}

static bool describe(const struct call *call, const struct header *header,
		     const struct entry *entry, struct reply *reply)
{
	reply->error = 0;
	reply->flags = entry_is_zero(entry) ? REPLY_ZERO : 0;
	reply->value = header->block_size;
	entry_name(entry, reply->text);
	return !(entry->flags & ENTRY_DELETED) ||
	       fail(reply, EUCLEAN, "%s was partly removed: its object %s is deleted", call->target,
		    reply->text);
}

static struct entry *entry_for(const struct volume *volume, const struct call *call)
{
	return &volume->entries[call->offset / volume->header.block_size];
}

static bool needs_copy(const struct call *call, const struct entry *entry)
{
	return call->op == OP_MAP_WRITE && !entry_is_private(entry) &&
	       !(entry->flags & ENTRY_DELETED);
}

static void check_in_passing(struct job *job)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&peer.mutex);
	struct volume *volume = volume_enter(job->call.target, SHARED);

	volume_check(volume);
	volume->checking = false;
	volume_leave(volume);
}

static void keep_trusted(struct volume *volume)
{
	if (!volume->checking && g_get_monotonic_time() - volume->checked_at > CHECK_AFTER) {
		struct job *job = job_new();

		volume->checking = true;
		name_copy(job->call.target, volume->name);
		job_defer(job, check_in_passing);
	}
}

/* A block that the volume ends in needs check_range() for each request. */
static bool is_whole_block(const struct header *header, uint64_t offset)
{
	return offset / header->block_size < header->size / header->block_size;
}

bool lookup_in_cache(struct job *job)
{
	const struct call *call = &job->call;
	struct volume *volume = volume_find(call->target);

	if (!volume || volume->owned || !volume_trusted(volume))
		return false;
	keep_trusted(volume);
	if (!check_range(call, &volume->header, &job->reply))
		return true;
	if (needs_copy(call, entry_for(volume, call)))
		return false;
	describe(call, &volume->header, entry_for(volume, call), &job->reply);
	if (call->op == OP_MAP_READ && is_whole_block(&volume->header, call->offset) &&
	    volume_trusted_for_a_lease(volume))
		job->reply.flags |= REPLY_LASTING;
	return true;
}

/*
 * The object is whole and durable before an entry names it, also where it starts empty.
 * So a crash leaves either the old entry or a new one that reads the same.
 */
static bool copy_on_write(struct volume *volume, struct entry *entry, struct reply *reply)
{
	uint64_t block = entry - volume->entries;
	char from[NAME_SIZE] = "", to[NAME_SIZE];
	struct entry private;

	if (!entry_is_zero(entry))
		entry_name(entry, from);
	name_data_object(to, volume->name, volume->header.epoch, block);
	/* No snapshot can have an object of the present epoch, so that one is ours already. */
	if (strcmp(from, to) && !store_copy_block(to, from, volume->header.block_size, reply))
		return false;

	entry_set(&private, ENTRY_WRITABLE | ENTRY_ARCHIP, to);
	if (!store_write_entries(volume->name, &volume->header, block, 1, &private, reply)) {
		volume->stale = true;
		return false;
	}
	*entry = private;
	volume_announce_change(volume);
	return true;
}

static void wait_for_copy(struct volume *volume, const struct entry *entry)
{
	while (g_slist_find(volume->copying, entry))
		volume_wait(volume);
}

static bool lookup_in_map(struct volume *volume, const struct call *call, struct reply *reply)
{
	struct entry *entry;
	bool copied;

	if (!check_range(call, &volume->header, reply))
		return false;
	entry = entry_for(volume, call);
	if (needs_copy(call, entry))
		wait_for_copy(volume, entry);
	if (needs_copy(call, entry)) {
		if (volume->stale)
			return fail(reply, EIO, "the map of %s could not be kept up to date",
				    volume->name);
		volume->copying = g_slist_prepend(volume->copying, entry);
		copied = copy_on_write(volume, entry, reply);
		volume->copying = g_slist_remove(volume->copying, entry);
		if (!copied)
			return false;
	}
	return describe(call, &volume->header, entry, reply);
}

/* For a volume that another host may be changing: only what is needed, read afresh. */
static bool lookup_in_store(const struct call *call, const struct header *header,
			    struct reply *reply)
{
	struct entry entry;

	return check_range(call, header, reply) &&
	       store_read_entries(call->target, header, call->offset / header->block_size, 1, &entry,
				  reply) &&
	       describe(call, header, &entry, reply);
}

/* Returns with shared access, and a trusted map unless it fails. */
static bool load(struct volume **volume, const char *name, struct reply *reply)
{
	bool loaded, took_lock;

	volume_leave(*volume);
	*volume = volume_enter(name, EXCLUSIVE);
	loaded = volume_trusted(*volume) || volume_load(*volume, &took_lock, reply);
	volume_share(*volume);
	return loaded;
}

static bool lookup_shared(struct volume **volume, const struct call *call, struct reply *reply)
{
	struct header header;

	if (volume_trusted(*volume) || volume_check(*volume))
		return lookup_in_map(*volume, call, reply);
	if (call->op == OP_MAP_READ && !(call->flags & CALL_LOCK)) {
		if (!store_read_live_header(call->target, &header, reply))
			return false;
		if (!(header.flags & HEADER_READ_ONLY))
			return lookup_in_store(call, &header, reply);
	}
	if (load(volume, call->target, reply))
		return lookup_in_map(*volume, call, reply);
	return call->op == OP_MAP_READ && reply->error == EBUSY &&
	       store_read_live_header(call->target, &header, reply) &&
	       lookup_in_store(call, &header, reply);
}

bool lookup(const struct call *call, struct reply *reply)
{
	struct volume *volume = volume_enter(call->target, SHARED);
	bool found = lookup_shared(&volume, call, reply);

	volume_leave(volume);
	return found;
}
