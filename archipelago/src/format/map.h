/* SPDX-License-Identifier: MIT */
/* Version 2 maps as they are stored: a header, and an entry for each block. No I/O here. */
#pragma once

#include "format/names.h"

#define MAP_HEADER_SIZE 32
#define DEFAULT_BLOCK_SIZE (4u << 20)
#define MIN_BLOCK_SIZE 256u
#define MAX_BLOCK_SIZE (64u << 20)
#define MAX_BLOCKS (1u << 24)

enum header_flag { HEADER_READ_ONLY = 1, HEADER_DELETED = 2 };

struct header {
	uint64_t size;
	uint32_t block_size;
	uint32_t flags;
	uint64_t epoch;
};

enum entry_flag { ENTRY_WRITABLE = 1, ENTRY_ARCHIP = 2, ENTRY_ZERO = 4, ENTRY_DELETED = 8 };

struct entry {
	uint8_t flags;
	uint8_t length[4]; /* little-endian */
	char name[MAX_OBJECT_NAME];
};

_Static_assert(sizeof(struct entry) == 128, "an entry is stored as it is");

/* Errors name @object. */
bool header_decode(struct header *header, const char *object, const uint8_t *bytes, size_t length,
		   struct reply *reply);
void header_encode(const struct header *header, uint8_t bytes[static MAP_HEADER_SIZE]);

/* Whether a volume can have this size and block size. */
bool header_check(const struct header *header, struct reply *reply);

static inline uint64_t header_blocks(const struct header *header)
{
	return header->size / header->block_size + (header->size % header->block_size != 0);
}

/* Checks @count entries, the first of which is that of block @first. Errors name @object. */
bool entries_check(const struct entry *entries, uint64_t first, size_t count, const char *object,
		   struct reply *reply);

void entry_set(struct entry *entry, enum entry_flag flags, const char *name);
void entry_set_zero(struct entry *entry);

/* These three want an entry that has been checked. */
void entry_name(const struct entry *entry, char name[static NAME_SIZE]);
bool entry_is_zero(const struct entry *entry);

/* Whether the object belongs to this volume alone, and so may be changed. */
static inline bool entry_is_private(const struct entry *entry)
{
	return (entry->flags & (ENTRY_WRITABLE | ENTRY_ZERO | ENTRY_DELETED)) == ENTRY_WRITABLE;
}
