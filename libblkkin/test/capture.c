/* SPDX-License-Identifier: MIT */
#include "capture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include <blkkin/backend.h>

#include "decode.h"

static atomic_bool active = true, hold, held;
static _Atomic uint64_t rounds, flushed_tick, discarded;
static char control_path[] = "/tmp/blkkin-control-XXXXXX";
static pid_t starter;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct blkkin_batch *batches;
static size_t batch_count, first_batch;

void sleep_ms(unsigned int ms)
{
	usleep(ms * 1000);
}

static bool enabled(void)
{
	rounds++;
	return active;
}

static void emit(const struct blkkin_batch *batch)
{
	size_t size = batch->word_count * sizeof(uint64_t);
	char thread[16];

	if (!active) {
		discarded++;
		return;
	}
	pthread_getname_np(pthread_self(), thread, sizeof(thread));
	while (hold && size && !strcmp(thread, "blkkin")) {
		held = true;
		sleep_ms(1);
	}
	pthread_mutex_lock(&lock);
	batches = reallocarray(batches, batch_count + 1, sizeof(*batches));
	batches[batch_count] = *batch;
	batches[batch_count++].words = size ? memcpy(malloc(size), batch->words, size) : NULL;
	pthread_mutex_unlock(&lock);
	if (batch->flags & BLKKIN_BATCH_HEARTBEAT)
		flushed_tick = batch->flushed_tick;
}

const struct blkkin_backend blkkin_backend = { enabled, emit };

static void await_whole_round(void)
{
	for (uint64_t before = rounds; rounds < before + 2;)
		sleep_ms(5);
}

static void write_control(const char *control)
{
	char next[sizeof(control_path) + 4];
	FILE *file;

	snprintf(next, sizeof(next), "%s.new", control_path);
	CHECK(file = fopen(next, "w"));
	fputs(control, file);
	fclose(file);
	CHECK(rename(next, control_path) == 0);
}

static void remove_control(void)
{
	if (getpid() == starter)
		unlink(control_path);
}

void capture_start(const char *control)
{
	close(mkstemp(control_path));
	starter = getpid();
	atexit(remove_control);
	write_control(control);
	setenv("BLKKIN_CONTROL", control_path, 1);
	/* To dlopen(), the empty name is the program itself. */
	setenv("BLKKIN_BACKEND", "", 1);
	blkkin_init("test");
	CHECK(blkkin_recording());
}

void capture_control(const char *control)
{
	write_control(control);
	await_whole_round();
}

void capture_session(bool now_active)
{
	active = now_active;
	await_whole_round();
}

uint64_t capture_discarded(void)
{
	return discarded;
}

void capture_hold_flusher(bool now_hold)
{
	hold = now_hold;
}

void capture_await_held_flusher(void)
{
	while (!held)
		sleep_ms(1);
}

const struct capture *capture_read(void)
{
	static struct capture capture;

	for (blkkin_time now = blkkin_clock(); flushed_tick < now;)
		sleep_ms(5);
	free(capture.spans);
	pthread_mutex_lock(&lock);
	capture = decode(batches, batch_count, first_batch);
	pthread_mutex_unlock(&lock);
	return &capture;
}

void capture_reset(void)
{
	capture_read();
	pthread_mutex_lock(&lock);
	first_batch = batch_count;
	pthread_mutex_unlock(&lock);
}

static void print_children(FILE *out, const struct capture *capture, uint64_t parent_id, int depth)
{
	for (size_t i = 0; i < capture->span_count; i++) {
		const struct span *span = &capture->spans[i];

		if (span->parent_id != parent_id)
			continue;
		fprintf(out, "%*s%u%s%s\n", 2 * depth, "", span->stage, span->notes,
			span->end_ns ? "" : " open");
		print_children(out, capture, span->id, depth + 1);
	}
}

void capture_expect(const char *tree)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	print_children(out, capture_read(), 0, 0);
	fclose(out);
	if (strcmp(text, tree))
		fprintf(stderr, "expected:\n%sgot:\n%s", tree, text);
	CHECK(!strcmp(text, tree));
	free(text);
}
