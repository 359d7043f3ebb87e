/* SPDX-License-Identifier: MIT */
#pragma once

#include "peer/peer.h"

/* Level 0 logs failures other than everyday refusals, 1 and 2 all failures, 3 every request. */
enum { LOG_ERRORS = 0, LOG_REFUSALS = 1, LOG_REQUESTS = 3 };

extern const struct peer_type *peer_type;
extern unsigned int peer_log_level;
