/* SPDX-License-Identifier: MIT */
/*
 * RADOS ties a lock to one connection. A lock that a predecessor took stays in its name and
 * counts as ours: breaking it to take it again would let another host in between.
 */
#include "radosd/locks.h"

#include "format/names.h"
#include "radosd/cluster.h"

#define LOCK_NAME "RadosLock"
#define COOKIE "foo"
#define NOTIFY_TIMEOUT_MS 1000

struct lock {
	char object[NAME_SIZE];
	char client[64], cookie[256], address[256];
};

static bool held_here(struct job *job, struct lock *lock)
{
	size_t client = sizeof(lock->client), cookie = sizeof(lock->cookie);
	size_t address = sizeof(lock->address), tag = 256;
	char tags[256];
	int exclusive;
	ssize_t holders;

	name_lock(lock->object, job->call.target);
	holders = rados_list_lockers(pool, lock->object, LOCK_NAME, &exclusive, tags, &tag,
				     lock->client, &client, lock->cookie, &cookie, lock->address,
				     &address);
	if (holders == 0 || holders == -ENOENT)
		return fail(&job->reply, ENOLCK, "%s is not locked", job->call.target);
	if (!cluster_check(job, holders, "read", lock->object))
		return false;
	if (!cluster_is_ours(lock->client))
		return fail(&job->reply, EBUSY, "%s is locked by %s at %s", job->call.target,
			    lock->client, lock->address);
	job->reply = (struct reply){ .flags = REPLY_ALREADY_HELD };
	return true;
}

void lock_check(struct job *job)
{
	struct lock lock;

	held_here(job, &lock);
}

void lock_acquire(struct job *job)
{
	struct lock lock;
	int result;

	name_lock(lock.object, job->call.target);
	result = rados_lock_exclusive(pool, lock.object, LOCK_NAME, COOKIE, "", NULL, 0);
	if (result != -EBUSY && result != -EEXIST)
		cluster_check(job, result, "lock", lock.object);
	else if (!held_here(job, &lock) && job->reply.error == ENOLCK)
		fail(&job->reply, EBUSY, "another host has just had the lock of %s", job->call.target);
}

void lock_release(struct job *job)
{
	struct lock lock;

	if (!held_here(job, &lock) && !(job->reply.error == EBUSY && (job->call.flags & CALL_FORCE)))
		return;
	job->reply = (struct reply){ 0 };
	/* Other implementations watch the object while they wait for the lock. */
	if (cluster_check(job, rados_break_lock(pool, lock.object, LOCK_NAME, lock.client, lock.cookie),
			  "unlock", lock.object))
		rados_notify2(pool, lock.object, NULL, 0, NOTIFY_TIMEOUT_MS, NULL, NULL);
}
