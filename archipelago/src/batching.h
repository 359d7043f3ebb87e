/* SPDX-License-Identifier: MIT */
/*
 * How many answers a client waits for before it is woken.
 *
 * On a host that is short of CPUs, wake-ups take them from other requests. One wake-up for
 * several answers makes the next requests leave together, and so saves one at each hop.
 * On any other host, holding an answer back would only add latency.
 */
#pragma once

#include "crowding.h"

struct batching {
	struct crowding crowding;
	uint64_t pause_ms, resume_ms;
};

/* @batching must be zeroed at first. Returns 1 for no batch. */
unsigned int batching_size(struct batching *batching, unsigned int in_flight);

/* Takes note of whether a batch was @full when its wait ended. */
void batching_learn(struct batching *batching, bool full);
