/* SPDX-License-Identifier: MIT */
/* The LTTng backend. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_provider.h"

static bool enabled(void)
{
	return lttng_ust_tracepoint_enabled(blkkin, batch);
}

static void emit(const struct blkkin_batch *batch)
{
	lttng_ust_tracepoint(blkkin, batch, batch);
}

BLKKIN_API const struct blkkin_backend blkkin_backend = { enabled, emit };
