/* SPDX-License-Identifier: MIT */
/* The control file. The caller lets one thread at a time in. */
#ifndef CONTROL_H
#define CONTROL_H

#include <stdbool.h>
#include <stdint.h>

struct sampling {
	enum { SAMPLE_OFF, SAMPLE_ONE_IN, SAMPLE_IN_BURSTS, SAMPLE_PER_SECOND } mode;
	uint32_t n;
};

/* Returns whether the file exists. */
bool control_init(void);

/* Rereads the file if it has changed, and says whether it had. */
bool control_refresh(void);

/* In the child of a fork, which may have caught the settings being replaced. */
void control_forget(void);

struct sampling control_sampling(const char *vm, const char *volume);

/* Whether any volume could be sampled. */
bool control_samples(void);

/* In nanoseconds; 0 if it is not set. */
uint64_t control_keep_slower_than(void);

bool control_root_osd(void);
bool control_bursts(void);

#endif
