/* SPDX-License-Identifier: MIT */
/* Which span gets a call: nested ones, those of a batch, of coroutines, and of other threads. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <blkkin/stages/bluestore.h>
#include <blkkin/thread.h>

#include "service.h"

#define MANY 65

static void innermost_span_gets_the_call(void)
{
	struct blkkin_request request;
	struct blkkin_context step;
	uint64_t first, second;

	begin_request(&request);
	getpid();
	blkkin_begin(&step, &request.span, BLKKIN_BLUESTORE_READ);
	first = step.span_id;
	getuid();
	blkkin_next(&step, BLKKIN_BLUESTORE_VERIFY);
	second = step.span_id;
	getgid();
	blkkin_end(&step);
	getppid();
	blkkin_request_end(&request, 0);

	EXPECT_CALLS(capture_read(), request.span.span_id, "getpid", "getppid");
	EXPECT_CALLS(capture_read(), first, "getuid");
	EXPECT_CALLS(capture_read(), second, "getgid");
}

/* Requests that the thread does not work for yet. */
static void begin_requests(struct blkkin_request *requests, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		begin_request(&requests[i]);
		blkkin_thread_leave();
	}
}

static void commit_serves_many_requests(void)
{
	struct blkkin_request requests[MANY];
	struct blkkin_context steps[MANY];
	const struct capture *capture;
	const struct span *last;

	begin_requests(requests, MANY);
	for (size_t i = 0; i < MANY; i++)
		blkkin_begin(&steps[i], &requests[i].span, BLKKIN_BLUESTORE_KV_SYNC);
	getpid();
	for (size_t i = 0; i < MANY; i++) {
		blkkin_end(&steps[i]);
		blkkin_request_end(&requests[i], 0);
	}

	capture = capture_read();
	for (size_t i = 0; i < MANY - 1; i++)
		EXPECT_CALLS(capture, steps[i].span_id, "getpid");
	last = child(capture, requests[MANY - 1].span.span_id, BLKKIN_BLUESTORE_KV_SYNC, NULL);
	EXPECT_CALLS(capture, last->id, NULL);
	CHECK(has_mark(last, BLKKIN_KERNEL_UNWATCHED));
}

static void coroutines_take_turns(void)
{
	struct blkkin_request requests[2];

	begin_requests(requests, 2);
	blkkin_thread_enter(&requests[0].span);
	getpid();
	blkkin_thread_leave();
	getgid();
	blkkin_thread_enter(&requests[1].span);
	getuid();
	blkkin_request_end(&requests[1], 0);
	getgid();
	blkkin_request_end(&requests[0], 0);

	EXPECT_CALLS(capture_read(), requests[0].span.span_id, "getpid");
	EXPECT_CALLS(capture_read(), requests[1].span.span_id, "getuid");
}

static void *end_request(void *request)
{
	sleep_ms(5);
	blkkin_request_end(request, 0);
	capture_read();
	capture_read();
	return NULL;
}

static void another_thread_ends_the_span(void)
{
	struct blkkin_request request;
	const struct capture *capture;
	const struct span *call = NULL;
	pthread_t thread;

	begin_request(&request);
	pthread_create(&thread, NULL, end_request, &request);
	pthread_join(thread, NULL);
	getgid();

	capture = capture_read();
	/* The join ended too late for the trace, and the next call is not the span's. */
	while ((call = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, call)))
		CHECK(!has_text(call, BLKKIN_KERNEL_CALL, "futex") &&
		      !has_text(call, BLKKIN_KERNEL_CALL, "getgid"));
}

static void child_elsewhere_keeps_the_critical_path(void)
{
	const struct span *before, *after;
	const struct capture *capture;
	struct blkkin_request request;
	struct blkkin_context elsewhere;

	begin_request(&request);
	getpid();
	blkkin_begin(&elsewhere, &request.span, BLKKIN_BLUESTORE_TXC);
	getuid();
	blkkin_end(&elsewhere);
	blkkin_request_end(&request, 0);

	capture = capture_read();
	EXPECT_CALLS(capture, request.span.span_id, "getpid", "getuid");
	before = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, NULL);
	after = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, before);
	CHECK(!is_detached(before) && is_detached(after));
}

static void fork_leaves_the_parent_watched(void)
{
	const struct span *call = NULL, *last = NULL;
	const struct capture *capture;
	struct blkkin_request request;

	begin_request(&request);
	if (fork() == 0) {
		blkkin_thread_leave();
		_exit(0);
	}
	CHECK(wait(NULL) > 0);
	getuid();
	blkkin_request_end(&request, 0);

	capture = capture_read();
	while ((call = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, call)))
		last = call;
	CHECK(last && has_text(last, BLKKIN_KERNEL_CALL, "getuid"));
}

static void another_service_takes_over(void)
{
	struct blkkin_request old, new;

	begin_request(&old);
	service_replace();
	begin_request(&new);
	blkkin_request_end(&old, 0);
	getuid();
	blkkin_request_end(&new, 0);
	EXPECT_CALLS(capture_read(), new.span.span_id, "getuid");
}

int main(void)
{
	service_start(NULL);
	innermost_span_gets_the_call();
	commit_serves_many_requests();
	coroutines_take_turns();
	child_elsewhere_keeps_the_critical_path();
	another_thread_ends_the_span();
	fork_leaves_the_parent_watched();
	another_service_takes_over();
	return 0;
}
