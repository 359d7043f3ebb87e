/* SPDX-License-Identifier: MIT */
/*
 * mapperd's requests to the blockers. Call these from the pool, with peer.mutex held;
 * it is released while they wait.
 */
#pragma once

#include "format/map.h"
#include "peer/peer.h"

/* As many threads as may call at once, so that their buffers fit the arena. */
#define STORE_THREADS 64

void store_init(void);
void store_answered(struct request *request);

/* A tombstone counts as a header. ENOENT: the name has never been used. */
bool store_read_header(const char *volume, struct header *header, struct reply *reply);
/* ENOENT for a tombstone too. */
bool store_read_live_header(const char *volume, struct header *header, struct reply *reply);
bool store_write_header(const char *volume, const struct header *header, struct reply *reply);

/* @entries are those of @count blocks from @first. */
bool store_read_entries(const char *volume, const struct header *header, uint64_t first,
			uint64_t count, struct entry *entries, struct reply *reply);
bool store_write_entries(const char *volume, const struct header *header, uint64_t first,
			 uint64_t count, const struct entry *entries, struct reply *reply);

/* Never waits. EBUSY: another host has the lock. */
bool store_lock(const char *volume, bool *already_held, struct reply *reply);
bool store_holds_lock(const char *volume);
/* ENOLCK: nobody has it. */
bool store_unlock(const char *volume, struct reply *reply);

/* An empty @from makes an empty object. */
bool store_copy_block(const char *to, const char *from, uint32_t block_size, struct reply *reply);
bool store_delete_block(const char *object, struct reply *reply);
