/* SPDX-License-Identifier: MIT */
/* Root spans: of sampled requests, and of others that turn out slow, failed or stuck. */
#include <blkkin/app.h>

#include "process.h"
#include "record.h"
#include "volume.h"

#define STUCK_NS (2 * NS_PER_S)
#define WATCH_PROBES 4

/* What struct blkkin_request keeps in `state`. */
struct facts {
	uint64_t start_tick;
	uint64_t offset;
	uint64_t bytes;
	uint16_t stage;
	uint16_t op;
	uint32_t watch; /* WATCH_COUNT if there is none. */
};

_Static_assert(sizeof(struct facts) == sizeof(((struct blkkin_request *)0)->state),
	       "struct blkkin_request is part of the ABI");

/*
 * A watch's state, if it is none of these, is its request's start tick. The request
 * frees the watch at its end, unless the flusher has taken it over as stuck. Then
 * the request leaves its end in the watch, and the flusher records that too.
 */
enum { WATCH_FREE, WATCH_FILLING, WATCH_STUCK, WATCH_ENDED };

static void begin_root(struct blkkin_context *root, const struct blkkin_volume *volume,
		       const struct facts *facts, uint32_t weight, uint64_t trace_id)
{
	struct record record;

	record_root(root, trace_id, facts->stage, facts->start_tick);
	if (!root->trace_id || !record_open(&record))
		return;
	record_head(&record, RECORD_REQUEST, facts->op, volume->names_length, root->trace_id,
		    root->span_id);
	record_word(&record, facts->offset);
	record_word(&record, facts->bytes);
	record_word(&record, weight);
	record_bytes(&record, volume->names, volume->names_length);
	record_close(&record);
}

static void begin_lone_root(struct blkkin_context *root, const struct blkkin_volume *volume,
			    const struct facts *facts)
{
	begin_root(root, volume, facts, 0, 0);
	blkkin_mark(root, BLKKIN_UNSAMPLED);
}

/* Annotations come first: whoever has seen a root's end has seen all about it. */
static void end_root(struct blkkin_context *root, int error, bool slow, uint64_t tick)
{
	if (slow)
		blkkin_mark(root, BLKKIN_SLOW);
	if (error)
		blkkin_value(root, BLKKIN_ERROR, error);
	blkkin_end_at(root, tick);
}

static uint32_t begin_watch(struct blkkin_volume *volume, const struct facts *facts,
			    uint64_t number)
{
	for (int probe = 0; probe < WATCH_PROBES; probe++) {
		uint32_t index = (number + probe) % WATCH_COUNT;
		struct watch *watch = &volume->watches[index];
		uint64_t state = WATCH_FREE;

		if (atomic_compare_exchange_strong(&watch->state, &state, WATCH_FILLING)) {
			memcpy(watch->facts, facts, sizeof(*facts));
			/* Release: the flusher reads the facts after taking the watch over. */
			store_release(&watch->state, facts->start_tick);
			return index;
		}
	}
	return WATCH_COUNT;
}

/* Returns whether the flusher reports this request. */
static bool end_watch(struct blkkin_volume *volume, const struct facts *facts, int error,
		      uint64_t tick)
{
	struct watch *watch = &volume->watches[facts->watch];
	uint64_t state = facts->start_tick;

	if (facts->watch == WATCH_COUNT ||
	    atomic_compare_exchange_strong(&watch->state, &state, WATCH_FREE))
		return false;
	watch->error = error;
	watch->end_tick = tick;
	store_release(&watch->state, WATCH_ENDED);
	return true;
}

void requests_watch(struct blkkin_volume *volume)
{
	uint64_t stuck_before = blkkin_clock_before(clock_tick(), STUCK_NS);

	for (struct watch *watch = volume->watches; watch < volume->watches + WATCH_COUNT; watch++) {
		uint64_t state = load_acquire(&watch->state);
		struct facts facts;

		if (state == WATCH_ENDED) {
			end_root(&watch->root, watch->error, true, watch->end_tick);
			store_release(&watch->state, WATCH_FREE);
		} else if (state > WATCH_ENDED && state < stuck_before &&
			   atomic_compare_exchange_strong(&watch->state, &state, WATCH_STUCK)) {
			memcpy(&facts, watch->facts, sizeof(facts));
			begin_lone_root(&watch->root, volume, &facts);
			blkkin_mark(&watch->root, BLKKIN_STUCK);
			store_relaxed(&volume->turned_slow, true);
		}
	}
}

