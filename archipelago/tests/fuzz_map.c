/* SPDX-License-Identifier: MIT */
/* Fuzz target for the map parser. An input is a header followed by entries. */
#include <assert.h>
#include <string.h>

#include "format/map.h"

static void check_entry(const struct entry *entry)
{
	char name[NAME_SIZE];
	struct entry again;
	struct reply reply;

	if (!entries_check(entry, 0, 1, "the-object", &reply)) {
		assert(reply.error && strstr(reply.text, "the-object"));
		return;
	}
	entry_name(entry, name);
	assert(name[0] && name[0] != '.' && !strchr(name, '/'));
	assert(!(entry_is_private(entry) && entry_is_zero(entry)));
	entry_set(&again, entry->flags, name);
	assert(!memcmp(&again, entry, offsetof(struct entry, name) + strlen(name)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t again[MAP_HEADER_SIZE];
	struct header header;
	struct reply reply;

	if (header_decode(&header, "the-object", data, size, &reply)) {
		assert(header_blocks(&header) <= MAX_BLOCKS);
		assert(header_blocks(&header) * header.block_size >= header.size);
		header_encode(&header, again);
		assert(!memcmp(again, data, sizeof(again)));
	} else {
		assert(reply.error && strstr(reply.text, "the-object"));
	}
	for (size_t at = MAP_HEADER_SIZE; at + sizeof(struct entry) <= size; at += sizeof(struct entry))
		check_entry((const struct entry *)(data + at));
	return 0;
}
