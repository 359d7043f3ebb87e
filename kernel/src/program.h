/* SPDX-License-Identifier: MIT */
/* Puts the eBPF program into the kernel. It is gone when this process is, however that ends. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include <stdbool.h>

#include "watch.skel.h"

/* Ends the process, with the reason, if it cannot. @verbose passes libbpf's log on. */
struct watch *program_attach(bool verbose);

#endif
