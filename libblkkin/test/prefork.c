/* SPDX-License-Identifier: MIT */
/* For prefork.sh: forks while it traces, and prints the id of each process that should record. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include <blkkin/app.h>

#include "capture.h"

static struct blkkin_volume *service;
static atomic_bool done;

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

static void threaded_worker(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, serve_once, NULL);
	pthread_join(thread, NULL);
	worker();
	in_child(worker);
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
	in_child(threaded_worker);
	in_child(idle_parent);
	in_child(daemon_that_closes_files);
	done = true;
	pthread_join(thread, NULL);
	worker();
	return 0;
}
