/* SPDX-License-Identifier: MIT */
/* filed keeps each object in a file. It answers a change only once that is durable. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "filed/descriptors.h"
#include "filed/locks.h"
#include "format/names.h"

#define THREADS 64
#define DIRECT_ALIGNMENT 4096

static bool in_memory; /* then I/O never waits for a device */
static bool direct;

static void failed(struct job *job, const char *verb, const char *object)
{
	fail(&job->reply, errno, "cannot %s the object %s: %m", verb, object);
}

static void transfer_on(struct job *job, int file)
{
	const struct call *call = &job->call;
	ssize_t count;

	if (call->op == OP_WRITE) {
		if (file < 0 || write_durably(file, job->data, call->length, call->offset) != 0)
			failed(job, "write", call->target);
	} else if (file < 0 || (count = read_fully(file, job->data, call->length, call->offset)) < 0) {
		failed(job, "read", call->target);
	} else {
		job_read_done(job, count);
	}
}

/* Through the page cache. Opening the file anew is what makes NFS look at the server. */
static void transfer_afresh(struct job *job)
{
	const struct call *call = &job->call;
	struct place place = object_place(call->target);
	int file = place_open(&place, call->op == OP_WRITE ? O_WRONLY : O_RDONLY);

	if (file < 0 && errno == ENOENT && call->op == OP_WRITE && (call->flags & CALL_METADATA)) {
		if (place_publish(&place, job->data, call->length, call->offset) != 0)
			failed(job, "create", call->target);
		return;
	}
	transfer_on(job, file);
	if (file >= 0)
		close(file);
}

static void transfer(struct job *job)
{
	const struct call *call = &job->call;
	struct descriptor *descriptor;

	if ((call->flags & CALL_METADATA) ||
	    (direct && (call->offset | call->length | call->data) % DIRECT_ALIGNMENT)) {
		transfer_afresh(job);
		return;
	}
	descriptor = descriptor_get(call->target);
	transfer_on(job, descriptor ? descriptor->file : -1);
	if (descriptor)
		descriptor_put(descriptor);
}

static int fill(int file, int source, size_t length)
{
	while (source >= 0 && length) {
		ssize_t count = copy_file_range(source, NULL, file, NULL, length, 0);

		if (count < 0) /* not every file system can */
			count = sendfile(file, source, NULL, length);
		if (count < 0)
			return -1;
		length = count ? length - count : 0;
	}
	return fsync(file);
}

static void copy(struct job *job)
{
	const struct call *call = &job->call;
	struct place place = object_place(call->other);
	int source = call->other[0] ? place_open(&place, O_RDONLY) : -1, file = -1;

	if (call->other[0] && source < 0) {
		failed(job, "read", call->other);
		return;
	}
	descriptor_forget(call->target);
	place = object_place(call->target);
	if (place_make_folders(&place) == 0)
		file = place_open(&place, O_WRONLY | O_CREAT | O_TRUNC);
	if (file < 0 || close_with(file, fill(file, source, call->block_size)) != 0 ||
	    place_sync_folders(&place) != 0)
		failed(job, "create", call->target);
	if (source >= 0)
		close(source);
}

static void delete(struct job *job)
{
	struct place place = object_place(job->call.target);

	descriptor_forget(job->call.target);
	if (place_unlink(&place) != 0 && errno != ENOENT)
		failed(job, "delete", job->call.target);
}

/* Objects lie three folders deep. */
static bool list_folder(struct job *job, const char *path, unsigned int depth)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GDir) folder = g_dir_open(path, 0, &error);
	const char *name;

	if (!folder)
		return fail(&job->reply, EIO, "%s", error->message);
	while ((name = g_dir_read_name(folder))) {
		g_autofree char *below = g_build_filename(path, name, NULL);

		if (depth == 3 ? !job_list_add(job, name) :
				 hex_digits(name) == 2 && !name[2] && !list_folder(job, below, depth + 1))
			return false;
	}
	return true;
}

static void list(struct job *job)
{
	list_folder(job, config_text(peer.role, "archip_dir"), 0);
}

static void serve(struct job *job)
{
	static void (*const workers[])(struct job *job) = {
		[OP_READ] = transfer,	     [OP_WRITE] = transfer,
		[OP_COPY] = copy,	     [OP_DELETE] = delete,
		[OP_LIST] = list,	     [OP_ACQUIRE] = lock_acquire,
		[OP_CHECK_LOCK] = lock_check, [OP_RELEASE] = lock_release,
	};
	enum op op = job->call.op;

	if (op >= G_N_ELEMENTS(workers) || !workers[op]) {
		job_refuse(job);
	} else if (!job_check_objects(job)) {
		job_finish(job);
	} else if (in_memory && workers[op] == transfer) {
		/* Waking a thread would take longer than the copy. */
		transfer(job);
		job_finish(job);
	} else {
		job_defer(job, workers[op]);
	}
}

int main(int argc, char **argv)
{
	static const struct peer_type type = {
		.name = "file_blocker",
		.job_size = sizeof(struct job),
		.serve = serve,
	};
	struct statfs file_system;

	peer_init(&type, argc, argv);
	/* First, so that a second daemon for the role stops before it clears temporary files. */
	peer_attach();
	objects_root = open_root("archip_dir");
	locks_init();
	in_memory = fstatfs(objects_root, &file_system) == 0 && file_system.f_type == TMPFS_MAGIC;
	direct = config_switch(peer.role, "direct", true) && !in_memory;
	descriptors_init(config_number(peer.role, "fdcache", 512, 0, 1 << 20), direct ? O_DIRECT : 0);
	return peer_run(THREADS);
}
