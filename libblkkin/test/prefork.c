/* SPDX-License-Identifier: MIT */
/* For prefork.sh: forks while it traces, and prints the id of each process that should record. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include <blkkin/app.h>

#include "capture.h"

static struct blkkin_volume *service;
static atomic_bool done;
static pthread_barrier_t in_tracepoint;

static bool serve(void)
{
	struct blkkin_request request;
	bool traced;

	blkkin_request_begin(&request, service, BLKKIN_APP_REQUEST, BLKKIN_OP_READ, 0, 0);
	traced = blkkin_traced(&request.span);
	blkkin_request_end(&request, 0);
	return traced;
}

static void *keep_busy(void *unused)
{
	for (int i = 1; !done; i++) {
		serve();
		if (i % 500 == 0)
			usleep(10000);
	}
	return unused;
}

static void *serve_once(void *unused)
{
	CHECK(serve());
	return unused;
}

static void in_child(void (*run)(void))
{
	int status;

	if (fork() == 0) {
		run();
		blkkin_finish();
		_exit(0);
	}
	CHECK(wait(&status) > 0 && status == 0);
}

static void worker(void)
{
	CHECK(serve());
	dprintf(STDOUT_FILENO, "%d\n", getpid());
}

/* Threads that run on the same stack have the same id. */
static pthread_t start_with_same_id(void *(*run)(void *))
{
	static _Alignas(4096) char stack[4 << 20];
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, sizeof(stack));
	CHECK(pthread_create(&thread, &attributes, run, NULL) == 0);
	pthread_attr_destroy(&attributes);
	return thread;
}

static void threaded_worker(void)
{
	pthread_join(start_with_same_id(serve_once), NULL);
	worker();
	in_child(worker);
}

static void *stay_in_tracepoint(void *unused)
{
	void *rcu = dlopen("liblttng-ust-common.so.1", RTLD_NOW | RTLD_NOLOAD);
	void (*enter)(void) = dlsym(rcu, "lttng_ust_urcu_read_lock");
	void (*leave)(void) = dlsym(rcu, "lttng_ust_urcu_read_unlock");

	enter();
	pthread_barrier_wait(&in_tracepoint);
	pthread_barrier_wait(&in_tracepoint);
	leave();
	return unused;
}

static void fork_beside_tracepoint(void)
{
	pthread_t thread;

	pthread_barrier_init(&in_tracepoint, NULL, 2);
	thread = start_with_same_id(stay_in_tracepoint);
	pthread_barrier_wait(&in_tracepoint);
	in_child(threaded_worker);
	pthread_barrier_wait(&in_tracepoint);
	pthread_join(thread, NULL);
}

static void idle_parent(void)
{
	in_child(worker);
}

static void daemon_that_closes_files(void)
{
	closefrom(3);
	CHECK(!serve());
}

int main(void)
{
	pthread_t thread;

	/* As librados does. */
	blkkin_init(NULL);
	service = blkkin_service_open("renamed");
	pthread_create(&thread, NULL, keep_busy, NULL);
	for (int i = 0; i < 4; i++)
		in_child(worker);
	fork_beside_tracepoint();
	in_child(idle_parent);
	in_child(daemon_that_closes_files);
	done = true;
	pthread_join(thread, NULL);
	worker();
	return 0;
}
