/* SPDX-License-Identifier: MIT */
#include "format/map.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define SIGNATURE "AMF."
#define VERSION 2

/* The SHA-256 of no bytes. */
static const char zero_name[] = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

struct stored_header {
	char signature[4];
	uint32_t version;
	uint64_t size;
	uint32_t block_size;
	uint32_t flags;
	uint64_t epoch;
};

_Static_assert(sizeof(struct stored_header) == MAP_HEADER_SIZE, "the header has no padding");

bool header_check(const struct header *header, struct reply *reply)
{
	uint32_t block_size = header->block_size;

	if (block_size < MIN_BLOCK_SIZE || block_size > MAX_BLOCK_SIZE ||
	    (block_size & (block_size - 1)))
		return fail(reply, EINVAL,
			    "the block size %" PRIu32 " is not a power of two from 256 to 64 MiB",
			    block_size);
	if (header_blocks(header) > MAX_BLOCKS)
		return fail(reply, EFBIG, "the size %" PRIu64 " is above the limit of %" PRIu64,
			    header->size, (uint64_t)MAX_BLOCKS * block_size);
	return true;
}

bool header_decode(struct header *header, const char *object, const uint8_t *bytes, size_t length,
		   struct reply *reply)
{
	struct stored_header stored;

	if (length >= 12 && !memcmp(bytes, "\1\0\0\0", 4))
		return fail(reply, ENOTSUP, "%s is a version 1 map; only version 2 is supported",
			    object);
	if (length < sizeof(stored))
		return fail(reply, EUCLEAN, "the header %s is damaged: it has only %zu bytes", object,
			    length);
	memcpy(&stored, bytes, sizeof(stored));
	if (memcmp(stored.signature, SIGNATURE, sizeof(stored.signature)))
		return fail(reply, EUCLEAN,
			    "the header %s has no signature: it is damaged, or a version 0 map; "
			    "only version 2 is supported", object);
	if (be32toh(stored.version) != VERSION)
		return fail(reply, ENOTSUP,
			    "%s is a version %" PRIu32 " map; only version 2 is supported", object,
			    be32toh(stored.version));

	*header = (struct header){
		.size = be64toh(stored.size),
		.block_size = be32toh(stored.block_size),
		.flags = be32toh(stored.flags),
		.epoch = be64toh(stored.epoch),
	};
	if (header->flags & ~(HEADER_READ_ONLY | HEADER_DELETED))
		return fail(reply, EUCLEAN, "the header %s is damaged: it has unknown flags", object);
	if (header->epoch > INT64_MAX)
		return fail(reply, EUCLEAN, "the header %s is damaged: its epoch is too high", object);
	return header_check(header, reply) ||
	       fail(reply, EUCLEAN, "the header %s is damaged: %s", object, reply->text);
}

void header_encode(const struct header *header, uint8_t bytes[static MAP_HEADER_SIZE])
{
	struct stored_header stored = {
		.version = htobe32(VERSION),
		.size = htobe64(header->size),
		.block_size = htobe32(header->block_size),
		.flags = htobe32(header->flags),
		.epoch = htobe64(header->epoch),
	};

	memcpy(stored.signature, SIGNATURE, sizeof(stored.signature));
	memcpy(bytes, &stored, sizeof(stored));
}

static uint32_t name_length(const struct entry *entry)
{
	uint32_t length;

	memcpy(&length, entry->length, sizeof(length));
	return le32toh(length);
}

static bool has_zero_name(const struct entry *entry)
{
	return name_length(entry) == strlen(zero_name) &&
	       !memcmp(entry->name, zero_name, strlen(zero_name));
}

static const char *entry_fault(const struct entry *entry)
{
	if (entry->flags & ~(ENTRY_WRITABLE | ENTRY_ARCHIP | ENTRY_ZERO | ENTRY_DELETED))
		return "has unknown flags";
	if (!object_name_valid(entry->name, name_length(entry)))
		return "has no valid object name";
	if ((entry->flags & (ENTRY_ZERO | ENTRY_DELETED)) == ENTRY_ZERO && !has_zero_name(entry))
		return "is marked as zero but names an object";
	if (entry_is_private(entry) && has_zero_name(entry))
		return "marks the zero block as writable";
	return NULL;
}

bool entries_check(const struct entry *entries, uint64_t first, size_t count, const char *object,
		   struct reply *reply)
{
	for (size_t i = 0; i < count; i++) {
		const char *fault = entry_fault(&entries[i]);

		if (fault)
			return fail(reply, EUCLEAN, "the map block %s is damaged: entry %" PRIu64 " %s",
				    object, first + i, fault);
	}
	return true;
}

void entry_set(struct entry *entry, enum entry_flag flags, const char *name)
{
	size_t length = strnlen(name, MAX_OBJECT_NAME);

	*entry = (struct entry){ .flags = flags, .length = { length } };
	memcpy(entry->name, name, length);
}

void entry_set_zero(struct entry *entry)
{
	entry_set(entry, ENTRY_ZERO, zero_name);
}

void entry_name(const struct entry *entry, char name[static NAME_SIZE])
{
	memcpy(name, entry->name, name_length(entry));
	name[name_length(entry)] = '\0';
}

bool entry_is_zero(const struct entry *entry)
{
	return (entry->flags & ENTRY_ZERO) || has_zero_name(entry);
}
