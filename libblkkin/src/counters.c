/* SPDX-License-Identifier: MIT */
#include "counters.h"

#include "record.h"

#define FIRST_BUCKET_BITS 12

void counters_add(struct counters *counters, enum blkkin_op op, uint64_t bytes, uint64_t ns,
		  bool failed)
{
	_Atomic uint64_t *totals = counters->totals[op];
	uint64_t units = ns >> FIRST_BUCKET_BITS;
	unsigned int bucket = units ? 64 - __builtin_clzll(units) : 0;

	if (bucket >= BUCKET_COUNT)
		bucket = BUCKET_COUNT - 1;
	if (failed)
		add_relaxed(&totals[TOTAL_ERRORS], 1);
	add_relaxed(&totals[TOTAL_BYTES], bytes);
	add_relaxed(&totals[TOTAL_LATENCY], ns);
	/* Release: the flusher may free the volume once it has seen this. */
	atomic_fetch_add_explicit(&totals[FIRST_BUCKET + bucket], 1, memory_order_release);
}

uint64_t counters_ended(struct counters *counters)
{
	uint64_t ended = 0;

	for (int op = 0; op < OP_COUNT; op++)
		for (int i = FIRST_BUCKET; i < TOTAL_COUNT; i++)
			ended += load_acquire(&counters->totals[op][i]);
	return ended;
}

void counters_restart(struct counters *counters)
{
	for (int op = 0; op < OP_COUNT; op++) {
		for (int i = 0; i < TOTAL_COUNT; i++)
			counters->at_stream_start[op][i] = load_relaxed(&counters->totals[op][i]);
		counters->requests_reported[op] = 0;
	}
}

void counters_report(struct counters *counters, uint64_t volume_id, const char *names,
		     size_t names_length)
{
	for (int op = 0; op < OP_COUNT; op++) {
		uint64_t totals[TOTAL_COUNT], requests = 0;
		struct record record;

		for (int i = 0; i < TOTAL_COUNT; i++) {
			totals[i] = load_relaxed(&counters->totals[op][i]) -
				    counters->at_stream_start[op][i];
			requests += i >= FIRST_BUCKET ? totals[i] : 0;
		}
		if (requests == counters->requests_reported[op] || !record_open(&record))
			continue;
		counters->requests_reported[op] = requests;
		record_word(&record,
			    record_first_word(RECORD_COUNTERS, op, names_length) | RECORD_NO_SPAN);
		record_word(&record, volume_id);
		record_word(&record, requests);
		record_bytes(&record, totals, sizeof(totals));
		record_bytes(&record, names, names_length);
		record_close(&record);
	}
}
