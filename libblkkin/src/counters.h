/* SPDX-License-Identifier: MIT */
/* A volume's own count of its ended requests, sampled or not. */
#ifndef COUNTERS_H
#define COUNTERS_H

#include <blkkin/request.h>

#include "util.h"

#define OP_COUNT (BLKKIN_OP_BLOCK_STATUS + 1)
#define BUCKET_COUNT 24

/* In the order of a counters record. */
enum { TOTAL_ERRORS, TOTAL_BYTES, TOTAL_LATENCY, FIRST_BUCKET, TOTAL_COUNT = FIRST_BUCKET + BUCKET_COUNT };

struct counters {
	_Atomic uint64_t totals[OP_COUNT][TOTAL_COUNT];

	/* The flusher's alone. */
	uint64_t at_stream_start[OP_COUNT][TOTAL_COUNT];
	uint64_t requests_reported[OP_COUNT];
};

/* The last access that a request makes to its volume; see counters_ended(). */
void counters_add(struct counters *counters, enum blkkin_op op, uint64_t bytes, uint64_t ns,
		  bool failed);

/* Once this equals the number of requests begun, none uses the volume any more. */
uint64_t counters_ended(struct counters *counters);

void counters_restart(struct counters *counters);

/* Records the counts of each operation that has had requests since the last call. */
void counters_report(struct counters *counters, uint64_t volume_id, const char *names,
		     size_t names_length);

#endif
