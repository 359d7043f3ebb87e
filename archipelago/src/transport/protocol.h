/* SPDX-License-Identifier: MIT */
/* What peers ask of each other, and what they answer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NAME_SIZE 128

enum op {
	/*
	 * To vlmcd, on @length bytes of a volume from @offset; or to a blocker, on an object.
	 * A blocker fills what lies past the object's end with zeros, and answers with
	 * the number of bytes that were there.
	 */
	OP_READ = 1,
	OP_WRITE,

	/* To vlmcd. Each is a barrier, and all but the first then go on to mapperd. */
	OP_FLUSH,
	OP_OPEN,
	OP_CLOSE,
	OP_SNAPSHOT, /* named @other */
	OP_RENAME, /* to @other */
	OP_REMOVE,

	/* To mapperd. */
	OP_INFO, /* answers with the size */
	OP_CREATE, /* of size @offset, in blocks of @block_size, or as a clone of @other */
	OP_GROW, /* to size @offset */
	OP_MAP_READ, /* answers with the object that holds byte @offset, and the block size */
	OP_MAP_WRITE,

	/* To a blocker. */
	OP_COPY, /* replaces the object with @block_size bytes of @other, or with nothing */
	OP_DELETE,
	OP_LIST, /* writes the names that volumes can have, each with its terminator */
	OP_ACQUIRE,
	OP_CHECK_LOCK,
	OP_RELEASE,
};

enum call_flag {
	CALL_LOCK = 1, /* a read takes the volume's lock if it is free */
	CALL_METADATA = 2, /* another host may have changed the object; a write may create it */
	CALL_FORCE = 4, /* release anyone's lock */
};

struct call {
	uint16_t op;
	uint16_t flags;
	uint32_t block_size;
	uint64_t offset;
	uint64_t end; /* of the range that a mapping is the start of */
	uint64_t length;
	uint64_t data; /* where in the segment the @length bytes lie; 0 for nowhere */
	char target[NAME_SIZE];
	char other[NAME_SIZE];
};

enum reply_flag {
	REPLY_ZERO = 1, /* the block has no object */
	REPLY_READ_ONLY = 2, /* the volume is a snapshot */
	REPLY_ALREADY_HELD = 4, /* this host had the lock before it asked */
	/*
	 * The whole block may be read from that object for LEASE_MS, unless the volume's map
	 * changes. mapperd says so to vlmcd, and vlmcd to a client whose read lay in one block.
	 */
	REPLY_LASTING = 8,
};

#define LEASE_MS 200

struct reply {
	int32_t error; /* a positive errno */
	uint16_t flags;
	uint16_t port; /* of the blocker that has the object */
	uint64_t value;
	char text[368]; /* an object's name or, after an error, what went wrong */
};

/* Returns false, so that a function can end with `return fail(...)`. */
bool fail(struct reply *reply, int error, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Either side may be shared memory, so @from need not be terminated. */
void reply_copy(struct reply *to, const struct reply *from);

/* Cuts a name that is too long. No valid name is. */
void name_copy(char to[static NAME_SIZE], const char *from);

/* Whether doing @op a second time, after any part of a first, gives the same result. */
bool op_repeatable(enum op op);

uint64_t monotonic_ms(void);
