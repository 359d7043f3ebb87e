/* SPDX-License-Identifier: MIT */
/* The kernel's fields that the program reads. libbpf finds their places when it loads it. */
#ifndef KERNEL_TYPES_H
#define KERNEL_TYPES_H

#include <linux/types.h>

#define REQ_OP_MASK 0xff
#define REQ_OP_WRITE 1
#define REQ_OP_FLUSH 2
#define SECTOR_SHIFT 9
#define MAX_ERRNO 4095

typedef struct {
	__u32 val;
} kuid_t;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cred {
	kuid_t euid;
};

struct thread_struct {
	unsigned long fsbase;
};

struct task_struct {
	unsigned int in_iowait : 1;
	struct task_struct *group_leader;
	const struct cred *cred;
	struct thread_struct thread;
};

struct gendisk {
	char disk_name[32];
};

struct request_queue {
	struct gendisk *disk;
};

struct blk_mq_hw_ctx;

struct request {
	struct request_queue *q;
	struct blk_mq_hw_ctx *mq_hctx;
	__u32 cmd_flags;
	unsigned int __data_len;
	__u64 __sector;
};

#pragma clang attribute pop

#endif
