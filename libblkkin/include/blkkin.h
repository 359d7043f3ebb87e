/* SPDX-License-Identifier: MIT */
/* Request tracing. Stage numbers are in <blkkin/stages/LAYER.h>. */
#ifndef BLKKIN_H
#define BLKKIN_H

#include <blkkin/request.h>
#include <blkkin/span.h>

#endif /* BLKKIN_H */
