/* SPDX-License-Identifier: MIT */
/* Each of ten threads gets exactly its own ten system calls, and an untraced one gets none. */
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "service.h"

#define THREADS 10
#define CALLS 10
#define CALL(name) { SYS_##name, #name }

static const struct {
	long number;
	const char *name;
} calls[CALLS] = {
	CALL(getpid),  CALL(getppid), CALL(gettid),  CALL(getuid), CALL(geteuid),
	CALL(getgid),  CALL(getegid), CALL(getpgid), CALL(getsid), CALL(sched_yield),
};

static pthread_barrier_t barrier;
static uint64_t roots[THREADS + 1];

/* Each thread starts at another call. The last thread begins no span. */
static void *work(void *argument)
{
	size_t number = (size_t)argument;
	struct blkkin_request request = { 0 };

	pthread_barrier_wait(&barrier);
	if (number < THREADS)
		begin_request(&request);
	roots[number] = request.span.span_id;
	for (size_t i = 0; i < CALLS; i++)
		syscall(calls[(number + i) % CALLS].number, 0);
	blkkin_request_end(&request, 0);
	pthread_barrier_wait(&barrier);
	return NULL;
}

static size_t run_threads(void)
{
	pthread_t threads[THREADS + 1];
	const struct capture *capture;
	size_t count = 0;

	for (size_t i = 0; i <= THREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
	for (size_t i = 0; i <= THREADS; i++)
		pthread_join(threads[i], NULL);
	capture = capture_read();
	for (size_t i = 0; i < capture->span_count; i++)
		count += capture->spans[i].stage == BLKKIN_KERNEL_SYSCALL;
	return count;
}

int main(void)
{
	const struct capture *capture;

	service_start(NULL);
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	CHECK(run_threads() == THREADS * CALLS);
	capture = capture_read();
	for (size_t number = 0; number < THREADS; number++) {
		const char *names[CALLS + 1] = { 0 };

		for (size_t i = 0; i < CALLS; i++)
			names[i] = calls[(number + i) % CALLS].name;
		expect_calls(capture, roots[number], names);
	}
	expect_nesting(capture);
	CHECK(capture->dropped == 0);

	/* Requests that are not sampled add nothing, and neither do any after the service's end. */
	capture_reset();
	capture_control("sample 1/1000000000\n");
	CHECK(run_threads() == 0);
	capture_control("sample all\n");
	service_stop();
	capture_reset();
	CHECK(run_threads() == 0);
	CHECK(capture_read()->span_count == THREADS);
	return 0;
}
