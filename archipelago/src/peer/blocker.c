/* SPDX-License-Identifier: MIT */
/* What filed and radosd do alike. */
#include "format/names.h"
#include "peer/peer.h"

static bool check_object(struct job *job, const char *name)
{
	return object_name_valid(name, strlen(name)) ||
	       fail(&job->reply, EINVAL, "'%s' cannot be the name of an object", name);
}

bool job_check_objects(struct job *job)
{
	const struct call *call = &job->call;

	switch (call->op) {
	case OP_LIST:
		return true;
	case OP_ACQUIRE:
	case OP_CHECK_LOCK:
	case OP_RELEASE:
		return check_volume_name(call->target, &job->reply);
	case OP_COPY:
		if (!strcmp(call->target, call->other))
			return fail(&job->reply, EINVAL, "cannot copy %s onto itself", call->target);
		return check_object(job, call->target) &&
		       (!call->other[0] || check_object(job, call->other));
	default:
		return check_object(job, call->target);
	}
}

bool job_list_add(struct job *job, const char *name)
{
	size_t size = strlen(name) + 1;
	struct reply ignored;

	if (!check_volume_name(name, &ignored))
		return true;
	if (size > job->call.length - job->reply.value)
		return fail(&job->reply, ENOBUFS, "there are too many volumes to list");
	memcpy((char *)job->data + job->reply.value, name, size);
	job->reply.value += size;
	return true;
}

void job_read_done(struct job *job, size_t bytes)
{
	if (bytes < job->call.length)
		memset((char *)job->data + bytes, 0, job->call.length - bytes);
	job->reply.value = bytes;
}
