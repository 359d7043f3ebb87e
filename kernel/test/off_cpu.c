/* SPDX-License-Identifier: MIT */
/* Sleeping is told apart from waiting for a CPU. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "service.h"

static atomic_bool done;

static void *hog(void *unused)
{
	while (!done)
		continue;
	return unused;
}

static int64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static void sleeping_is_blocked(void)
{
	const struct capture *capture;
	struct blkkin_request request;
	const struct span *call;

	begin_request(&request);
	sleep_ms(150);
	blkkin_request_end(&request, 0);

	capture = capture_read();
	EXPECT_CALLS(capture, request.span.span_id, "clock_nanosleep");
	call = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, NULL);
	CHECK(time_in(capture, call->id, BLKKIN_KERNEL_BLOCKED) > 100 * MS);
	CHECK(time_in(capture, call->id, BLKKIN_KERNEL_RUNNABLE) > 0);
}

/* The span's time is either this thread's CPU time or runnable. */
static void sharing_a_cpu_is_runnable(void)
{
	const struct capture *capture;
	struct blkkin_request request;
	int64_t used, waited, whole;
	pthread_t thread;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
	CHECK(pthread_create(&thread, NULL, hog, NULL) == 0);
	capture_reset();
	used = -cpu_ns();
	begin_request(&request);
	for (volatile long i = 0; i < 100000000; i++)
		continue;
	blkkin_request_end(&request, 0);
	used += cpu_ns();
	done = true;
	pthread_join(thread, NULL);

	capture = capture_read();
	whole = time_in(capture, 0, BLKKIN_APP_REQUEST);
	waited = time_in(capture, request.span.span_id, BLKKIN_KERNEL_RUNNABLE);
	fprintf(stderr, "whole %ld, used %ld, waited %ld\n", whole, used, waited);
	CHECK(waited > whole / 4 && labs(whole - used - waited) < whole / 4);
	CHECK(time_in(capture, request.span.span_id, BLKKIN_KERNEL_BLOCKED) == 0);
	expect_nesting(capture);
}

int main(void)
{
	service_start(NULL);
	sleeping_is_blocked();
	sharing_a_cpu_is_runnable();
	return 0;
}
