/* SPDX-License-Identifier: MIT */
/*
 * Each operation orders its writes so that stopping after any of them leaves every volume
 * readable and unchanged, at the price of some space. The rules:
 *   - Entries are stored before the header that makes them count.
 *   - An object is frozen before a second map names it, and the epoch grows before that.
 *   - A tombstone is stored before any object is deleted.
 */
#include "mapperd/manage.h"

#include <inttypes.h>

static bool write_all_entries(const char *name, const struct header *header,
			      const struct entry *entries, struct reply *reply)
{
	return store_write_entries(name, header, 0, header_blocks(header), entries, reply);
}

static void fill_with_zeros(struct entry *entries, uint64_t first, uint64_t end)
{
	for (uint64_t i = first; i < end; i++)
		entry_set_zero(&entries[i]);
}

/* Runs @change under the lock, and leaves the volume as open or as closed as it was. */
static bool with_map(struct volume *volume, manage_function *change, const struct call *call,
		     struct reply *reply)
{
	bool took_lock, changed, was_cached = volume->entries;

	if (!volume_load(volume, &took_lock, reply))
		return false;
	changed = change(volume, call, reply);
	if (took_lock)
		volume_release(volume);
	else if (!changed || (volume_is_snapshot(volume) && !was_cached))
		volume_drop(volume);
	return changed;
}

/* The header that a volume of this name had, if it was removed; epoch 0 if there was none. */
static bool name_free(const char *name, struct header *tombstone, struct reply *reply)
{
	if (store_read_header(name, tombstone, reply))
		return (tombstone->flags & HEADER_DELETED) ||
		       fail(reply, EEXIST, "the volume %s exists already", name);
	*tombstone = (struct header){ 0 };
	return reply->error == ENOENT;
}

/*
 * Locks a name for a new map, and gives @header an epoch that the name has never had.
 * End with volume_release() if it succeeds.
 */
static bool claim_name(struct volume *volume, struct header *header, struct reply *reply)
{
	struct header tombstone;
	bool already_held;

	if (!name_free(volume->name, &tombstone, reply) ||
	    !store_lock(volume->name, &already_held, reply))
		return false;
	if (!name_free(volume->name, &tombstone, reply)) {
		if (!already_held)
			volume_release(volume);
		return false;
	}
	if (tombstone.flags || !(header->flags & HEADER_READ_ONLY))
		header->epoch = tombstone.epoch + 1;
	else
		header->epoch = 0;
	return true;
}

static bool write_new_map(const char *name, const struct header *header,
			  const struct entry *entries, struct reply *reply)
{
	return write_all_entries(name, header, entries, reply) &&
	       store_write_header(name, header, reply);
}

bool manage_info(struct volume *volume, const struct call *call, struct reply *reply)
{
	struct header header;

	if (!store_read_live_header(volume->name, &header, reply))
		return false;
	reply->value = header.size;
	reply->flags = header.flags & HEADER_READ_ONLY ? REPLY_READ_ONLY : 0;
	return true;
}

bool manage_open(struct volume *volume, const struct call *call, struct reply *reply)
{
	bool took_lock;

	return volume_load(volume, &took_lock, reply);
}

/* It asks the store even with no map cached: an earlier mapperd may have taken the lock. */
bool manage_close(struct volume *volume, const struct call *call, struct reply *reply)
{
	bool was_open = volume->entries;
	struct header header;

	volume_drop(volume);
	if (store_unlock(volume->name, reply))
		return true;
	if (reply->error != ENOLCK && reply->error != EBUSY)
		return false;
	return was_open ||
	       (store_read_live_header(volume->name, &header, reply) &&
		(header.flags & HEADER_READ_ONLY)) ||
	       fail(reply, ENOLCK, "%s is not open on this host", volume->name);
}

static struct entry *entries_of_clone(const char *parent, struct header *header,
				      struct reply *reply)
{
	g_autofree struct entry *entries = NULL;
	struct header before, after;

	if (!check_volume_name(parent, reply) || !store_read_live_header(parent, &before, reply))
		return NULL;
	header->block_size = before.block_size;
	header->size = header->size ? header->size : before.size;
	if (!(before.flags & HEADER_READ_ONLY))
		fail(reply, EINVAL, "%s is not a snapshot, so it cannot be cloned", parent);
	else if (header->size < before.size)
		fail(reply, EINVAL, "a clone cannot be smaller than the %" PRIu64 " bytes of %s",
		     before.size, parent);
	else if (header_check(header, reply))
		entries = read_whole_map(parent, &before, header_blocks(header), reply);
	if (!entries || !store_read_live_header(parent, &after, reply))
		return NULL;
	/* The parent is read without its lock, which many hosts may want at once. */
	if (memcmp(&before, &after, sizeof(after))) {
		fail(reply, EAGAIN, "%s was replaced while it was being cloned", parent);
		return NULL;
	}
	for (uint64_t i = 0; i < header_blocks(&before); i++)
		entries[i].flags &= ~ENTRY_WRITABLE;
	fill_with_zeros(entries, header_blocks(&before), header_blocks(header));
	return g_steal_pointer(&entries);
}

static struct entry *entries_of_blank(struct header *header, struct reply *reply)
{
	struct entry *entries = NULL;

	if (!header->size)
		fail(reply, EINVAL, "a volume needs a size");
	else if (header_check(header, reply))
		entries = resize_entries(NULL, header_blocks(header), reply);
	if (entries)
		fill_with_zeros(entries, 0, header_blocks(header));
	return entries;
}

