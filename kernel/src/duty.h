/* SPDX-License-Identifier: MIT */
/*
 * When the program is attached. Even an empty one slows every system call on the host, so
 * while all processes sample in bursts, it is attached only for those and for what they began.
 */
#ifndef DUTY_H
#define DUTY_H

#include "maps.h"
#include "watch.skel.h"

struct duty {
	struct watch *watch;
	bool attached;
	uint64_t until_ns;
	/* By slot; NULL where no process is watched. */
	struct kernel_counters *counters[MAX_PROCESSES];
};

/* Attaches once, so that a kernel that refuses it does so before any process is served. */
void duty_begin(struct duty *duty, struct watch *watch);

/* Attaches or detaches as the processes need. Returns the milliseconds until it is due again. */
int duty_tend(struct duty *duty);

#endif
