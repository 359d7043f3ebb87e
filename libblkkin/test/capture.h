/* SPDX-License-Identifier: MIT */
/* A backend in the test's own process that decodes what the library emits. */
#ifndef CAPTURE_H
#define CAPTURE_H

#include <stdio.h>
#include <stdlib.h>

#include <blkkin.h>
#include <blkkin/stages/common.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CHECK(condition)                                                               \
	do {                                                                           \
		if (!(condition)) {                                                    \
			fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                       \
		}                                                                      \
	} while (0)

struct span {
	uint64_t trace_id, id, parent_id;
	unsigned int stage;
	int64_t begin_ns, end_ns; /* end_ns is 0 while the span is open. */
	uint64_t weight;
	char notes[160]; /* The request and the annotations, as text. */
};

struct capture {
	struct span *spans;
	size_t span_count;
	uint64_t stream_count;
	/* Of the newest stream. */
	uint64_t batch_count, missing_batches, dropped;
	uint64_t counted_requests, counted_errors, counted_bytes;
	bool has_names;
};

/* Writes the control file, and starts the library with a session that records. */
void capture_start(const char *control);

/* Each returns once the library has noticed. */
void capture_control(const char *control);
void capture_session(bool active);

/* How many batches were emitted while there was no session. */
uint64_t capture_discarded(void);

/* Makes the flusher stop in the middle of emitting records, or go on. */
void capture_hold_flusher(bool hold);
void capture_await_held_flusher(void);

/* Waits until all records made so far are out, and decodes all since the last reset. */
const struct capture *capture_read(void);
void capture_reset(void);

/* Compares the spans with an indented list of stage numbers and notes. */
void capture_expect(const char *tree);

void sleep_ms(unsigned int ms);

#ifdef __cplusplus
}
#endif

#endif
