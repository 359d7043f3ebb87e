/* SPDX-License-Identifier: MIT */
/* What the loader tells the eBPF program. */
#ifndef MAPS_H
#define MAPS_H

#include "kernel_protocol.h"

#define MAX_PROCESSES 256

/* Where a process's events go. An id is never used again, unlike a slot. */
struct outlet {
	__u32 id;
	__u32 slot;
};

/* An event that is not over yet, if it started after the program was last attached. */
struct pending {
	struct outlet outlet;
	struct kernel_event event;
};

/* Kept with a watched process's first thread. */
struct process {
	struct outlet outlet;
	__u64 generation;
	__s64 focus_offset;
	__u64 uid;
};

#endif
