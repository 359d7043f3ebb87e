/* SPDX-License-Identifier: MIT */
/* What libblkkin shares with blkkin-kernel and its eBPF program. See docs/kernel.md. */
#ifndef KERNEL_PROTOCOL_H
#define KERNEL_PROTOCOL_H

#include <linux/types.h>

#define KERNEL_MAX_TARGETS 64

/* A span within this one gets the events. */
#define KERNEL_TARGET_HIDDEN 1
/* The span has a child that runs elsewhere, and the critical path belongs to that. */
#define KERNEL_TARGET_HANDED_OFF 2

struct kernel_target {
	__u64 trace_id;
	__u64 span_id; /* 0 if the place is free. */
	__u32 stage;
	__u32 flags;
};

/* The spans that a thread works for. A thread-local variable points here while there are any. */
struct kernel_focus {
	__u64 generation;
	__u64 count;
	struct kernel_target targets[KERNEL_MAX_TARGETS];
};

#endif
