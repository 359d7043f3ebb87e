/* SPDX-License-Identifier: MIT */
/* The connection to blkkin-kernel, and the ring of events that it gives this process. */
#ifndef KERNEL_H
#define KERNEL_H

#include <stdbool.h>

/* Connects if the process is @recording and the service runs, and lets go otherwise. */
void kernel_tend(bool recording);

/* Records all events that were over before this call. */
void kernel_drain(void);

/* In the child of a fork, which the kernel does not watch. */
void kernel_forget(void);

#endif
