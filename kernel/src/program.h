/* SPDX-License-Identifier: MIT */
/* Puts the eBPF program into the kernel. It is gone when this process is, however that ends. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include <stdbool.h>

#include "watch.skel.h"

/* These end the process, with the reason, if they cannot. @verbose passes libbpf's log on. */
struct watch *program_load(bool verbose);
void program_attach(struct watch *watch);

/* Whether a watched block request is under way. Times are on CLOCK_MONOTONIC. */
bool program_awaits_disk(struct watch *watch, uint64_t now_ns);

#endif
