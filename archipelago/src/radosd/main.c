/* SPDX-License-Identifier: MIT */
/* radosd keeps objects in a RADOS pool. Reads and writes are asynchronous; the rest use threads. */
#include "radosd/cluster.h"
#include "radosd/locks.h"

#define THREADS 16

/* On librados's thread, which answers by itself to save a hand-over. */
static void transferred(rados_completion_t completion, void *context)
{
	struct job *job = context;
	int result = rados_aio_get_return_value(completion);
	bool reading = job->call.op == OP_READ;

	rados_aio_release(completion);
	if (cluster_check(job, result, reading ? "read" : "write", job->call.target) && reading)
		job_read_done(job, result);
	job_finish(job);
	link_wake(&peer.link);
}

static int start_write(const struct job *job, rados_completion_t completion)
{
	const struct call *call = &job->call;
	rados_write_op_t operation = rados_create_write_op();
	int result;

	/* Bringing a lost data object back would turn the rest of it into silent zeros. */
	if (!(call->flags & CALL_METADATA))
		rados_write_op_assert_exists(operation);
	rados_write_op_write(operation, job->data, call->length, call->offset);
	result = rados_aio_write_op_operate(operation, pool, completion, call->target, NULL, 0);
	rados_release_write_op(operation);
	return result;
}

static void transfer(struct job *job)
{
	const struct call *call = &job->call;
	rados_completion_t completion;
	int result;

	rados_aio_create_completion2(job, transferred, &completion);
	if (call->op == OP_WRITE)
		result = start_write(job, completion);
	else
		result = rados_aio_read(pool, call->target, completion, job->data, call->length,
					call->offset);
	if (result < 0) {
		rados_aio_release(completion);
		cluster_check(job, result, "reach", call->target);
		job_finish(job);
	}
}

static void copy(struct job *job)
{
	const struct call *call = &job->call;
	g_autofree char *bytes = call->other[0] ? g_malloc(call->block_size) : NULL;
	int length = bytes ? rados_read(pool, call->other, bytes, call->block_size, 0) : 0;

	if (cluster_check(job, length, "read", call->other))
		cluster_check(job, rados_write_full(pool, call->target, bytes ? bytes : "", length),
			      "create", call->target);
}

static void delete(struct job *job)
{
	int result = rados_remove(pool, job->call.target);

	cluster_check(job, result == -ENOENT ? 0 : result, "delete", job->call.target);
}

static void list(struct job *job)
{
	rados_list_ctx_t listing;
	const char *name;
	int result = rados_nobjects_list_open(pool, &listing);

	if (result == 0) {
		while ((result = rados_nobjects_list_next(listing, &name, NULL, NULL)) == 0 &&
		       job_list_add(job, name))
			;
		rados_nobjects_list_close(listing);
	}
	if (result < 0 && result != -ENOENT)
		fail(&job->reply, -result, "cannot list the pool: %s", g_strerror(-result));
}

static void serve(struct job *job)
{
	static void (*const workers[])(struct job *job) = {
		[OP_COPY] = copy,
		[OP_DELETE] = delete,
		[OP_LIST] = list,
		[OP_ACQUIRE] = lock_acquire,
		[OP_CHECK_LOCK] = lock_check,
		[OP_RELEASE] = lock_release,
	};
	enum op op = job->call.op;

	if (!job_check_objects(job))
		job_finish(job);
	else if (op == OP_READ || op == OP_WRITE)
		transfer(job);
	else if (op < G_N_ELEMENTS(workers) && workers[op])
		job_defer(job, workers[op]);
	else
		job_refuse(job);
}

int main(int argc, char **argv)
{
	static const struct peer_type type = {
		.name = "rados_blocker",
		.job_size = sizeof(struct job),
		.serve = serve,
	};
	int status;

	peer_init(&type, argc, argv);
	/* First, so that requests time out on a daemon that cannot reach Ceph. */
	cluster_connect();
	peer_attach();
	cluster_take_over();
	status = peer_run(THREADS);
	cluster_disconnect();
	return status;
}
