/* SPDX-License-Identifier: MIT */
/* Encoding of one record, as docs/recording-format.md describes it. */
#ifndef RECORD_H
#define RECORD_H

#include <string.h>

#include <blkkin/span.h>

#include "buffer.h"

enum record_type {
	RECORD_CLOCK,
	RECORD_ROOT,
	RECORD_BEGIN,
	RECORD_NEXT,
	RECORD_END,
	RECORD_MARK,
	RECORD_VALUE,
	RECORD_WIDE_VALUE,
	RECORD_TEXT,
	RECORD_LINK,
	RECORD_REQUEST,
	RECORD_COUNTERS,
};

#define RECORD_HAS_TRACE (1u << 4)
#define RECORD_NUMBER_SHIFT 5
#define RECORD_NUMBER_MASK 0x7ffu
#define RECORD_SPAN_SHIFT 16
#define RECORD_NO_SPAN (1u << RECORD_SPAN_SHIFT)
#define RECORD_PAYLOAD_SHIFT 32
#define RECORD_MAX_TEXT 512

/* A record being made. It lives in registers. */
struct record {
	struct buffer *buffer;
	uint64_t *word;
};

/* Returns false if the record has to be dropped. */
static inline bool record_open(struct record *record)
{
	struct buffer *buffer = buffer_get();

	if (unlikely(!buffer))
		return false;
	store_relaxed(&buffer->guard, load_relaxed(&buffer->guard) + 1);
	record->buffer = buffer;
	record->word = load_relaxed(&buffer->end);
	return true;
}

static inline void record_close(struct record *record)
{
	struct buffer *buffer = record->buffer;

	store_release(&buffer->end, record->word);
	store_release(&buffer->guard, load_relaxed(&buffer->guard) + 1);
}

static inline void record_word(struct record *record, uint64_t word)
{
	*record->word++ = word;
}

static inline void record_bytes(struct record *record, const void *bytes, size_t length)
{
	memcpy(record->word, bytes, length);
	record->word += (length + 7) / 8;
}

static inline uint64_t record_first_word(enum record_type type, unsigned int number,
					 uint32_t payload)
{
	return type | (number & RECORD_NUMBER_MASK) << RECORD_NUMBER_SHIFT |
	       (uint64_t)payload << RECORD_PAYLOAD_SHIFT;
}

static inline void record_clock(struct record *record, uint64_t tick)
{
	store_release(&record->buffer->tick, tick);
	record_word(record, RECORD_CLOCK | RECORD_NO_SPAN);
	record_word(record, tick);
}

/* The payload of a timed record. Call it before record_head(). */
static inline uint32_t record_time(struct record *record, blkkin_time time)
{
	uint64_t tick = time == BLKKIN_NOW ? clock_tick() : time;
	int64_t delta = tick - load_relaxed(&record->buffer->tick);

	if (unlikely(delta != (int32_t)delta)) {
		record_clock(record, tick);
		return 0;
	}
	store_release(&record->buffer->tick, tick);
	return delta;
}

/*
 * The first word, and those ids that the decoder cannot work out. Whether they
 * are needed is hard to predict, so both are always stored and then kept or not.
 */
static inline void record_head(struct record *record, enum record_type type, unsigned int number,
			       uint32_t payload, uint64_t trace_id, uint64_t span_id)
{
	struct buffer *buffer = record->buffer;
	uint64_t distance = load_relaxed(&buffer->next_span) - span_id;
	uint64_t other_trace = trace_id != load_relaxed(&buffer->trace);
	uint64_t far = distance - 1 >= UINT16_MAX;
	uint64_t *word = record->word;

	word[0] = record_first_word(type, number, payload) | other_trace * RECORD_HAS_TRACE |
		  (distance & (far - 1)) << RECORD_SPAN_SHIFT;
	word[1] = trace_id;
	word[1 + other_trace] = span_id;
	record->word = word + 1 + other_trace + far;
	store_release(&buffer->trace, trace_id);
}

/* The id of the span that this record begins. Call it after record_head(). */
static inline uint64_t record_new_span(struct record *record)
{
	uint64_t id = load_relaxed(&record->buffer->next_span);

	store_release(&record->buffer->next_span, id + 1);
	return id;
}

/* Begins a trace, a new one if @trace_id is 0. Leaves @span untraced if the record is dropped. */
void record_root(struct blkkin_context *span, uint64_t trace_id, unsigned int stage,
		 blkkin_time time);

#endif
