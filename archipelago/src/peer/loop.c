/* SPDX-License-Identifier: MIT */
/* Accepting jobs, running them and answering. */
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "peer/internal.h"
#include "transport/inbox.h"

#define NO_SLOT UINT_MAX
#define STOP_TIMEOUT (10 * G_TIME_SPAN_SECOND)

struct peer peer;
const struct peer_type *peer_type;
unsigned int peer_log_level;

static GThreadPool *pool;
static _Atomic unsigned int jobs;
static _Atomic bool stopping;

struct job *job_new(void)
{
	struct job *job = g_malloc(peer_type->job_size);

	memset(&job->reply, 0, offsetof(struct reply, text) + 1);
	job->slot = NO_SLOT;
	jobs++;
	return job;
}

static void log_result(const struct job *job)
{
	int error = job->reply.error;
	bool everyday = error == ENOENT || error == EEXIST || error == ENOLCK || error == EBUSY;

	if (error && (!everyday || peer_log_level >= LOG_REFUSALS))
		warnx("%s", job->reply.text);
	else if (peer_log_level >= LOG_REQUESTS)
		warnx("operation %u on %s, %" PRIu64 " bytes at %" PRIu64, job->call.op,
		      job->call.target, job->call.length, job->call.offset);
}

void job_finish(struct job *job)
{
	if (job->slot != NO_SLOT) {
		log_result(job);
		inbox_answer(&peer.link, job->slot, &job->reply);
	}
	g_free(job);
	if (--jobs == 0 && stopping)
		link_interrupt(&peer.link);
}

static void run_deferred(void *data, void *unused)
{
	struct job *job = data;

	job->work(job);
	job_finish(job);
	link_wake(&peer.link);
}

void job_defer(struct job *job, void (*work)(struct job *job))
{
	job->work = work;
	g_thread_pool_push(pool, job, NULL);
}

void job_refuse(struct job *job)
{
	fail(&job->reply, EOPNOTSUPP, "%s does not serve operation %u; check the port numbers",
	     peer.role, job->call.op);
	job_finish(job);
}

static void notice_request(unsigned int slot)
{
	struct job *job;
	struct call call;

	if (stopping || !inbox_accept(&peer.link, slot, &call))
		return;
	job = job_new();
	job->call = call;
	job->slot = slot;
	job->data = segment_data(&peer.link.segment, call.data, call.length);
	if (job->data || !call.length) {
		peer_type->serve(job);
	} else {
		fail(&job->reply, EFAULT, "the request's buffer is not in the segment");
		job_finish(job);
	}
}

static void notice(void *unused, unsigned int slot)
{
	if (slot / SLOTS == peer.link.segment.self)
		outbox_notice(&peer.outbox, slot);
	else
		notice_request(slot);
}

/* Does all that can be done now. */
static void work(void)
{
	struct request *request;

	g_mutex_lock(&peer.mutex);
	link_collect(&peer.link, notice, NULL);
	outbox_check(&peer.outbox);
	while ((request = outbox_next(&peer.outbox)))
		peer_type->answered(request);
	g_mutex_unlock(&peer.mutex);
	link_wake(&peer.link);
}

/* Only a job that sends requests needs the clock, so an idle daemon never wakes. */
static void rest(void)
{
	bool timed = stopping || (peer_type->answered && jobs);
	unsigned int batch = peer_type->batch ? peer_type->batch() : 1;

	link_sleep(&peer.link, batch, batch > 1 ? BATCH_WAIT_MS : timed ? CHECK_INTERVAL_MS : -1);
}

static void finish_jobs(gint64 deadline)
{
	for (work(); jobs; work()) {
		if (g_get_monotonic_time() > deadline) {
			warnx("leaving %u requests to the next %s", jobs, peer.role);
			_exit(0);
		}
		rest();
	}
}

static void stop(int signal)
{
	int saved = errno;

	stopping = true;
	link_interrupt(&peer.link);
	errno = saved;
}

int peer_run(unsigned int threads)
{
	struct sigaction action = { .sa_handler = stop, .sa_flags = SA_RESTART };
	gint64 deadline;

	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGINT, &action, NULL);
	/* A file size limit is then an error for one request, and not the daemon's end. */
	signal(SIGXFSZ, SIG_IGN);
	g_thread_pool_set_max_unused_threads(threads);
	pool = g_thread_pool_new(run_deferred, NULL, MIN(threads, peer.nr_ops), false, NULL);
	inbox_recover(&peer.link);
	warnx("%s serves ports %u to %u of the segment %s", peer.role, peer.binding.first_port,
	      peer.binding.last_port, config_segment());

	for (work(); !stopping; work())
		rest();

	deadline = g_get_monotonic_time() + STOP_TIMEOUT;
	finish_jobs(deadline);
	if (peer_type->stop) {
		job_defer(job_new(), peer_type->stop);
		finish_jobs(deadline);
	}
	g_thread_pool_free(pool, false, true);
	return 0;
}
