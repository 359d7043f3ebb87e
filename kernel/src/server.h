/* SPDX-License-Identifier: MIT */
/* Gives each process that connects a ring of its own, and has the program watch it. */
#ifndef SERVER_H
#define SERVER_H

#include "watch.skel.h"

/* Returns on SIGTERM or SIGINT. */
void server_run(struct watch *watch, unsigned int ring_bytes);

#endif
