/* SPDX-License-Identifier: MIT */
#ifndef DECODE_H
#define DECODE_H

#include <blkkin/backend.h>

#include "capture.h"

/* Spans come from the batches from @first on, in the order of their begins. */
struct capture decode(const struct blkkin_batch *batches, size_t count, size_t first);

#endif
