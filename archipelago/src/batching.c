/* SPDX-License-Identifier: MIT */
#include "batching.h"

#include <sys/param.h>

#include "transport/protocol.h"

/* A batch is this part of the requests in flight, so that the others keep the storage busy. */
#define DIVISOR 4
#define MAX_PAUSE_MS 1024

unsigned int batching_size(struct batching *batching, unsigned int in_flight)
{
	unsigned int size = in_flight / DIVISOR;
	uint64_t now;

	if (size < 2)
		return 1;
	now = monotonic_ms();
	return now >= batching->resume_ms && host_is_crowded(&batching->crowding, now) ? size : 1;
}

/* Where some requests are slow or stuck, the others must not keep waiting for them. */
void batching_learn(struct batching *batching, bool full)
{
	batching->pause_ms = full ? 0 : MIN(2 * batching->pause_ms + 1, MAX_PAUSE_MS);
	if (!full)
		batching->resume_ms = monotonic_ms() + batching->pause_ms;
}
