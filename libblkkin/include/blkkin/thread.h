/* SPDX-License-Identifier: MIT */
/*
 * Which spans a thread works for. Under kernel tracing, they get its system calls,
 * its time off the CPU and its block requests as children.
 *
 * A thread works for each span that it begins in a stage with `on_thread = true`,
 * until that span ends. These functions are for the other cases: coroutines, and
 * the submission of asynchronous I/O. Without kernel tracing they do nothing.
 */
#ifndef BLKKIN_THREAD_H
#define BLKKIN_THREAD_H

#include <blkkin/span.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The calling thread works for @span too, which may be untraced or NULL. */
BLKKIN_API void blkkin_thread_enter(const struct blkkin_context *span);

/* The calling thread no longer works for any of its spans. */
BLKKIN_API void blkkin_thread_leave(void);

#ifdef __cplusplus
}
#endif

#endif /* BLKKIN_THREAD_H */
