/* SPDX-License-Identifier: MIT */
/* A blkkin-kernel that only this test can reach, and ways to look at what it adds. */
#ifndef SERVICE_H
#define SERVICE_H

#include <string.h>

#include <blkkin/stages/app.h>
#include <blkkin/stages/kernel.h>

#include "capture.h"

#define MS INT64_C(1000000)
/* The library and the kernel read different clocks, and each batch has its own anchor. */
#define SLACK_NS 5000

/* Starts it and the library, which traces every request. @option may be NULL. */
void service_start(const char *option);

/* Returns once the library has noticed. */
void service_stop(void);

/* Kills it, and returns once another has taken over. */
void service_replace(void);

bool service_is_attached(void);

void begin_request(struct blkkin_request *request);

/* The child of @parent in @stage that follows @previous, or the first. NULL if there is none. */
const struct span *child(const struct capture *capture, uint64_t parent, unsigned int stage,
			 const struct span *previous);

int64_t time_in(const struct capture *capture, uint64_t parent, unsigned int stage);

/* Whether @span has this text under @key. */
bool has_text(const struct span *span, unsigned int key, const char *text);
bool has_mark(const struct span *span, unsigned int mark);
#define is_detached(span) has_mark(span, BLKKIN_DETACHED)

/* Checks that the system calls under @parent are @names, a list that ends with NULL. */
void expect_calls(const struct capture *capture, uint64_t parent, const char *const *names);
#define EXPECT_CALLS(capture, parent, ...) \
	expect_calls(capture, parent, (const char *const[]){ __VA_ARGS__, NULL })

/*
 * Checks that each kernel span lies within its parent. Only a block request, and a wait outside
 * a system call, may end later: they race with their parent's end.
 */
void expect_nesting(const struct capture *capture);

#endif
