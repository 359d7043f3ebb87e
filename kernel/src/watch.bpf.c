// SPDX-License-Identifier: MIT
/*
 * Reports the system calls, the time off the CPU and the block requests of threads that
 * work for a traced span, each to its own process. It only reads, and wakes nobody.
 */
#include <linux/bpf.h>
#include <linux/errno.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "kernel_types.h"
#include "maps.h"

#define MAX_REQUESTS 2048
#define MAX_QUEUES 1024

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* On CLOCK_MONOTONIC. The end of an event that started earlier may have gone unseen. */
__u64 attached_at;

struct thread {
	struct pending call;
	struct pending off_cpu;
};

/* The loader adds to it by pidfd, so PID namespaces and reused numbers do not matter. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct process);
} processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, MAX_PROCESSES);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_RINGBUF);
		__uint(max_entries, 4096);
	});
} rings SEC(".maps");

/* By slot. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MAX_PROCESSES);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_ARRAY);
		__uint(map_flags, BPF_F_MMAPABLE);
		__uint(max_entries, 1);
		__uint(key_size, sizeof(__u32));
		__uint(value_size, sizeof(struct kernel_counters));
	});
} counters SEC(".maps");

/* By the address of the struct request. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_REQUESTS);
	__type(key, __u64);
	__type(value, struct pending);
} requests SEC(".maps");

/* When each hardware queue last issued a flush, which stands in for all that wait for one. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_QUEUES);
	__type(key, __u64);
	__type(value, __u64);
} flushes SEC(".maps");

static __always_inline struct kernel_counters *counters_of(struct outlet outlet)
{
	void *map = bpf_map_lookup_elem(&counters, &outlet.slot);

	return map ? bpf_map_lookup_elem(map, &(__u32){ 0 }) : NULL;
}

static __always_inline bool is_open(const struct pending *pending)
{
	return pending->event.start > attached_at;
}

static void count_lost(struct outlet outlet)
{
	struct kernel_counters *counted = counters_of(outlet);

	if (counted)
		__sync_fetch_and_add(&counted->lost, 1);
}

static void finish(struct pending *pending)
{
	struct kernel_event *event = &pending->event;
	void *ring = bpf_map_lookup_elem(&rings, &pending->outlet.id);
	__u64 count = event->focus.count;

	event->end = bpf_ktime_get_ns();
	if (ring && count <= KERNEL_MAX_TARGETS &&
	    bpf_ringbuf_output(ring, event,
			       offsetof(struct kernel_event, focus.targets) +
				       count * sizeof(struct kernel_target),
			       BPF_RB_NO_WAKEUP))
		count_lost(pending->outlet);
	event->start = 0;
}

static bool read_focus(struct kernel_focus *focus, const struct kernel_focus *user, __u64 generation)
{
	__u64 count;

	if (bpf_probe_read_user(focus, offsetof(struct kernel_focus, targets), user))
		return false;
	count = focus->count;
	if (focus->generation != generation || count > KERNEL_MAX_TARGETS ||
	    bpf_probe_read_user(focus->targets, count * sizeof(struct kernel_target), user->targets))
		return false;
	for (__u64 i = 0; i < KERNEL_MAX_TARGETS && i < count; i++)
		if (kernel_target_is_shown(&focus->targets[i]))
			return true;
	return false;
}

/* Starts an event of the running @task if it works for a span. Everything else stops here. */
static __always_inline struct kernel_event *start(struct task_struct *task,
						  enum kernel_event_type type)
{
	struct process *process = bpf_task_storage_get(&processes, task->group_leader, NULL, 0);
	struct kernel_counters *counted = process ? counters_of(process->outlet) : NULL;
	const struct kernel_focus *focus;
	struct pending *pending;
	struct thread *thread;

	if (!counted || !(__u32)counted->busy)
		return NULL;
	bpf_probe_read_user(&focus, sizeof(focus), (void *)task->thread.fsbase + process->focus_offset);
	if (!focus)
		return NULL;
	/* Whoever asked must not learn about the memory of a set-user-ID program that it ran. */
	if (process->uid && process->uid != BPF_CORE_READ(task, cred, euid.val))
		return NULL;

	thread = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread) {
		count_lost(process->outlet);
		return NULL;
	}
	pending = type == KERNEL_EVENT_CALL ? &thread->call : &thread->off_cpu;
	if (!read_focus(&pending->event.focus, focus, process->generation))
		return NULL;
	pending->outlet = process->outlet;
	pending->event.type = type;
	pending->event.thread = (__u64)focus;
	pending->event.call = 0;
	pending->event.start = bpf_ktime_get_ns();
	return &pending->event;
}

