/* SPDX-License-Identifier: MIT */
#include "focus.h"

#include <blkkin/stages/app.h>
#include <blkkin/stages/kernel.h>
#include <blkkin/thread.h>

#include "record.h"

/* A buffer's span ids count up from a random number, so their top bits lead to its focus. */
#define OWNER_SHIFT 54
#define ENDED_COUNT 4096

extern const bool blkkin_on_thread[RECORD_NUMBER_MASK + 1];

_Atomic uint64_t focus_generation;
struct kernel_counters *focus_counters;
__thread struct focus *_Atomic focus_of_thread;

static struct focus *_Atomic owners[1 << (64 - OWNER_SHIFT)];
static struct {
	_Atomic uint64_t span_id;
	_Atomic uint64_t tick;
} ended[ENDED_COUNT];

/* The shared layout is plain, for the eBPF program's sake. */
#define load_shared(field) __atomic_load_n(field, __ATOMIC_ACQUIRE)
#define store_shared(field, value) __atomic_store_n(field, value, __ATOMIC_RELEASE)

/* A thread that is late must not change the count of the next generation. */
static void count_busy(uint64_t generation, int change)
{
	__u64 busy = load_shared(&focus_counters->busy);

	while (busy >> 32 == generation >> 32 &&
	       !__atomic_compare_exchange_n(&focus_counters->busy, &busy, busy + change, true,
					    __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
		continue;
}

/* Sequentially consistent: the service clears `attached` and then reads the count. */
static bool begin_watched(const struct focus *focus)
{
	count_busy(focus->shared.generation, 1);
	return __atomic_load_n(&focus_counters->attached, __ATOMIC_SEQ_CST);
}

/* Read first, so that threads do not take the cache line from each other. */
static void note_activity(unsigned int stage)
{
	/* The flusher records these afterwards. */
	bool from_kernel = stage >= BLKKIN_KERNEL_SYSCALL && stage <= BLKKIN_KERNEL_BLOCK_DEVICE;

	if (!from_kernel && !load_shared(&focus_counters->active))
		store_shared(&focus_counters->active, 1);
}

static struct kernel_target *find(struct focus *focus, uint64_t span_id)
{
	for (size_t i = load_shared(&focus->shared.count); i-- > 0;)
		if (load_shared(&focus->shared.targets[i].span_id) == span_id)
			return &focus->shared.targets[i];
	return NULL;
}

/* Shows what ended spans hid, and gives up the free places at the end. */
static void tidy(struct focus *focus)
{
	size_t count = 0;

	for (size_t i = 0; i < focus->shared.count; i++) {
		struct kernel_target *outer;

		if (load_shared(&focus->shared.targets[i].span_id)) {
			count = i + 1;
		} else if (focus->outer[i]) {
			if ((outer = find(focus, focus->outer[i])))
				outer->flags &= ~KERNEL_TARGET_HIDDEN;
			focus->outer[i] = 0;
		}
	}
	store_shared(&focus->shared.count, count);
}

/* The calling thread's focus if it works for any span, and otherwise NULL. */
static struct focus *current(void)
{
	struct focus *focus = load_relaxed(&focus_of_thread);

	if (focus && focus->shared.generation != load_relaxed(&focus_generation))
		blkkin_thread_leave();
	return load_relaxed(&focus_of_thread);
}

static struct focus *prepare(struct buffer *buffer)
{
	struct focus *focus = &buffer->focus;

	if (!focus->listed) {
		struct focus *_Atomic *list = &owners[load_relaxed(&buffer->next_span) >> OWNER_SHIFT];

		focus->listed = true;
		focus->next = load_relaxed(list);
		while (!atomic_compare_exchange_weak(list, &focus->next, focus))
			continue;
	}
	/* Acquire: whoever sees a generation sees its counters. */
	store_shared(&focus->shared.generation, load_acquire(&focus_generation));
	store_release(&focus_of_thread, focus);
	return focus;
}

/* Spans of one stage stand side by side, as the transactions of one commit do. */
static uint64_t hide_outer(struct focus *focus, const struct blkkin_context *span,
			   unsigned int stage)
{
	for (size_t i = focus->shared.count; i-- > 0;) {
		struct kernel_target *target = &focus->shared.targets[i];
		uint64_t id = load_shared(&target->span_id);

		if (id && target->trace_id == span->trace_id &&
		    !(target->flags & KERNEL_TARGET_HIDDEN) &&
		    (target->stage != stage || id == span->parent_span_id)) {
			target->flags |= KERNEL_TARGET_HIDDEN;
			return id;
		}
	}
	return 0;
}

static void add(const struct blkkin_context *span, unsigned int stage)
{
	struct focus *focus = current();
	struct kernel_target *target;
	struct buffer *buffer;
	size_t place;

	if (focus)
		tidy(focus);
	else if ((buffer = buffer_get()))
		focus = prepare(buffer);
	else
		return;
	target = find(focus, 0);
	place = target ? (size_t)(target - focus->shared.targets) : focus->shared.count;
	if (place == KERNEL_MAX_TARGETS || !begin_watched(focus))
		blkkin_mark(span, BLKKIN_KERNEL_UNWATCHED);
	if (place == KERNEL_MAX_TARGETS)
		return;
	target = &focus->shared.targets[place];
	focus->outer[place] = hide_outer(focus, span, stage);
	target->trace_id = span->trace_id;
	target->stage = stage;
	/* The service that it calls records its children. */
	target->flags = stage == BLKKIN_APP_CLIENT ? KERNEL_TARGET_HANDED_OFF : 0;
	/* Release: the program reads the focus wherever this thread is preempted. */
	store_shared(&target->span_id, span->span_id);
	if (place == focus->shared.count)
		store_shared(&focus->shared.count, place + 1);
}

void focus_note_begin(const struct blkkin_context *span, unsigned int stage)
{
	struct kernel_target *parent;
	struct focus *focus;

	note_activity(stage);
	if (blkkin_on_thread[stage & RECORD_NUMBER_MASK])
		add(span, stage);
	else if (span->parent_span_id && (focus = current()) &&
		 (parent = find(focus, span->parent_span_id)))
		parent->flags |= KERNEL_TARGET_HANDED_OFF;
}

static bool remove_span(struct focus *focus, __u64 span_id)
{
	uint64_t generation = load_shared(&focus->shared.generation);
	struct kernel_target *target = find(focus, span_id);

	if (!target || !__atomic_compare_exchange_n(&target->span_id, &span_id, 0, false,
						    __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		return false;
	count_busy(generation, -1);
	return true;
}

static void remember_end(uint64_t span_id, blkkin_time time)
{
	uint64_t tick = time == BLKKIN_NOW ? clock_tick() : time;

	store_relaxed(&ended[span_id % ENDED_COUNT].span_id, 0);
	store_release(&ended[span_id % ENDED_COUNT].tick, tick);
	store_release(&ended[span_id % ENDED_COUNT].span_id, span_id);
}

void focus_note_end(uint64_t span_id, blkkin_time time)
{
	struct focus *focus = current();

	if (focus && remove_span(focus, span_id)) {
		tidy(focus);
		if (!focus->shared.count)
			blkkin_thread_leave();
		if (time != BLKKIN_NOW)
			remember_end(span_id, time);
		return;
	}
	for (focus = load_acquire(&owners[span_id >> OWNER_SHIFT]); focus; focus = focus->next)
		if (remove_span(focus, span_id))
			remember_end(span_id, time);
}

uint64_t focus_early_end(uint64_t span_id)
{
	_Atomic uint64_t *id = &ended[span_id % ENDED_COUNT].span_id;
	uint64_t tick;

	if (load_acquire(id) != span_id)
		return UINT64_MAX;
	tick = load_acquire(&ended[span_id % ENDED_COUNT].tick);
	return load_relaxed(id) == span_id ? tick : UINT64_MAX;
}

void blkkin_thread_enter(const struct blkkin_context *span)
{
	if (unlikely(load_relaxed(&focus_generation)) && span && blkkin_traced(span))
		add(span, 0);
}

void blkkin_thread_leave(void)
{
	struct focus *focus = load_relaxed(&focus_of_thread);

	if (unlikely(focus)) {
		store_relaxed(&focus_of_thread, NULL);
		for (size_t i = 0; i < focus->shared.count; i++)
			if (__atomic_exchange_n(&focus->shared.targets[i].span_id, 0, __ATOMIC_ACQ_REL))
				count_busy(focus->shared.generation, -1);
		store_shared(&focus->shared.count, 0);
	}
}
