/* SPDX-License-Identifier: MIT */
#include "kernel_spans.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include <blkkin/stages/kernel.h>

#include "focus.h"
#include "stream.h"

#define MAX_PIECES 4096

/* The kernel's own errors, with which it restarts a call, begin here. */
#define FIRST_RESTART_ERROR 512

#define NAME(names, number) ((number) < sizeof(names) / sizeof(*(names)) ? (names)[number] : NULL)

static const char *const call_names[] = {
#include "system_calls.h"
};

/* By the kernel's enum req_op. */
static const char *const operation_names[] = {
	"read", "write", "flush", "discard", [5] = "secure_erase", [9] = "write_zeroes",
};

/* What is kept of a sleep or a block request. */
struct piece {
	uint64_t call, start, middle, end, offset;
	uint32_t type, detail, error, bytes;
	char device[sizeof(((struct kernel_event *)0)->device)];
};

/* The kernel's clock is slewed, so its rate is measured anew between the last two rounds. */
static struct instant {
	uint64_t tick, ns;
} before, now;
static double ticks_per_ns;

void kernel_spans_next_round(void)
{
	struct clock_anchor anchor = clock_anchor_on(CLOCK_MONOTONIC);

	before = now;
	now = (struct instant){ anchor.tick, anchor.ns };
	ticks_per_ns = now.ns > before.ns ? (double)(now.tick - before.tick) / (now.ns - before.ns) : 0;
}

static uint64_t tick_of(uint64_t ns)
{
	return now.tick + (int64_t)((int64_t)(ns - now.ns) * ticks_per_ns);
}

/* Leaves @span untraced if it took no time. */
static void add_span(struct blkkin_context *span, const struct blkkin_context *parent,
		     unsigned int stage, uint64_t start, uint64_t end)
{
	struct blkkin_context ending;

	start = tick_of(start);
	end = tick_of(end);
	span->trace_id = 0;
	if (start < end)
		blkkin_begin_at(span, parent, stage, start);
	ending = *span;
	blkkin_end_at(&ending, end);
}

static void detach_if(bool condition, const struct blkkin_context *span)
{
	if (condition)
		blkkin_mark(span, BLKKIN_DETACHED);
}

static void name(const struct blkkin_context *span, unsigned int key, const char *text,
		 uint32_t number)
{
	if (text)
		blkkin_text(span, key, text, strlen(text));
	else
		blkkin_value(span, key, number);
}

static void record_block(const struct piece *piece, const struct blkkin_context *parent,
			 bool detached)
{
	size_t length = strnlen(piece->device, sizeof(piece->device));
	struct blkkin_context span;

	add_span(&span, parent, BLKKIN_KERNEL_BLOCK_QUEUE, piece->start, piece->middle);
	blkkin_text(&span, BLKKIN_KERNEL_DEVICE, piece->device, length);
	detach_if(detached, &span);

	add_span(&span, parent, BLKKIN_KERNEL_BLOCK_DEVICE, piece->middle, piece->end);
	blkkin_text(&span, BLKKIN_KERNEL_DEVICE, piece->device, length);
	name(&span, BLKKIN_KERNEL_OPERATION, NAME(operation_names, piece->detail), piece->detail);
	if (piece->bytes) {
		blkkin_value(&span, BLKKIN_OFFSET, piece->offset);
		blkkin_value(&span, BLKKIN_BYTES, piece->bytes);
	}
	if (piece->error)
		blkkin_value(&span, BLKKIN_ERROR, piece->error);
	detach_if(detached, &span);
}

/* A sleep that one of the thread's own requests ended leaves the critical path to that. */
static void record_off_cpu(const struct piece *piece, const struct blkkin_context *parent,
			   bool detached, uint64_t block_end)
{
	struct blkkin_context span;

	add_span(&span, parent, piece->detail ? BLKKIN_KERNEL_IO_WAIT : BLKKIN_KERNEL_BLOCKED,
		 piece->start, piece->middle);
	detach_if(detached || block_end > piece->start, &span);
	add_span(&span, parent, BLKKIN_KERNEL_RUNNABLE, piece->middle, piece->end);
	detach_if(detached, &span);
}

/* These only tell a caller to go on waiting. */
static bool is_failure(uint32_t error)
{
	return error && error != EAGAIN && error != EINTR && error != ETIMEDOUT &&
	       error < FIRST_RESTART_ERROR;
}

static void record_call(const struct piece *call, const struct open_call *open,
			const struct blkkin_context *parent, bool detached)
{
	struct blkkin_context inside;
	bool awaits_block = open->block_end > call->start && open->block_trace == parent->trace_id;
	uint64_t block_end = 0;

	add_span(&inside, parent, BLKKIN_KERNEL_SYSCALL, call->start, call->end);
	name(&inside, BLKKIN_KERNEL_CALL, NAME(call_names, call->detail), call->detail);
	if (is_failure(call->error))
		blkkin_value(&inside, BLKKIN_ERROR, call->error);
	detach_if(detached || awaits_block, &inside);

	for (size_t i = 0; i < open->count; i++) {
		const struct piece *piece = &open->pieces[i];

		/* Those of an earlier call are still here if its event was dropped. */
		if (piece->call != call->start)
			continue;
		if (piece->type == KERNEL_EVENT_BLOCK) {
			record_block(piece, &inside, false);
			block_end = piece->end;
		} else {
			record_off_cpu(piece, &inside, false, block_end);
		}
	}
}

static void hold(struct open_call *open, const struct piece *piece)
{
	if (open->count == open->capacity) {
		size_t capacity = open->capacity ? 2 * open->capacity : 8;
		struct piece *pieces =
			capacity > MAX_PIECES ? NULL : reallocarray(open->pieces, capacity, sizeof(*piece));

		if (!pieces) {
			stream_drop(1);
			return;
		}
		open->pieces = pieces;
		open->capacity = capacity;
	}
	open->pieces[open->count++] = *piece;
}

static void record_under(const struct kernel_target *target, const struct piece *piece,
			 struct open_call *open)
{
	bool detached = target->flags & KERNEL_TARGET_HANDED_OFF;
	struct blkkin_context parent = { target->trace_id, target->span_id, 0 };

	/*
	 * The collector cuts off what outlasts the span. But if that ended before the last
	 * heartbeat, the trace may be in the store by now.
	 */
	if (focus_early_end(target->span_id) < before.tick)
		return;
	if (piece->type == KERNEL_EVENT_CALL) {
		record_call(piece, open, &parent, detached);
	} else if (piece->type == KERNEL_EVENT_OFF_CPU) {
		record_off_cpu(piece, &parent, detached, 0);
	} else {
		record_block(piece, &parent, detached);
		open->block_end = piece->end;
		open->block_trace = target->trace_id;
	}
}

void kernel_spans_record(const struct kernel_event *event)
{
	struct open_call *open = &((struct focus *)(uintptr_t)event->thread)->call;
	struct piece piece = {
		.call = event->call, .start = event->start, .middle = event->middle,
		.end = event->end, .offset = event->offset, .type = event->type,
		.detail = event->detail, .error = event->error, .bytes = event->bytes,
	};

	memcpy(piece.device, event->device, sizeof(piece.device));
	if (event->type != KERNEL_EVENT_CALL && event->call > open->last_call) {
		hold(open, &piece);
		return;
	}
	for (size_t i = 0; i < event->focus.count; i++)
		if (kernel_target_is_shown(&event->focus.targets[i]))
			record_under(&event->focus.targets[i], &piece, open);
	if (event->type == KERNEL_EVENT_CALL) {
		open->last_call = event->start;
		open->count = 0;
	}
}
