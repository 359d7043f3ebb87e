/* SPDX-License-Identifier: MIT */
#include "mapperd/volume.h"

#include <inttypes.h>

static GHashTable *volumes;

void volumes_init(void)
{
	volumes = g_hash_table_new(g_str_hash, g_str_equal);
}

struct volume *volume_find(const char *name)
{
	return g_hash_table_lookup(volumes, name);
}

GPtrArray *volume_names(void)
{
	g_autoptr(GPtrArray) keys = g_hash_table_get_keys_as_ptr_array(volumes);
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

	for (unsigned int i = 0; i < keys->len; i++)
		g_ptr_array_add(names, g_strdup(keys->pdata[i]));
	return names;
}

void volume_wait(struct volume *volume)
{
	g_cond_wait(&volume->changed, &peer.mutex);
}

static bool must_wait(const struct volume *volume, enum access access)
{
	return volume->owned || (access == SHARED ? volume->waiting_to_own : volume->sharers);
}

struct volume *volume_enter(const char *name, enum access access)
{
	struct volume *volume = volume_find(name);

	if (!volume) {
		volume = g_new0(struct volume, 1);
		name_copy(volume->name, name);
		g_cond_init(&volume->changed);
		g_hash_table_insert(volumes, volume->name, volume);
	}
	volume->users++;
	volume->waiting_to_own += access == EXCLUSIVE;
	while (must_wait(volume, access))
		volume_wait(volume);
	volume->waiting_to_own -= access == EXCLUSIVE;
	if (access == SHARED) {
		volume->sharers++;
	} else {
		volume->owned = true;
		volume_announce_change(volume);
	}
	return volume;
}

void volume_share(struct volume *volume)
{
	volume->owned = false;
	volume->sharers++;
	g_cond_broadcast(&volume->changed);
}

void volume_leave(struct volume *volume)
{
	if (volume->owned)
		volume->owned = false;
	else
		volume->sharers--;
	g_cond_broadcast(&volume->changed);
	if (--volume->users == 0 && !volume->entries) {
		g_hash_table_remove(volumes, volume->name);
		g_cond_clear(&volume->changed);
		g_free(volume);
	}
}

void volume_announce_change(const struct volume *volume)
{
	++*segment_map_changes(&peer.link.segment, volume->name);
}

static bool trusted_for(const struct volume *volume, GTimeSpan time)
{
	return volume->entries && !volume->stale &&
	       g_get_monotonic_time() + time - volume->checked_at < DISTRUST_AFTER;
}

bool volume_trusted(const struct volume *volume)
{
	return trusted_for(volume, 0);
}

bool volume_trusted_for_a_lease(const struct volume *volume)
{
	return trusted_for(volume, LEASE_MS * G_TIME_SPAN_MILLISECOND);
}

bool volume_check(struct volume *volume)
{
	struct header header;
	struct reply reply;

	if (!volume->entries || volume->stale)
		return false;
	/* The header too, because a lock that was broken may have come back to this host. */
	if ((volume_is_snapshot(volume) || store_holds_lock(volume->name)) &&
	    store_read_header(volume->name, &header, &reply) &&
	    !memcmp(&header, &volume->header, sizeof(header)))
		volume->checked_at = g_get_monotonic_time();
	else
		volume->stale = true;
	return !volume->stale;
}

struct entry *resize_entries(struct entry *entries, uint64_t count, struct reply *reply)
{
	entries = g_try_renew(struct entry, entries, MAX(count, 1));
	if (!entries)
		fail(reply, ENOMEM, "there is no memory for a map of %" PRIu64 " blocks", count);
	return entries;
}

struct entry *read_whole_map(const char *name, const struct header *header, uint64_t capacity,
			     struct reply *reply)
{
	g_autofree struct entry *entries = resize_entries(NULL, capacity, reply);

	if (!entries || !store_read_entries(name, header, 0, header_blocks(header), entries, reply))
		return NULL;
	return g_steal_pointer(&entries);
}

static bool read_map(struct volume *volume, struct reply *reply)
{
	volume->entries =
		read_whole_map(volume->name, &volume->header, header_blocks(&volume->header), reply);
	volume->checked_at = g_get_monotonic_time();
	return volume->entries;
}

bool volume_load(struct volume *volume, bool *took_lock, struct reply *reply)
{
	bool already_held;

	*took_lock = false;
	if (volume_check(volume))
		return true;
	volume_drop(volume);
	if (!store_read_live_header(volume->name, &volume->header, reply))
		return false;
	if (volume_is_snapshot(volume))
		return read_map(volume, reply);

	if (!store_lock(volume->name, &already_held, reply))
		return false;
	*took_lock = !already_held;
	/* Again, because the previous holder may have changed it meanwhile. */
	if (store_read_live_header(volume->name, &volume->header, reply) && read_map(volume, reply))
		return true;
	if (*took_lock)
		volume_release(volume);
	return false;
}

void volume_drop(struct volume *volume)
{
	g_clear_pointer(&volume->entries, g_free);
	volume->stale = false;
}

void volume_release(struct volume *volume)
{
	struct reply reply;

	volume_drop(volume);
	if (!store_unlock(volume->name, &reply) && reply.error != ENOLCK)
		warnx("%s stays locked: %s", volume->name, reply.text);
}
