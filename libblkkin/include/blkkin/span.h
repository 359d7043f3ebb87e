/* SPDX-License-Identifier: MIT */
/*
 * Spans and annotations.
 *
 * Each inline function tests for an untraced request and leaves everything else
 * to the shared library, so that tuning the library rebuilds no caller.
 * Any thread may use a context, but only one at a time may change it.
 * None of these functions may be called from a signal handler.
 */
#ifndef BLKKIN_SPAN_H
#define BLKKIN_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BLKKIN_API __attribute__((visibility("default")))

/* Names one span. A trace id of 0 means that the request is not traced. */
struct blkkin_context {
	uint64_t trace_id;
	uint64_t span_id;
	uint64_t parent_span_id;
};

/* A reading of the library's clock. Its unit is the library's own. */
typedef uint64_t blkkin_time;

/* In place of a reading: read the clock now. */
#define BLKKIN_NOW ((blkkin_time)0)

BLKKIN_API blkkin_time blkkin_clock(void);

/* The reading that lies @ns nanoseconds before @time. */
BLKKIN_API blkkin_time blkkin_clock_before(blkkin_time time, uint64_t ns);

/* Whether a tracing session takes this process's records. */
BLKKIN_API bool blkkin_recording(void);

/* The span that this thread works for, where no argument can carry it. */
BLKKIN_API extern __thread struct blkkin_context blkkin_current
	__attribute__((tls_model("initial-exec")));

/*
 * Begins a trace of work that no request waits for, such as a scrub. It is not
 * subject to sampling. @span is left untraced unless the process is recording.
 */
BLKKIN_API void blkkin_begin_background(struct blkkin_context *span, unsigned int stage);

/* The out-of-line halves of the functions below. */
BLKKIN_API void blkkin_record_begin(struct blkkin_context *span,
				    const struct blkkin_context *parent, unsigned int stage,
				    blkkin_time time);
BLKKIN_API void blkkin_record_next(struct blkkin_context *span, unsigned int stage,
				   blkkin_time time);
BLKKIN_API void blkkin_record_end(struct blkkin_context *span, blkkin_time time);
BLKKIN_API void blkkin_record_mark(const struct blkkin_context *span, unsigned int mark);
BLKKIN_API void blkkin_record_value(const struct blkkin_context *span, unsigned int key,
				    int64_t value);
BLKKIN_API void blkkin_record_text(const struct blkkin_context *span, unsigned int key,
				   const char *text, size_t length);
BLKKIN_API void blkkin_record_link(const struct blkkin_context *span,
				   const struct blkkin_context *to);

static inline bool blkkin_traced(const struct blkkin_context *span)
{
	return __builtin_expect(span->trace_id != 0, 0);
}

/* Begins @span under @parent, the span that waits for it. They may be one object. */
static inline void blkkin_begin_at(struct blkkin_context *span,
				   const struct blkkin_context *parent, unsigned int stage,
				   blkkin_time time)
{
	if (blkkin_traced(parent))
		blkkin_record_begin(span, parent, stage, time);
	else
		span->trace_id = 0;
}

/* Ends @span and begins its next sibling in its place, with one clock read. */
static inline void blkkin_next_at(struct blkkin_context *span, unsigned int stage,
				  blkkin_time time)
{
	if (blkkin_traced(span))
		blkkin_record_next(span, stage, time);
}

/* Ends @span and leaves it untraced, so that ending it again does nothing. */
static inline void blkkin_end_at(struct blkkin_context *span, blkkin_time time)
{
	if (blkkin_traced(span))
		blkkin_record_end(span, time);
}

static inline void blkkin_begin(struct blkkin_context *span, const struct blkkin_context *parent,
				unsigned int stage)
{
	blkkin_begin_at(span, parent, stage, BLKKIN_NOW);
}

static inline void blkkin_next(struct blkkin_context *span, unsigned int stage)
{
	blkkin_next_at(span, stage, BLKKIN_NOW);
}

static inline void blkkin_end(struct blkkin_context *span)
{
	blkkin_end_at(span, BLKKIN_NOW);
}

/* A timestamp annotation. */
static inline void blkkin_mark(const struct blkkin_context *span, unsigned int mark)
{
	if (blkkin_traced(span))
		blkkin_record_mark(span, mark);
}

/* A key-value annotation. It takes the time of this thread's previous record. */
static inline void blkkin_value(const struct blkkin_context *span, unsigned int key, int64_t value)
{
	if (blkkin_traced(span))
		blkkin_record_value(span, key, value);
}

/* As blkkin_value(), for text. Text past 512 bytes is left out. */
static inline void blkkin_text(const struct blkkin_context *span, unsigned int key,
			       const char *text, size_t length)
{
	if (blkkin_traced(span))
		blkkin_record_text(span, key, text, length);
}

/* Says that the work @span waits for is done by @to, a span of another trace. */
static inline void blkkin_link(const struct blkkin_context *span, const struct blkkin_context *to)
{
	if (blkkin_traced(span) && blkkin_traced(to))
		blkkin_record_link(span, to);
}

#ifdef __cplusplus
}
#endif

#endif /* BLKKIN_SPAN_H */
