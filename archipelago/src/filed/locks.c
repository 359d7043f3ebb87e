/* SPDX-License-Identifier: MIT */
#include "filed/locks.h"

#include <fcntl.h>

#include "filed/files.h"
#include "format/names.h"

static int locks_root = -1;

void locks_init(void)
{
	if (config_text(peer.role, "lock_dir"))
		locks_root = open_root("lock_dir");
}

static struct place lock_place(const struct job *job)
{
	struct place place = { .root = locks_root };

	name_lock(place.path, job->call.target);
	return locks_root >= 0 ? place : hashed_place(place.path);
}

static bool held_here(struct job *job, const struct place *place)
{
	int file = place_open(place, O_RDONLY);
	char owner[512] = "";

	if (file < 0 && errno == ENOENT)
		return fail(&job->reply, ENOLCK, "%s is not locked", job->call.target);
	if (file < 0 || close_with(file, read_fully(file, owner, sizeof(owner) - 1, 0)) < 0)
		return fail(&job->reply, errno, "cannot read the lock %s: %m", place->path);
	if (strcmp(owner, owner_name()))
		return fail(&job->reply, EBUSY, "%s is locked by %s", job->call.target, owner);
	job->reply = (struct reply){ .flags = REPLY_ALREADY_HELD };
	return true;
}

void lock_check(struct job *job)
{
	struct place place = lock_place(job);

	held_here(job, &place);
}

void lock_acquire(struct job *job)
{
	struct place place = lock_place(job);

	if (held_here(job, &place) || job->reply.error != ENOLCK)
		return;
	if (place_publish(&place, owner_name(), strlen(owner_name()), 0) == 0)
		job->reply = (struct reply){ 0 };
	else if (errno != EEXIST)
		fail(&job->reply, errno, "cannot write the lock %s: %m", place.path);
	else if (!held_here(job, &place) && job->reply.error == ENOLCK)
		fail(&job->reply, EBUSY, "another host has just had the lock of %s", job->call.target);
}

void lock_release(struct job *job)
{
	struct place place = lock_place(job);

	if (!held_here(job, &place) && !(job->reply.error == EBUSY && (job->call.flags & CALL_FORCE)))
		return;
	if (place_unlink(&place) == 0)
		job->reply = (struct reply){ 0 };
	else
		fail(&job->reply, errno, "cannot remove the lock %s: %m", place.path);
}
