/* SPDX-License-Identifier: MIT */
/*
 * For applications: requests, and stages with names of their own.
 *
 * librados and librbd put what a thread submits under its `blkkin_current`.
 * Texts are copied, up to 512 bytes each.
 */
#ifndef BLKKIN_APP_H
#define BLKKIN_APP_H

#include <blkkin/request.h>
#include <blkkin/stages/app.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Does blkkin_init(), and returns the volume by which the service's requests are
 * sampled and counted, or NULL if tracing is not configured. The first service also
 * names the process, even if librados has started tracing before.
 */
BLKKIN_API struct blkkin_volume *blkkin_service_open(const char *name);

/*
 * Sends the last records and ends tracing in this process. exit() does this;
 * call it before _exit() or exec.
 */
BLKKIN_API void blkkin_finish(void);

enum blkkin_decision { BLKKIN_UNDECIDED, BLKKIN_SAMPLED, BLKKIN_NOT_SAMPLED };

/* What one service tells the next about a request. Ids that are not known are 0. */
struct blkkin_caller {
	uint64_t trace_high;
	uint64_t trace_low;
	uint64_t span_id;
	enum blkkin_decision decision;
};

/*
 * As blkkin_request_begin(), for a request from another program. It keeps
 * @caller's trace id and sampling decision. If there was none and tracing is on,
 * it leaves its own in @caller, to be passed on.
 */
BLKKIN_API void blkkin_request_serve(struct blkkin_request *request, struct blkkin_volume *service,
				     enum blkkin_op op, struct blkkin_caller *caller);

/* Shows @span under @name, in place of its stage's. The latest name counts. */
BLKKIN_API void blkkin_name(const struct blkkin_context *span, const char *name);

/* A key-value annotation. @key ends at its first '='. */
BLKKIN_API void blkkin_tag(const struct blkkin_context *span, const char *key, const char *value);

/* A timestamp annotation. */
BLKKIN_API void blkkin_log(const struct blkkin_context *span, const char *text);

/* As blkkin_begin() and blkkin_name(). @stage is BLKKIN_APP_WORK, _WAIT or _CLIENT. */
BLKKIN_API void blkkin_begin_named(struct blkkin_context *span, const struct blkkin_context *parent,
				   unsigned int stage, const char *name);

#ifdef __cplusplus
}
#endif

#endif /* BLKKIN_APP_H */
