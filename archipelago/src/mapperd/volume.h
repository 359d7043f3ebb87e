/* SPDX-License-Identifier: MIT */
/*
 * The volumes that mapperd is working on or has cached. peer.mutex guards all of it, so a
 * thread has the state to itself until it waits, for a blocker or for another thread.
 */
#pragma once

#include "mapperd/store.h"

/*
 * A cached map rests on a lock that an operator can break, or on a snapshot that another
 * host can remove. So it is checked in passing while in use, and before use after a pause.
 */
#define CHECK_AFTER G_TIME_SPAN_SECOND
#define DISTRUST_AFTER (5 * G_TIME_SPAN_SECOND)

struct volume {
	char name[NAME_SIZE];

	/* The map of a snapshot, or of a volume whose lock this host holds; or NULL. */
	struct entry *entries;
	struct header header;
	gint64 checked_at;
	bool checking;
	bool stale; /* the store may differ, because a write to it failed */
	GSList *copying; /* the entries that a thread is making private */

	unsigned int users, sharers, waiting_to_own;
	bool owned;
	GCond changed;
};

enum access { SHARED, EXCLUSIVE };

void volumes_init(void);
struct volume *volume_find(const char *name);
GPtrArray *volume_names(void);

/* Lookups share a volume. Whatever loads, drops or rewrites its map has it exclusively. */
struct volume *volume_enter(const char *name, enum access access);
void volume_share(struct volume *volume); /* from exclusive access, without a gap */
void volume_leave(struct volume *volume);
void volume_wait(struct volume *volume);

static inline bool volume_is_snapshot(const struct volume *volume)
{
	return volume->header.flags & HEADER_READ_ONLY;
}

/* Ends clients' use of what lookups have told them. Exclusive access begins with this. */
void volume_announce_change(const struct volume *volume);

/* Whether the cached map can be used without asking the store. */
bool volume_trusted(const struct volume *volume);
bool volume_trusted_for_a_lease(const struct volume *volume);

/* Asks the store whether the cached map still holds, and notes the result. */
bool volume_check(struct volume *volume);

/* Caches the map, under the lock unless it is a snapshot's. @took_lock: it was free before. */
bool volume_load(struct volume *volume, bool *took_lock, struct reply *reply);
void volume_drop(struct volume *volume);

/* Drops the map and gives up the lock. A failure is logged. */
void volume_release(struct volume *volume);

/* The entries that @header describes, with room for @capacity; or NULL. */
struct entry *read_whole_map(const char *name, const struct header *header, uint64_t capacity,
			     struct reply *reply);
struct entry *resize_entries(struct entry *entries, uint64_t count, struct reply *reply);
