/* SPDX-License-Identifier: MIT */
/*
 * LTTng in the child of a fork.
 *
 * Its own liblttng-ust-fork restarts it in every child, with new threads and a round
 * trip to the session daemon. Here a fork only leaves it consistent and unlocked,
 * and a child that wants to trace does the rest.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <lttng/urcu/static/urcu-ust.h>
#include <lttng/urcu/urcu-ust.h>
#include <lttng/ust-fork.h>

#include <blkkin/backend.h>

static bool lttng_follows_forks;
static __thread sigset_t signal_mask;

/*
 * A restart closes LTTng's descriptors. If the child has closed them first, as a daemon
 * does, their numbers may now be the program's. This one goes the same way, and tells.
 */
static int witness = -1;
static struct stat witness_file;

static void before_fork(void)
{
	lttng_ust_before_fork(&signal_mask);
}

static void after_fork(void)
{
	lttng_ust_after_fork_parent(&signal_mask);
}

static void in_child(void)
{
	after_fork();
	/*
	 * Forget the RCU readers of the parent's other threads now. A restart would keep one whose
	 * id its own thread has taken over, and wait for ever if that was in a tracepoint.
	 */
	lttng_ust_urcu_before_fork();
	lttng_ust_urcu_after_fork_child();
	/* A restart by another thread frees this one's place among the RCU readers. */
	URCU_TLS(lttng_ust_urcu_reader) = NULL;
}

__attribute__((constructor)) static void follow_forks(void)
{
	lttng_follows_forks = dlopen("liblttng-ust-fork.so.1", RTLD_LAZY | RTLD_NOLOAD) != NULL;
	if (lttng_follows_forks)
		return;
	witness = memfd_create("blkkin", MFD_CLOEXEC);
	fstat(witness, &witness_file);
	pthread_atfork(before_fork, after_fork, in_child);
}

bool blkkin_backend_restart(void)
{
	struct stat file;

	if (lttng_follows_forks)
		return true;
	if (fstat(witness, &file) < 0 || file.st_dev != witness_file.st_dev ||
	    file.st_ino != witness_file.st_ino)
		return false;
	before_fork();
	lttng_ust_after_fork_child(&signal_mask);
	return true;
}
