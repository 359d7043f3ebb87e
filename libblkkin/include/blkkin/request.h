/* SPDX-License-Identifier: MIT */
/* Roots: where a request enters the stack, and the sampling decision is made. */
#ifndef BLKKIN_REQUEST_H
#define BLKKIN_REQUEST_H

#include <blkkin/span.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Starts tracing in this process if its control file exists, and otherwise does
 * nothing. Call it after daemonizing. @service names the process in traces; NULL
 * stands for the program's name. Only the first call in a process counts.
 */
BLKKIN_API void blkkin_init(const char *service);

enum blkkin_op {
	BLKKIN_OP_OTHER,
	BLKKIN_OP_READ,
	BLKKIN_OP_WRITE,
	BLKKIN_OP_FLUSH,
	BLKKIN_OP_DISCARD,
	BLKKIN_OP_WRITE_ZEROES,
	BLKKIN_OP_WRITE_SAME,
	BLKKIN_OP_COMPARE_AND_WRITE,
	BLKKIN_OP_BLOCK_STATUS,
};

/* What requests are sampled and counted by. */
struct blkkin_volume;

/*
 * Names are copied, up to 160 bytes each, and may be NULL. Returns NULL, which
 * every function here accepts, unless blkkin_init() found a control file.
 */
BLKKIN_API struct blkkin_volume *blkkin_volume_open(const char *vm, const char *disk,
						    const char *volume);

/* Requests that are still in flight on @volume may end later. */
BLKKIN_API void blkkin_volume_close(struct blkkin_volume *volume);

struct blkkin_request {
	/* The root span. It is untraced if the request was not sampled. */
	struct blkkin_context span;
	/* Private. NULL when there is nothing to do at the end. */
	struct blkkin_volume *volume;
	uint64_t state[4];
};

/* Counts a request, decides whether to trace it and, if so, begins its root span. */
BLKKIN_API void blkkin_request_begin(struct blkkin_request *request, struct blkkin_volume *volume,
				     unsigned int stage, enum blkkin_op op, uint64_t offset,
				     uint64_t bytes);

BLKKIN_API void blkkin_record_request_end(struct blkkin_request *request, int error);

/*
 * @error is 0 or a positive errno. Ending a zeroed request, or one that has
 * ended, does nothing.
 */
static inline void blkkin_request_end(struct blkkin_request *request, int error)
{
	if (__builtin_expect(request->volume != NULL, 0))
		blkkin_record_request_end(request, error);
}

#ifdef __cplusplus
}
#endif

#endif /* BLKKIN_REQUEST_H */
