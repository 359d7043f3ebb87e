/* SPDX-License-Identifier: MIT */
/*
 * A client's reads go straight to the blocker once it knows their block's object.
 *
 * vlmcd's answer to a read names the object. That holds until mapperd counts a change of the
 * volume's map, which it does before any write or any other host can depend on the change.
 * Only mapperd notices a broken lock, so one read in each LEASE_MS takes the long way.
 */
#pragma once

#include "transport/segment.h"

/* 128 GiB of default blocks. In a larger volume, blocks share places. */
#define KNOWN_BLOCKS 32768

struct shortcuts {
	const _Atomic uint64_t *changes; /* of the volume's map */
	uint64_t lease_end_ms;
	uint64_t block_size;
	unsigned int blocker_port;
	/* By slot: how things stood when a read went to vlmcd. */
	struct question {
		uint64_t changes;
		uint64_t at_ms;
	} questions[SLOTS];
	struct known_block {
		uint64_t changes;
		uint64_t number;
		char object[NAME_SIZE];
	} blocks[KNOWN_BLOCKS];
};

/* @shortcuts must be zeroed. */
void shortcuts_init(struct shortcuts *shortcuts, const struct segment *segment, const char *volume);

/* Returns the port for the read in @slot, which it may turn into a read of an object. */
unsigned int shortcuts_route(struct shortcuts *shortcuts, unsigned int slot, struct call *call,
			     unsigned int vlmcd_port);

/* Takes note of the answer to any request. */
void shortcuts_learn(struct shortcuts *shortcuts, unsigned int slot, const struct call *call,
		     const struct reply *reply);
