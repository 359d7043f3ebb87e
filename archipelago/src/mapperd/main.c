/* SPDX-License-Identifier: MIT */
/* mapperd owns maps and locks. The loop answers from cached maps; the pool does the rest. */
#include "mapperd/lookup.h"
#include "mapperd/manage.h"

static manage_function *const managers[] = {
	[OP_OPEN] = manage_open,     [OP_CLOSE] = manage_close,	  [OP_SNAPSHOT] = manage_snapshot,
	[OP_RENAME] = manage_rename, [OP_REMOVE] = manage_remove, [OP_INFO] = manage_info,
	[OP_CREATE] = manage_create, [OP_GROW] = manage_grow,
};

static void run_lookup(struct job *job)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&peer.mutex);

	if (check_volume_name(job->call.target, &job->reply))
		lookup(&job->call, &job->reply);
}

static void run_manager(struct job *job)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&peer.mutex);
	struct volume *volume;

	if (!check_volume_name(job->call.target, &job->reply))
		return;
	volume = volume_enter(job->call.target, EXCLUSIVE);
	if (managers[job->call.op](volume, &job->call, &job->reply))
		job->reply.error = 0;
	volume_leave(volume);
}

static void serve(struct job *job)
{
	enum op op = job->call.op;

	if (op == OP_MAP_READ || op == OP_MAP_WRITE) {
		if (lookup_in_cache(job))
			job_finish(job);
		else
			job_defer(job, run_lookup);
	} else if (op < G_N_ELEMENTS(managers) && managers[op]) {
		job_defer(job, run_manager);
	} else {
		job_refuse(job);
	}
}

/* A volume that a client still uses stays locked, so that a restart lets no other host in. */
static void release_unused(struct job *job)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&peer.mutex);
	g_autoptr(GPtrArray) names = volume_names();

	for (unsigned int i = 0; i < names->len; i++) {
		struct volume *volume = volume_enter(names->pdata[i], EXCLUSIVE);

		if (!volume_is_snapshot(volume) &&
		    !segment_volume_in_use(&peer.link.segment, volume->name))
			volume_release(volume);
		volume_leave(volume);
	}
}

int main(int argc, char **argv)
{
	static const struct peer_type type = {
		.name = "mapperd",
		.job_size = sizeof(struct job),
		.serve = serve,
		.answered = store_answered,
		.stop = release_unused,
	};

	peer_init(&type, argc, argv);
	store_init();
	volumes_init();
	peer_attach();
	return peer_run(STORE_THREADS);
}
