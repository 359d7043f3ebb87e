/* SPDX-License-Identifier: MIT */
#ifndef PROCESS_H
#define PROCESS_H

#include "stream.h"

/*
 * In the child of a fork, starts tracing anew if that has not been tried yet.
 * Call it where a trace or a volume may begin.
 */
void process_resume(void);

static inline bool process_records(void)
{
	if (stream_recording())
		return true;
	process_resume();
	return stream_recording();
}

/* Renames the process, unless it has been given a name before. */
void process_name(const char *service);

#endif
