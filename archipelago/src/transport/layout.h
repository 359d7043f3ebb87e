/* SPDX-License-Identifier: MIT */
/*
 * The shared segment: a header, then one region for each attached process.
 *
 * Any process may be killed between any two instructions, so the segment has no lock,
 * list or allocator. A request lives in a slot of its sender's region, and one word in
 * that slot says whose it is. Everything else is a hint that a scan can rebuild.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "transport/protocol.h"

#define SEGMENT_MAGIC 0x3247455348435241 /* "ARCHSEG2"; count it up when a field moves */
#define HEADER_SIZE (256u << 10)
#define REGION_SIZE (16u << 20)
#define ARENA_START (512u << 10) /* in a region, after its struct endpoint */
#define ARENA_PAGE 4096u
#define ARENA_PAGES ((REGION_SIZE - ARENA_START) / ARENA_PAGE)
#define MAX_ENDPOINTS 512u
#define SLOTS 512u
#define PORTS 65536u
#define MEMO_SIZE 8192
#define MAP_COUNTERS 4096u

/*
 * FREE -> QUEUED -> ACCEPTED -> DONE is the usual way. Besides:
 *   QUEUED -> FREE         the sender died, or gave up on a dead server
 *   ACCEPTED -> ABANDONED  the same. The server's own requests may still use the buffer,
 *                          so it stays reserved until the server or its successor says DONE
 *   ACCEPTED -> QUEUED     the server died, and its successor does the work again
 */
enum phase { SLOT_FREE, SLOT_QUEUED, SLOT_ACCEPTED, SLOT_ABANDONED, SLOT_DONE };

/* The server is part of the word, so that a stale hint cannot make another one accept. */
static inline uint64_t slot_state(enum phase phase, unsigned int server, uint32_t incarnation)
{
	return (uint64_t)incarnation << 32 | server << 8 | phase;
}

static inline enum phase state_phase(uint64_t state)
{
	return state & 0xff;
}

static inline unsigned int state_server(uint64_t state)
{
	return (state >> 8) % MAX_ENDPOINTS;
}

static inline uint64_t state_with_phase(uint64_t state, enum phase phase)
{
	return (state & ~(uint64_t)0xff) | phase;
}

struct slot {
	alignas(64) _Atomic uint64_t state;
	uint32_t attempts;
	struct call call; /* never changed by the server, so that it can be done again */
	struct reply reply;
};

/* One bit for each slot of the segment that wants a look, under two levels of summary. */
struct doorbell {
	_Atomic uint64_t top;
	_Atomic uint64_t middle[64];
	_Atomic uint64_t leaves[64 * 64];
};

struct endpoint {
	/* Odd while the owner wants to be woken for news. Each sleep has a new number. */
	alignas(64) _Atomic uint32_t sleep;
	/* A server sleeps on this futex. A client has an event loop, so it gets a byte in its FIFO. */
	_Atomic uint32_t wakes;
	/* The owner's wish to sleep on until so many answers have come, or a request. */
	_Atomic uint32_t batch;
	struct doorbell doorbell;
	uint32_t incarnation; /* counts the owners */
	uint32_t first_port;
	bool serves; /* then only a successor on the same ports takes the endpoint */
	char name[NAME_SIZE]; /* a server's role, or the volume that a client uses */
	alignas(8) char memo[MEMO_SIZE]; /* from a server to its successors */
	struct slot slots[SLOTS];
};

struct segment_header {
	_Atomic uint64_t magic;
	uint32_t endpoint_size; /* tells builds with different layouts apart */
	_Atomic uint32_t used; /* endpoints from this one on have never had an owner */
	_Atomic uint32_t patience_ms; /* how long a request waits for a dead server */
	_Atomic uint16_t servers[PORTS]; /* each port's endpoint, plus one */
	_Atomic uint64_t map_changes[MAP_COUNTERS]; /* by a hash of the volume's name */
};

_Static_assert(sizeof(struct segment_header) <= HEADER_SIZE, "the header fits");
_Static_assert(sizeof(struct endpoint) <= ARENA_START, "an endpoint fits");
_Static_assert(MAX_ENDPOINTS * SLOTS <= 64 * 64 * 64, "the doorbell covers every slot");
