/* SPDX-License-Identifier: MIT */
#include "process.h"
#include "record.h"

__thread struct blkkin_context blkkin_current;

void record_root(struct blkkin_context *span, uint64_t trace_id, unsigned int stage,
		 blkkin_time time)
{
	struct record record;
	struct buffer *buffer;

	*span = (struct blkkin_context){ 0 };
	if (!record_open(&record))
		return;
	buffer = record.buffer;
	span->trace_id = trace_id;
	while (!span->trace_id)
		span->trace_id = scramble(buffer->random++);
	record_head(&record, RECORD_ROOT, stage, record_time(&record, time), span->trace_id,
		    load_relaxed(&buffer->next_span) - 1);
	span->span_id = record_new_span(&record);
	record_close(&record);
	focus_begin(span, stage);
}

void blkkin_begin_background(struct blkkin_context *span, unsigned int stage)
{
	if (process_records())
		record_root(span, 0, stage, BLKKIN_NOW);
	else
		span->trace_id = 0;
}

void blkkin_record_begin(struct blkkin_context *span, const struct blkkin_context *parent,
			 unsigned int stage, blkkin_time time)
{
	struct record record;
	uint64_t trace_id = parent->trace_id, parent_id = parent->span_id;

	if (!record_open(&record)) {
		span->trace_id = 0;
		return;
	}
	record_head(&record, RECORD_BEGIN, stage, record_time(&record, time), trace_id, parent_id);
	*span = (struct blkkin_context){ trace_id, record_new_span(&record), parent_id };
	record_close(&record);
	focus_begin(span, stage);
}

void blkkin_record_next(struct blkkin_context *span, unsigned int stage, blkkin_time time)
{
	struct record record;

	focus_end(span, time);
	if (!record_open(&record)) {
		span->trace_id = 0;
		return;
	}
	record_head(&record, RECORD_NEXT, stage, record_time(&record, time), span->trace_id,
		    span->span_id);
	span->span_id = record_new_span(&record);
	record_close(&record);
	focus_begin(span, stage);
}

static inline void record_instant(const struct blkkin_context *span, enum record_type type,
				  unsigned int number, blkkin_time time)
{
	struct record record;

	if (!record_open(&record))
		return;
	record_head(&record, type, number, record_time(&record, time), span->trace_id,
		    span->span_id);
	record_close(&record);
}

void blkkin_record_end(struct blkkin_context *span, blkkin_time time)
{
	focus_end(span, time);
	record_instant(span, RECORD_END, 0, time);
	span->trace_id = 0;
}

void blkkin_record_mark(const struct blkkin_context *span, unsigned int mark)
{
	record_instant(span, RECORD_MARK, mark, BLKKIN_NOW);
}

void blkkin_record_value(const struct blkkin_context *span, unsigned int key, int64_t value)
{
	struct record record;
	bool wide = value != (uint32_t)value;

	if (!record_open(&record))
		return;
	record_head(&record, wide ? RECORD_WIDE_VALUE : RECORD_VALUE, key, value, span->trace_id,
		    span->span_id);
	if (wide)
		record_word(&record, value);
	record_close(&record);
}

void blkkin_record_text(const struct blkkin_context *span, unsigned int key, const char *text,
			size_t length)
{
	struct record record;

	if (!record_open(&record))
		return;
	if (length > RECORD_MAX_TEXT)
		length = RECORD_MAX_TEXT;
	record_head(&record, RECORD_TEXT, key, length, span->trace_id, span->span_id);
	if (length)
		record_bytes(&record, text, length);
	record_close(&record);
}

void blkkin_record_link(const struct blkkin_context *span, const struct blkkin_context *to)
{
	struct record record;

	if (!record_open(&record))
		return;
	record_head(&record, RECORD_LINK, 0, 0, span->trace_id, span->span_id);
	record_word(&record, to->trace_id);
	record_word(&record, to->span_id);
	record_close(&record);
}
