/* SPDX-License-Identifier: MIT */
/*
 * Attaching to a segment. It is a folder in /dev/shm with the shared file, and a FIFO for
 * each endpoint. An endpoint's owner holds a lock on one byte of the file, which the
 * kernel drops only when the owner's last thread is gone.
 */
#pragma once

#include <stddef.h>

#include "transport/layout.h"

#define DEFAULT_SEGMENT "archipelago"

struct segment {
	int folder;
	int file;
	struct segment_header *header;
	unsigned int endpoints;
	unsigned int self;
};

/* What a daemon asks of the segment, which it creates if need be. */
struct binding {
	unsigned int first_port, last_port;
	unsigned int size_mib;
	unsigned int patience_ms;
};

/* @owner is a daemon's role, with a @binding, or the volume that a client uses, or "". */
bool segment_attach(struct segment *segment, const char *name, const char *owner,
		    const struct binding *binding, struct reply *reply);
void segment_detach(struct segment *segment);

bool segment_alive(const struct segment *segment, unsigned int endpoint);

/* The endpoint that serves or last served @port, or -1. */
int segment_server(const struct segment *segment, unsigned int port);

/* Whether a living client, other than the caller, uses @volume. */
bool segment_volume_in_use(const struct segment *segment, const char *volume);

/* Counts the changes of @volume's map, and perhaps those of others. */
_Atomic uint64_t *segment_map_changes(const struct segment *segment, const char *volume);

/* NULL unless the range lies within one arena. */
void *segment_data(const struct segment *segment, uint64_t offset, uint64_t length);

int segment_open_fifo(const struct segment *segment, unsigned int endpoint);

static inline uint64_t region_offset(unsigned int endpoint)
{
	return HEADER_SIZE + (uint64_t)endpoint * REGION_SIZE;
}

static inline struct endpoint *segment_endpoint(const struct segment *segment, unsigned int index)
{
	return (struct endpoint *)((char *)segment->header + region_offset(index));
}

static inline unsigned int segment_used(const struct segment *segment)
{
	unsigned int used = segment->header->used;

	return used < segment->endpoints ? used : segment->endpoints;
}

/* Slots are numbered across the segment. */
static inline struct slot *segment_slot(const struct segment *segment, unsigned int number)
{
	return &segment_endpoint(segment, number / SLOTS)->slots[number % SLOTS];
}
