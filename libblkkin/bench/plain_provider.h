/* SPDX-License-Identifier: MIT */
/* Spans as ordinary LTTng events, one per timestamp. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER plain

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "plain_provider.h"

#if !defined(PLAIN_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define PLAIN_PROVIDER_H

#include <lttng/tracepoint.h>

#define PLAIN_IDS                                      \
	lttng_ust_field_integer(uint64_t, trace, trace) \
	lttng_ust_field_integer(uint64_t, span, span)

LTTNG_UST_TRACEPOINT_EVENT(plain, begin,
	LTTNG_UST_TP_ARGS(uint64_t, trace, uint64_t, span, uint64_t, parent, uint16_t, stage),
	LTTNG_UST_TP_FIELDS(
		PLAIN_IDS
		lttng_ust_field_integer(uint64_t, parent, parent)
		lttng_ust_field_integer(uint16_t, stage, stage)
	)
)

LTTNG_UST_TRACEPOINT_EVENT(plain, mark,
	LTTNG_UST_TP_ARGS(uint64_t, trace, uint64_t, span, uint16_t, mark),
	LTTNG_UST_TP_FIELDS(PLAIN_IDS lttng_ust_field_integer(uint16_t, mark, mark))
)

LTTNG_UST_TRACEPOINT_EVENT(plain, values,
	LTTNG_UST_TP_ARGS(uint64_t, trace, uint64_t, span, const char *, object, int64_t, offset),
	LTTNG_UST_TP_FIELDS(
		PLAIN_IDS
		lttng_ust_field_string(object, object)
		lttng_ust_field_integer(int64_t, offset, offset)
	)
)

#endif

#include <lttng/tracepoint-event.h>