/* A watch that stays as if it were being filled is left alone until its request ends. */
void requests_forget(struct blkkin_volume *volume)
{
	for (struct watch *watch = volume->watches; watch < volume->watches + WATCH_COUNT; watch++) {
		if (load_relaxed(&watch->state) != WATCH_FREE) {
			store_relaxed(&watch->state, WATCH_FILLING);
			watch->root.trace_id = 0;
		}
	}
}

static inline void begin_request(struct blkkin_request *request, struct blkkin_volume *volume,
				 unsigned int stage, enum blkkin_op op, uint64_t offset,
				 uint64_t bytes, uint64_t trace_id, enum blkkin_decision decision)
{
	struct sampling sampling;
	struct facts facts;
	uint64_t number;
	uint32_t weight;

	request->span = (struct blkkin_context){ 0 };
	request->volume = NULL;
	if (!volume || !process_records())
		return;
	sampling = load_relaxed(&volume->sampler.sampling);
	if (sampling.mode == SAMPLE_OFF)
		return;

	facts = (struct facts){
		.start_tick = clock_tick(),
		.offset = offset,
		.bytes = bytes,
		.stage = stage,
		.op = (unsigned int)op < OP_COUNT ? op : BLKKIN_OP_OTHER,
		.watch = WATCH_COUNT,
	};
	number = add_relaxed(&volume->begun, 1);
	weight = decision == BLKKIN_UNDECIDED ? sampler_weigh(&volume->sampler, sampling, number) :
						decision == BLKKIN_SAMPLED;
	if (weight || (load_relaxed(&volume->record_all) && decision == BLKKIN_UNDECIDED))
		begin_root(&request->span, volume, &facts, weight, trace_id);
	else
		facts.watch = begin_watch(volume, &facts, number);
	request->volume = volume;
	memcpy(request->state, &facts, sizeof(facts));
}

void blkkin_request_begin(struct blkkin_request *request, struct blkkin_volume *volume,
			  unsigned int stage, enum blkkin_op op, uint64_t offset, uint64_t bytes)
{
	begin_request(request, volume, stage, op, offset, bytes, 0, BLKKIN_UNDECIDED);
}

static void describe_caller(const struct blkkin_context *root, const struct blkkin_caller *caller)
{
	char text[32];

	if (caller->trace_high) {
		append_hex(append_hex(text, caller->trace_high), caller->trace_low);
		blkkin_record_text(root, BLKKIN_TRACE_ID, text, 32);
	}
	if (caller->span_id) {
		append_hex(text, caller->span_id);
		blkkin_record_text(root, BLKKIN_CALLER, text, 16);
	}
}

void blkkin_request_serve(struct blkkin_request *request, struct blkkin_volume *service,
			  enum blkkin_op op, struct blkkin_caller *caller)
{
	/* A context has room for one half of the id, and 0 there would mean untraced. */
	uint64_t trace_id = caller->trace_low ? caller->trace_low : caller->trace_high;

	begin_request(request, service, BLKKIN_APP_SERVER, op, 0, 0, trace_id, caller->decision);
	if (blkkin_traced(&request->span)) {
		describe_caller(&request->span, caller);
		caller->decision = BLKKIN_SAMPLED;
	} else if (request->volume && caller->decision == BLKKIN_UNDECIDED) {
		caller->decision = BLKKIN_NOT_SAMPLED;
	}
	if (request->volume && !trace_id) {
		/* traceparent needs ids even to say "not sampled". */
		uint64_t spare = scramble(service->sampler.seed + clock_tick()) | 1;

		caller->trace_low = blkkin_traced(&request->span) ? request->span.trace_id : spare;
		caller->span_id = blkkin_traced(&request->span) ? request->span.span_id : spare;
	}
}

void blkkin_record_request_end(struct blkkin_request *request, int error)
{
	struct blkkin_volume *volume = request->volume;
	uint64_t tick = clock_tick(), ns;
	struct facts facts;
	bool slow;

	memcpy(&facts, request->state, sizeof(facts));
	ns = tick > facts.start_tick ? clock_ticks_to_ns(tick - facts.start_tick) : 0;
	slow = ns > load_relaxed(&volume->slow_ns);
	if (slow)
		store_relaxed(&volume->turned_slow, true);

	if (!request->span.trace_id && !end_watch(volume, &facts, error, tick) && (slow || error))
		begin_lone_root(&request->span, volume, &facts);
	end_root(&request->span, error, slow, tick);

	request->volume = NULL;
	counters_add(&volume->counters, facts.op, facts.bytes, ns, error != 0);
}