bool manage_create(struct volume *volume, const struct call *call, struct reply *reply)
{
	struct header header = {
		.size = call->offset,
		.block_size = call->block_size ? call->block_size : DEFAULT_BLOCK_SIZE,
	};
	g_autofree struct entry *entries = call->other[0] ?
		entries_of_clone(call->other, &header, reply) : entries_of_blank(&header, reply);
	bool created;

	if (!entries || !claim_name(volume, &header, reply))
		return false;
	created = write_new_map(volume->name, &header, entries, reply);
	volume_release(volume);
	return created;
}

static bool grow(struct volume *volume, const struct call *call, struct reply *reply)
{
	struct header header = volume->header;
	uint64_t old = header_blocks(&header), new;
	struct entry *entries;

	header.size = call->offset;
	new = header_blocks(&header);
	if (volume_is_snapshot(volume))
		return fail(reply, EROFS, "%s is a snapshot, and cannot be resized", volume->name);
	if (header.size < volume->header.size)
		return fail(reply, ENOTSUP, "%s has %" PRIu64 " bytes, and a volume cannot shrink",
			    volume->name, volume->header.size);
	if (!header_check(&header, reply) || !(entries = resize_entries(volume->entries, new, reply)))
		return false;
	volume->entries = entries;
	volume->header = header;
	fill_with_zeros(entries, old, new);
	return store_write_entries(volume->name, &header, old, new - old, entries + old, reply) &&
	       store_write_header(volume->name, &header, reply);
}

bool manage_grow(struct volume *volume, const struct call *call, struct reply *reply)
{
	return with_map(volume, grow, call, reply);
}

/* After this no write changes an object that the map names now. */
static bool freeze(struct volume *volume, struct reply *reply)
{
	if (volume_is_snapshot(volume))
		return true;
	volume->header.epoch++;
	for (uint64_t i = 0; i < header_blocks(&volume->header); i++)
		volume->entries[i].flags &= ~ENTRY_WRITABLE;
	return store_write_header(volume->name, &volume->header, reply) &&
	       write_all_entries(volume->name, &volume->header, volume->entries, reply);
}

/* The second volume of an operation. Waiting for one that is owned could be a deadlock. */
static struct volume *claim_other(const char *name, struct header *header, struct reply *reply)
{
	struct volume *other = volume_find(name);

	if (!check_volume_name(name, reply))
		return NULL;
	if (other && (other->owned || other->waiting_to_own)) {
		fail(reply, EBUSY, "the name %s is busy", name);
		return NULL;
	}
	other = volume_enter(name, EXCLUSIVE);
	if (claim_name(other, header, reply))
		return other;
	volume_leave(other);
	return NULL;
}

static void release_other(struct volume *other)
{
	volume_release(other);
	volume_leave(other);
}

static bool snapshot(struct volume *volume, const struct call *call, struct reply *reply)
{
	struct header header = volume->header;
	struct volume *other;
	bool made;

	header.flags = HEADER_READ_ONLY;
	other = claim_other(call->other, &header, reply);
	if (!other)
		return false;
	made = freeze(volume, reply) && write_new_map(other->name, &header, volume->entries, reply);
	release_other(other);
	return made;
}

bool manage_snapshot(struct volume *volume, const struct call *call, struct reply *reply)
{
	return with_map(volume, snapshot, call, reply);
}

/* Runs @change, which ends the volume, under a lock that even a snapshot needs for that. */
static bool with_map_to_end(struct volume *volume, manage_function *change, const struct call *call,
			    struct reply *reply)
{
	bool took_lock, already_held, changed;

	if (!volume_load(volume, &took_lock, reply))
		return false;
	if (volume_is_snapshot(volume)) {
		if (!store_lock(volume->name, &already_held, reply))
			return false;
		took_lock = true;
	}
	changed = (volume_check(volume) || fail(reply, EAGAIN, "%s has just changed", volume->name)) &&
		  change(volume, call, reply);
	if (changed || took_lock)
		volume_release(volume);
	else
		volume_drop(volume);
	return changed;
}

static bool write_tombstone(struct volume *volume, struct reply *reply)
{
	volume->header.flags |= HEADER_DELETED;
	return store_write_header(volume->name, &volume->header, reply);
}

/* Both names are live for a moment, and only frozen objects may be shared. */
static bool rename_volume(struct volume *volume, const struct call *call, struct reply *reply)
{
	struct header header = volume->header;
	g_autofree struct entry *thawed =
		read_whole_map(volume->name, &header, header_blocks(&header), reply);
	struct volume *other = thawed ? claim_other(call->other, &header, reply) : NULL;
	bool renamed;

	if (!other)
		return false;
	renamed = freeze(volume, reply) &&
		  write_new_map(other->name, &header, volume->entries, reply) &&
		  write_tombstone(volume, reply) &&
		  write_all_entries(other->name, &header, thawed, reply);
	release_other(other);
	return renamed;
}

bool manage_rename(struct volume *volume, const struct call *call, struct reply *reply)
{
	return with_map_to_end(volume, rename_volume, call, reply);
}

static bool remove_volume(struct volume *volume, const struct call *call, struct reply *reply)
{
	if (!write_tombstone(volume, reply))
		return false;
	if (volume_is_snapshot(volume))
		return true;
	for (uint64_t i = 0; i < header_blocks(&volume->header); i++) {
		struct entry *entry = &volume->entries[i];
		char object[NAME_SIZE];

		if (!entry_is_private(entry) || !(entry->flags & ENTRY_ARCHIP))
			continue;
		entry_name(entry, object);
		if (!store_delete_block(object, reply))
			return fail(reply, reply->error, "%s is removed, but not all its objects: %s",
				    volume->name, reply->text);
		entry->flags |= ENTRY_DELETED | ENTRY_ZERO;
	}
	return write_all_entries(volume->name, &volume->header, volume->entries, reply);
}

bool manage_remove(struct volume *volume, const struct call *call, struct reply *reply)
{
	return with_map_to_end(volume, remove_volume, call, reply);
}
