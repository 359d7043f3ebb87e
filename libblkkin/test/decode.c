/* SPDX-License-Identifier: MIT */
/* Follows docs/recording-format.md, and shares no code with the encoder. */
#include "decode.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

enum { CLOCK, ROOT, BEGIN, NEXT, END, MARK, VALUE, WIDE, TEXT, LINK, REQUEST, COUNTERS };

struct item {
	unsigned int type, number;
	uint32_t payload;
	uint64_t trace_id, span_id, new_id;
	int64_t ns;
	const uint64_t *own;
};

typedef void visitor(struct capture *capture, const struct item *item);

static void walk(const struct blkkin_batch *batch, struct capture *capture, visitor *visit)
{
	uint64_t next_span = batch->first_span, trace = batch->first_trace, tick = batch->first_tick;
	size_t at = 0;

	while (at < batch->word_count) {
		uint64_t word = batch->words[at++];
		uint16_t distance = word >> 16;
		struct item item = { .type = word & 15, .number = word >> 5 & 2047, .payload = word >> 32 };
		size_t text = (item.payload + 7ull) / 8;
		size_t own[] = { 1, 0, 0, 0, 0, 0, 0, 1, text, 2, 3 + text, 29 + text };

		CHECK(item.type <= COUNTERS);
		item.trace_id = trace = word & 16 ? batch->words[at++] : trace;
		item.span_id = distance ? next_span - distance : batch->words[at++];
		item.own = batch->words + at;
		at += own[item.type];
		if (item.type <= MARK)
			tick = item.type == CLOCK ? item.own[0] : tick + (int32_t)item.payload;
		if (item.type >= ROOT && item.type <= NEXT)
			item.new_id = next_span++;
		item.ns = batch->anchor_ns +
			  ((__int128)(int64_t)(tick - batch->anchor_tick) * batch->tick_scale >> 32);
		visit(capture, &item);
	}
	CHECK(at == batch->word_count);
}

static int by_id(const void *a, const void *b)
{
	uint64_t x = ((const struct span *)a)->id, y = ((const struct span *)b)->id;

	return (x > y) - (x < y);
}

static int by_begin(const void *a, const void *b)
{
	int64_t x = ((const struct span *)a)->begin_ns, y = ((const struct span *)b)->begin_ns;

	return x == y ? by_id(a, b) : (x > y) - (x < y);
}

static struct span *find(struct capture *capture, uint64_t id)
{
	return bsearch(&(struct span){ .id = id }, capture->spans, capture->span_count,
		       sizeof(struct span), by_id);
}

static void add_span(struct capture *capture, const struct item *item)
{
	if (item->new_id)
		capture->spans[capture->span_count++] = (struct span){
			.trace_id = item->trace_id,
			.id = item->new_id,
			.parent_id = item->type == BEGIN ? item->span_id : 0,
			.stage = item->number,
			.begin_ns = item->ns,
		};
}

__attribute__((format(printf, 2, 3))) static void note(struct span *span, const char *format, ...)
{
	size_t used = strlen(span->notes);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(span->notes + used, sizeof(span->notes) - used, format, arguments);
	va_end(arguments);
}

static void describe_span(struct capture *capture, const struct item *item)
{
	struct span *span = find(capture, item->span_id);
	const char *text = (const char *)item->own;

	if (item->type == COUNTERS) {
		capture->counted_requests = item->own[1];
		capture->counted_errors = item->own[2];
		capture->counted_bytes = item->own[3];
	}
	if (!span || item->type <= ROOT || item->type == COUNTERS)
		return;
	CHECK(span->trace_id == item->trace_id);
	if (item->type == NEXT)
		find(capture, item->new_id)->parent_id = span->parent_id;
	if (item->type == NEXT || item->type == END) {
		CHECK(!span->end_ns);
		span->end_ns = item->ns;
	} else if (item->type == MARK) {
		note(span, " mark%u", item->number);
	} else if (item->type == VALUE || item->type == WIDE) {
		note(span, " key%u=%" PRId64, item->number,
		     item->type == VALUE ? item->payload : (int64_t)item->own[0]);
	} else if (item->type == TEXT) {
		note(span, " key%u=%.*s(%u)", item->number, item->payload < 8 ? item->payload : 8, text,
		     item->payload);
	} else if (item->type == LINK) {
		CHECK(find(capture, item->own[1])->trace_id == item->own[0]);
		note(span, " link=%u", find(capture, item->own[1])->stage);
	} else if (item->type == REQUEST) {
		span->weight = item->own[2];
		note(span, " op%u %" PRIu64 "+%" PRIu64 " x%" PRIu64 " ", item->number, item->own[0],
		     item->own[1], span->weight);
		for (uint32_t i = 0; i < item->payload; i++)
			note(span, "%c", text[24 + i] ? text[24 + i] : '|');
	}
}

struct capture decode(const struct blkkin_batch *batches, size_t count, size_t first)
{
	struct capture capture = { 0 };
	uint64_t words = 1, next_sequence = 0;

	for (size_t i = 0; i < count; i++) {
		const struct blkkin_batch *batch = &batches[i];

		if (i == 0 || batch->stream != batches[i - 1].stream) {
			capture = (struct capture){ .stream_count = capture.stream_count + 1 };
			next_sequence = 0;
		}
		capture.batch_count++;
		capture.dropped = batch->dropped;
		capture.has_names |= strstr(batch->names, "50 cut mark common;") != NULL;
		if (batch->sequence >= next_sequence)
			next_sequence = batch->sequence + 1;
		words += batch->word_count;
	}
	capture.missing_batches = next_sequence - capture.batch_count;

	capture.spans = calloc(words, sizeof(struct span));
	for (size_t i = first; i < count; i++)
		walk(&batches[i], &capture, add_span);
	qsort(capture.spans, capture.span_count, sizeof(struct span), by_id);
	for (size_t i = 1; i < capture.span_count; i++)
		CHECK(capture.spans[i - 1].id != capture.spans[i].id);
	for (size_t i = first; i < count; i++)
		walk(&batches[i], &capture, describe_span);
	qsort(capture.spans, capture.span_count, sizeof(struct span), by_begin);
	return capture;
}
