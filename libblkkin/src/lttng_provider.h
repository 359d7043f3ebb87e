/* SPDX-License-Identifier: MIT */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER blkkin

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "lttng_provider.h"

#if !defined(LTTNG_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define LTTNG_PROVIDER_H

#include <lttng/tracepoint.h>

#include <blkkin/backend.h>

LTTNG_UST_TRACEPOINT_EVENT(blkkin, batch,
	LTTNG_UST_TP_ARGS(const struct blkkin_batch *, batch),
	LTTNG_UST_TP_FIELDS(
		lttng_ust_field_integer(uint32_t, format, BLKKIN_FORMAT)
		lttng_ust_field_integer(uint32_t, flags, batch->flags)
		lttng_ust_field_integer_hex(uint64_t, stream, batch->stream)
		lttng_ust_field_integer(uint64_t, sequence, batch->sequence)
		lttng_ust_field_integer_hex(uint64_t, boot, batch->boot)
		lttng_ust_field_integer(uint32_t, pid, batch->pid)
		lttng_ust_field_string(host, batch->host)
		lttng_ust_field_string(service, batch->service)
		lttng_ust_field_integer(uint64_t, anchor_tick, batch->anchor_tick)
		lttng_ust_field_integer(uint64_t, anchor_ns, batch->anchor_ns)
		lttng_ust_field_integer(uint64_t, anchor_wall_ns, batch->anchor_wall_ns)
		lttng_ust_field_integer(uint64_t, tick_scale, batch->tick_scale)
		lttng_ust_field_integer(uint64_t, flushed_tick, batch->flushed_tick)
		lttng_ust_field_integer(uint64_t, dropped, batch->dropped)
		lttng_ust_field_integer_hex(uint64_t, first_span, batch->first_span)
		lttng_ust_field_integer_hex(uint64_t, first_trace, batch->first_trace)
		lttng_ust_field_integer(uint64_t, first_tick, batch->first_tick)
		lttng_ust_field_string(names, batch->names)
		lttng_ust_field_sequence_hex(uint64_t, words, batch->words, uint32_t,
					     batch->word_count)
	)
)

#endif

#include <lttng/tracepoint-event.h>
