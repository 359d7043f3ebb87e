/* SPDX-License-Identifier: MIT */
/* Trace headers: W3C Trace Context's traceparent, and Zipkin's B3. */
#ifndef BLKKIN_HTTP_H
#define BLKKIN_HTTP_H

#include <blkkin/app.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The values of a request's headers; NULL for those that it lacks. */
struct blkkin_headers_in {
	const char *traceparent;
	const char *b3;
	const char *x_b3_traceid;
	const char *x_b3_spanid;
	const char *x_b3_sampled;
	const char *x_b3_flags;
};

enum blkkin_header_form { BLKKIN_NO_HEADER, BLKKIN_TRACEPARENT, BLKKIN_B3, BLKKIN_X_B3 };

/*
 * Fills @caller from the first well-formed of traceparent, b3 and X-B3-*, and
 * returns which that was. Without one, it zeroes @caller.
 */
BLKKIN_API enum blkkin_header_form blkkin_headers_read(struct blkkin_caller *caller,
						       const struct blkkin_headers_in *headers);

/* The values of the headers to send; empty for those to leave out. */
struct blkkin_headers_out {
	char traceparent[56];
	char x_b3_traceid[33];
	char x_b3_spanid[17];
	char x_b3_sampled[2];
};

/*
 * For a call that @span waits for, in a request that @caller describes. If @span is
 * untraced, the headers pass on @caller itself, so that the trace goes on beyond us.
 */
BLKKIN_API void blkkin_headers_write(struct blkkin_headers_out *headers,
				     const struct blkkin_caller *caller,
				     const struct blkkin_context *span);

#ifdef __cplusplus
}
#endif

#endif /* BLKKIN_HTTP_H */
