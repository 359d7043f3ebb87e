/* SPDX-License-Identifier: MIT */
/* What applications name themselves, as annotations with well-known keys. */
#include <blkkin/app.h>

#include "process.h"
#include "record.h"

struct blkkin_volume *blkkin_service_open(const char *name)
{
	blkkin_init(name);
	if (name)
		process_name(name);
	return blkkin_volume_open(NULL, NULL, name);
}

/* A text record has no time of its own, but takes that of the record before it. */
static void record_text_now(const struct blkkin_context *span, unsigned int key, const char *text)
{
	struct record record;

	if (!blkkin_traced(span) || !text || !record_open(&record))
		return;
	record_clock(&record, clock_tick());
	record_close(&record);
	blkkin_record_text(span, key, text, strnlen(text, RECORD_MAX_TEXT));
}

void blkkin_name(const struct blkkin_context *span, const char *name)
{
	if (name && *name)
		record_text_now(span, BLKKIN_NAME, name);
}

void blkkin_log(const struct blkkin_context *span, const char *text)
{
	record_text_now(span, BLKKIN_LOG, text);
}

void blkkin_tag(const struct blkkin_context *span, const char *key, const char *value)
{
	char text[RECORD_MAX_TEXT], *end;
	size_t key_length;

	if (!blkkin_traced(span) || !key || !value)
		return;
	key_length = strcspn(key, "=");
	end = mempcpy(text, key, key_length < sizeof(text) / 2 ? key_length : sizeof(text) / 2);
	*end++ = '=';
	end = mempcpy(end, value, strnlen(value, text + sizeof(text) - end));
	blkkin_record_text(span, BLKKIN_TAG, text, end - text);
}

void blkkin_begin_named(struct blkkin_context *span, const struct blkkin_context *parent,
			unsigned int stage, const char *name)
{
	if (blkkin_traced(parent))
		process_resume();
	blkkin_begin(span, parent, stage);
	blkkin_name(span, name);
}
