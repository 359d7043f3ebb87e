/* SPDX-License-Identifier: MIT */
/* A volume's lock is a file that holds its owner's name. */
#pragma once

#include "peer/peer.h"

void locks_init(void);
void lock_acquire(struct job *job);
void lock_check(struct job *job);
void lock_release(struct job *job);