static __always_inline struct thread *thread_of(struct task_struct *task)
{
	return bpf_task_storage_get(&threads, task, NULL, 0);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(call_begins, void *registers, long number)
{
	struct kernel_event *event = start(bpf_get_current_task_btf(), KERNEL_EVENT_CALL);

	if (event)
		event->detail = number;
	return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(call_returns, void *registers, long result)
{
	struct thread *thread = thread_of(bpf_get_current_task_btf());

	if (thread && is_open(&thread->call)) {
		thread->call.event.error = result < 0 && result >= -MAX_ERRNO ? -result : 0;
		finish(&thread->call);
	}
	return 0;
}

static __always_inline void leave_cpu(struct task_struct *task)
{
	struct thread *thread = thread_of(task);
	struct kernel_event *event;

	if (thread && is_open(&thread->call)) {
		thread->off_cpu.outlet = thread->call.outlet;
		event = &thread->off_cpu.event;
		event->type = KERNEL_EVENT_OFF_CPU;
		event->thread = thread->call.event.thread;
		event->call = thread->call.event.start;
		event->focus.count = 0;
		event->start = bpf_ktime_get_ns();
	} else if (!(event = start(task, KERNEL_EVENT_OFF_CPU))) {
		return;
	}
	/* A thread that nobody has to wake was runnable all the time. */
	event->middle = event->start;
	event->detail = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(threads_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	struct thread *thread = thread_of(next);

	if (thread && is_open(&thread->off_cpu))
		finish(&thread->off_cpu);
	leave_cpu(previous);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(thread_wakes, struct task_struct *task)
{
	struct thread *thread = thread_of(task);

	if (thread && is_open(&thread->off_cpu))
		thread->off_cpu.event.middle = bpf_ktime_get_ns();
	return 0;
}

SEC("tp_btf/block_io_start")
int BPF_PROG(request_starts, struct request *request)
{
	struct thread *thread = thread_of(bpf_get_current_task_btf());
	__u64 key = (__u64)request;
	struct kernel_event *event;
	struct pending *pending;

	/* The last user of this address never completed if it was merged into another request. */
	if (bpf_map_lookup_elem(&requests, &key))
		bpf_map_delete_elem(&requests, &key);
	if (!thread || !is_open(&thread->call))
		return 0;
	bpf_map_update_elem(&requests, &key, &thread->call, BPF_ANY);
	pending = bpf_map_lookup_elem(&requests, &key);
	if (!pending) {
		count_lost(thread->call.outlet);
		return 0;
	}
	event = &pending->event;
	event->type = KERNEL_EVENT_BLOCK;
	event->call = event->start;
	event->start = event->middle = bpf_ktime_get_ns();
	event->bytes = 0;
	return 0;
}

SEC("tp_btf/block_rq_issue")
int BPF_PROG(request_is_issued, struct request *request)
{
	__u64 key = (__u64)request;
	struct pending *pending = bpf_map_lookup_elem(&requests, &key);

	if (pending && is_open(pending)) {
		/* Only now has it stopped growing. */
		pending->event.offset = request->__sector << SECTOR_SHIFT;
		pending->event.bytes = request->__data_len;
		pending->event.middle = bpf_ktime_get_ns();
	} else if ((request->cmd_flags & REQ_OP_MASK) == REQ_OP_FLUSH) {
		__u64 queue = (__u64)request->mq_hctx, now = bpf_ktime_get_ns();

		bpf_map_update_elem(&flushes, &queue, &now, BPF_ANY);
	}
	return 0;
}

SEC("tp_btf/block_rq_complete")
int BPF_PROG(request_completes, struct request *request, __u8 status, unsigned int bytes)
{
	__u64 key = (__u64)request;
	struct pending *pending = bpf_map_lookup_elem(&requests, &key);
	struct kernel_event *event;

	if (!pending || !is_open(pending) || bytes < request->__data_len)
		return 0;
	event = &pending->event;
	event->detail = request->cmd_flags & REQ_OP_MASK;
	/* A sync call sends an empty write, which the device never sees. */
	if (event->detail == REQ_OP_WRITE && !event->bytes) {
		__u64 queue = (__u64)request->mq_hctx;
		__u64 *issued = bpf_map_lookup_elem(&flushes, &queue);

		event->detail = REQ_OP_FLUSH;
		if (issued && *issued > event->start)
			event->middle = *issued;
	}
	event->error = status ? EIO : 0;
	BPF_CORE_READ_STR_INTO(&event->device, request, q, disk, disk_name);
	finish(pending);
	bpf_map_delete_elem(&requests, &key);
	return 0;
}
