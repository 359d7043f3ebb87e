/* SPDX-License-Identifier: MIT */
/* Tracing's life in a process: its start, the flusher thread, fork and exit. */
#include "process.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <blkkin/app.h>

#include "buffer.h"
#include "kernel.h"
#include "stream.h"
#include "volume.h"

#define ROUND_NS (100 * NS_PER_MS)
#define NAMES_INTERVAL_NS (10 * NS_PER_S)
#define OUTAGE_NS (30 * NS_PER_S)

/* A store that a thread made this long ago has surely reached the flusher. */
#define VISIBLE_NS 20000

extern const char blkkin_names[];

static pthread_mutex_t init_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool initialised;
/* This is the child of a process that traced, and has not yet tried to trace. */
static atomic_bool forked;

/* Held for a round, and guards what follows. */
static pthread_mutex_t round_lock = PTHREAD_MUTEX_INITIALIZER;
static bool running;
static uint64_t next_second_ns, next_names_ns, session_seen_ns;

static void flush(uint32_t flags)
{
	struct clock_anchor now = clock_anchor();
	struct blkkin_batch heartbeat = { .flags = BLKKIN_BATCH_HEARTBEAT | flags, .names = "" };

	clock_calibrate(&now);
	kernel_drain();
	heartbeat.flushed_tick = buffers_flush(&now);
	if (!(flags & BLKKIN_BATCH_LAST))
		heartbeat.flushed_tick = blkkin_clock_before(heartbeat.flushed_tick, VISIBLE_NS);
	if (now.ns >= next_names_ns) {
		heartbeat.names = blkkin_names;
		next_names_ns = now.ns + NAMES_INTERVAL_NS;
	}
	stream_emit(&heartbeat, &now);
}

/*
 * A session that goes while sampling is on has probably failed, and will be made anew.
 * If the stream outlasts that, the gap in its numbers says exactly what was lost.
 */
static bool should_record(uint64_t now)
{
	if (stream_wanted()) {
		session_seen_ns = now;
		return true;
	}
	return stream_recording() && control_samples() && now - session_seen_ns < OUTAGE_NS;
}

static void do_round(void)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC_RAW);
	bool next_second = now >= next_second_ns;
	bool wanted = should_record(now);

	if (next_second)
		next_second_ns = now + NS_PER_S - ROUND_NS / 2;
	if (!wanted) {
		stream_close();
	} else if (!stream_recording()) {
		/* With the stream closed, this discards what an earlier one left. */
		flush(0);
		volumes_restart_counters();
		next_names_ns = 0;
		stream_open();
	}
	volumes_tend(next_second, next_second);
	if (wanted)
		flush(0);
	kernel_tend(wanted);
}

static void *flusher(void *unused)
{
	const struct timespec pause = { .tv_nsec = ROUND_NS };

	pthread_setname_np(pthread_self(), "blkkin");
	for (bool done = false; !done;) {
		nanosleep(&pause, NULL);
		pthread_mutex_lock(&round_lock);
		done = !running;
		if (!done)
			do_round();
		pthread_mutex_unlock(&round_lock);
	}
	return unused;
}

static void end_stream(void)
{
	volumes_tend(false, true);
	flush(BLKKIN_BATCH_LAST);
	stream_close();
}

void blkkin_finish(void)
{
	pthread_mutex_lock(&round_lock);
	if (running)
		end_stream();
	running = forked = false;
	pthread_mutex_unlock(&round_lock);
}

/* A stream has one name, so the new name gets a new stream. */
void process_name(const char *service)
{
	pthread_mutex_lock(&round_lock);
	if (running && !stream_is_named()) {
		end_stream();
		stream_name(service);
		do_round();
	}
	pthread_mutex_unlock(&round_lock);
}

/*
 * The child has neither the flusher nor the backend's threads. It gets them only
 * once it has a request, since most children just execute another program.
 * Threads that it lacks may have held our locks at the fork.
 */
static void in_child(void)
{
	pthread_mutex_init(&init_lock, NULL);
	pthread_mutex_init(&round_lock, NULL);
	forked = forked || running;
	running = false;
	stream_close();
	volumes_enable(false);
	volumes_inherit();
	kernel_forget();
	buffers_forget();
}

/* The program's signals are not for our thread. */
static int start_flusher(void)
{
	sigset_t all, previous;
	pthread_t thread;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	error = pthread_create(&thread, NULL, flusher, NULL);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (!error)
		pthread_detach(thread);
	return error;
}

static void run(void)
{
	int error;

	pthread_mutex_lock(&round_lock);
	error = start_flusher();
	running = !error;
	if (error) {
		complain("tracing is off, because its thread does not start: %s", strerror(error));
	} else {
		/* At once, so that a short-lived program is traced from its first request. */
		do_round();
		volumes_enable(true);
	}
	pthread_mutex_unlock(&round_lock);
}

static void start(const char *service)
{
	if (!control_init() || !stream_init(service))
		return;
	clock_init();
	pthread_atfork(NULL, NULL, in_child);
	/* Unlike a destructor, this runs while the backend's libraries still work. */
	atexit(blkkin_finish);
	run();
}

void process_resume(void)
{
	int callers_errno;

	if (likely(!forked))
		return;
	callers_errno = errno;
	pthread_mutex_lock(&init_lock);
	if (forked && stream_restart())
		run();
	forked = false;
	pthread_mutex_unlock(&init_lock);
	errno = callers_errno;
}

void blkkin_init(const char *service)
{
	int callers_errno = errno;

	process_resume();
	if (initialised)
		return;
	pthread_mutex_lock(&init_lock);
	if (!initialised)
		start(service);
	initialised = true;
	pthread_mutex_unlock(&init_lock);
	errno = callers_errno;
}
