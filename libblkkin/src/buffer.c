/* SPDX-License-Identifier: MIT */
#include "buffer.h"

#include <errno.h>
#include <sys/mman.h>

#include <blkkin/thread.h>

#include "stream.h"

/* A buffer is full at a size that stays in the CPU's cache. */
#define FULL_WORDS (16384 / 8)

/*
 * It grows past that only while the flusher holds it and is off the CPU.
 * Pages that are never touched cost no memory.
 */
#define BUFFER_BYTES (512 * 1024)
#define LAST_WORD ((BUFFER_BYTES - sizeof(struct buffer)) / 8 - RECORD_MAX_WORDS)

#define SNAPSHOT_TRIES 64

/* Has no room, so a thread's first record takes the slow path with no test of its own. */
static struct buffer no_buffer;

__thread struct buffer *buffer_of_thread = &no_buffer;

/* Only grows. The buffer of a thread that has exited passes to a later one. */
static struct buffer *_Atomic buffers;

static pthread_key_t exit_key;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;

static void disown(void *buffer)
{
	blkkin_thread_leave();
	buffer_of_thread = &no_buffer;
	/* Release: the next owner goes on from this one's fields. */
	store_release(&((struct buffer *)buffer)->owned, false);
}

static void make_exit_key(void)
{
	pthread_key_create(&exit_key, disown);
}

static struct cursor cursor_at_end(struct buffer *buffer)
{
	struct cursor cursor;

	cursor.word = load_acquire(&buffer->end);
	cursor.next_span = load_acquire(&buffer->next_span);
	cursor.trace = load_acquire(&buffer->trace);
	cursor.tick = load_acquire(&buffer->tick);
	return cursor;
}

static struct buffer *create(void)
{
	struct buffer *buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (buffer == MAP_FAILED)
		return NULL;
	/* Neighbouring buffers would otherwise be backed by whole huge pages. */
	madvise(buffer, BUFFER_BYTES, MADV_NOHUGEPAGE);
	pthread_mutex_init(&buffer->sending, NULL);
	buffer->end = buffer->words;
	buffer->limit = buffer->words + FULL_WORDS;
	buffer->random = random_seed();
	/* Far from both ends of the range, so that no span has the id 0. */
	buffer->next_span = random_seed() >> 1 | UINT64_C(1) << 62;
	buffer->tick = buffer->flushed_tick = clock_tick();
	buffer->sent = cursor_at_end(buffer);
	buffer->owned = true;

	buffer->next = load_relaxed(&buffers);
	while (!atomic_compare_exchange_weak(&buffers, &buffer->next, buffer))
		continue;
	return buffer;
}

static struct buffer *claim(void)
{
	struct buffer *buffer = load_acquire(&buffers);

	while (buffer && atomic_exchange(&buffer->owned, true))
		buffer = buffer->next;
	if (!buffer)
		buffer = create();
	if (buffer) {
		pthread_once(&exit_key_once, make_exit_key);
		pthread_setspecific(exit_key, buffer);
		buffer_of_thread = buffer;
	}
	return buffer;
}

/* The caller holds `sending`. */
static void send_up_to(struct buffer *buffer, struct cursor end, const struct clock_anchor *now)
{
	struct blkkin_batch batch = {
		.first_span = buffer->sent.next_span,
		.first_trace = buffer->sent.trace,
		.first_tick = buffer->sent.tick,
		.names = "",
		.words = buffer->sent.word,
		.word_count = end.word - buffer->sent.word,
	};

	if (batch.word_count)
		stream_emit(&batch, now);
	buffer->sent = end;
	buffer->flushed_tick = now->tick;
}

static bool empty_own(struct buffer *buffer)
{
	size_t used = load_relaxed(&buffer->end) - buffer->words;

	if (pthread_mutex_trylock(&buffer->sending) == 0) {
		struct clock_anchor now = clock_anchor();

		send_up_to(buffer, cursor_at_end(buffer), &now);
		buffer->sent.word = buffer->words;
		store_relaxed(&buffer->end, buffer->words);
		pthread_mutex_unlock(&buffer->sending);
		used = 0;
	}
	buffer->limit = buffer->words + (used + FULL_WORDS < LAST_WORD ? used + FULL_WORDS : LAST_WORD);
	return used < LAST_WORD;
}

struct buffer *buffer_make_room(void)
{
	int callers_errno = errno;
	struct buffer *buffer = buffer_of_thread == &no_buffer ? claim() : buffer_of_thread;

	if (buffer && load_relaxed(&buffer->end) >= buffer->limit && !empty_own(buffer))
		buffer = NULL;
	if (!buffer)
		stream_drop(1);
	errno = callers_errno;
	return buffer;
}

/* A buffer whose owner is in the middle of a record is left for the next round. */
static uint64_t flush(struct buffer *buffer, const struct clock_anchor *now)
{
	uint64_t flushed_tick;

	pthread_mutex_lock(&buffer->sending);
	for (int try = 0; try < SNAPSHOT_TRIES; try++) {
		uint64_t guard = load_acquire(&buffer->guard);
		struct cursor end = cursor_at_end(buffer);

		if (guard % 2 == 0 && guard == load_relaxed(&buffer->guard)) {
			send_up_to(buffer, end, now);
			break;
		}
	}
	flushed_tick = buffer->flushed_tick;
	pthread_mutex_unlock(&buffer->sending);
	return flushed_tick;
}

uint64_t buffers_flush(const struct clock_anchor *now)
{
	uint64_t oldest = now->tick;

	for (struct buffer *buffer = load_acquire(&buffers); buffer; buffer = buffer->next) {
		uint64_t flushed_tick = flush(buffer, now);

		if (flushed_tick < oldest)
			oldest = flushed_tick;
	}
	return oldest;
}

void buffers_forget(void)
{
	buffer_of_thread = &no_buffer;
	store_relaxed(&buffers, NULL);
}
