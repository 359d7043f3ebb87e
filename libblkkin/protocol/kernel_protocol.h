/* SPDX-License-Identifier: MIT */
/* What libblkkin shares with blkkin-kernel and its eBPF program. See docs/kernel.md. */
#ifndef KERNEL_PROTOCOL_H
#define KERNEL_PROTOCOL_H

#include <linux/types.h>

#define KERNEL_FOLDER "/run/blkkin-kernel"
#define KERNEL_SOCKET KERNEL_FOLDER "/socket"
#define KERNEL_PROTOCOL 2
#define KERNEL_MAX_TARGETS 64

/* A process's only message. It is watched until it closes the connection. */
struct kernel_hello {
	__u64 protocol;
	__u64 generation;
	/* From a thread's thread pointer to its pointer to a struct kernel_focus. */
	__s64 focus_offset;
};

/* The answer. It comes with two descriptors to map. */
struct kernel_welcome {
	__u64 ring_bytes;
};

enum {
	KERNEL_FD_RING, /* An eBPF ring buffer of this process's events, and no other's. */
	KERNEL_FD_COUNTERS, /* Its struct kernel_counters. */
	KERNEL_FD_COUNT,
};

struct kernel_counters {
	/*
	 * The low half counts the spans that threads work for. While it is 0, the program saves
	 * itself the reading of user memory. The high half is that of the generation.
	 */
	__u64 busy;
	/* Events that found no room. */
	__u64 lost;
	/* From the process: whether its control file says `bursts on`. */
	__u32 bursts;
	/* Set by the process when any span begins, and cleared by the service. */
	__u32 active;
	/* From the service: whether a span that begins now is watched. */
	__u32 attached;
};

/* A burst is one part of each second. All hosts' clocks agree on which. */
#define KERNEL_BURST_PARTS 16

/* The golden ratio's multiples give each part its turn, in step with nothing periodic. */
static inline int kernel_in_burst(__u64 wall_ns)
{
	__u64 part = wall_ns / (1000000000 / KERNEL_BURST_PARTS), second = part / KERNEL_BURST_PARTS;

	return part % KERNEL_BURST_PARTS == (second * 0x9e3779b97f4a7c15 >> 32) * KERNEL_BURST_PARTS >> 32;
}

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

static inline int kernel_target_is_shown(const struct kernel_target *target)
{
	return target->span_id && !(target->flags & KERNEL_TARGET_HIDDEN);
}

/* The spans that a thread works for. A thread-local variable points here while there are any. */
struct kernel_focus {
	__u64 generation;
	__u64 count;
	struct kernel_target targets[KERNEL_MAX_TARGETS];
};

enum kernel_event_type {
	KERNEL_EVENT_CALL,
	KERNEL_EVENT_OFF_CPU,
	KERNEL_EVENT_BLOCK,
};

/* Sent when it is over. Times are nanoseconds on CLOCK_MONOTONIC. */
struct kernel_event {
	__u32 type;
	/* A call's number, whether a sleep was for I/O, or a request's REQ_OP_ value. */
	__u32 detail;
	__u32 error;
	__u32 bytes;
	__u64 offset;
	/* The address of the thread's focus. */
	__u64 thread;
	/* The start of the system call in which it began, or 0. */
	__u64 call;
	__u64 start;
	/* When the thread became runnable, or the device got the request. */
	__u64 middle;
	__u64 end;
	char device[32];
	/* As it was at the start, cut off after `count` targets. Empty for a sleep in a call. */
	struct kernel_focus focus;
};

#endif
