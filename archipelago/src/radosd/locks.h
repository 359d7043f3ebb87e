/* SPDX-License-Identifier: MIT */
/* A volume's lock is an exclusive RADOS lock on an object of its own. */
#pragma once

#include "peer/peer.h"

void lock_acquire(struct job *job);
void lock_check(struct job *job);
void lock_release(struct job *job);
