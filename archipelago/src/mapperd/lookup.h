/* SPDX-License-Identifier: MIT */
/* OP_MAP_READ and OP_MAP_WRITE, with copy-on-write. */
#pragma once

#include "peer/peer.h"

/* In the loop. Returns whether the cached map gave job->reply. */
bool lookup_in_cache(struct job *job);

/* In the pool. */
bool lookup(const struct call *call, struct reply *reply);
