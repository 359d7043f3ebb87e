/* SPDX-License-Identifier: MIT */
#include "batching.h"

#include <sys/param.h>

#include "transport/link.h"

#define MAX_PAUSE_MS 1024

unsigned int batching_size(struct batching *batching, unsigned int in_flight)
{
	unsigned int size = in_flight / BATCH_DIVISOR;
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
