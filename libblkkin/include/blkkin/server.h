/* SPDX-License-Identifier: MIT */
/*
 * Roots in a server, for clients that do not trace.
 *
 * Each request must be counted at one root only. So a client whose requests have
 * been through sampling says so in those that it does not trace, and the server
 * begins roots for the rest.
 */
#ifndef BLKKIN_SERVER_H
#define BLKKIN_SERVER_H

#include <blkkin/span.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whether the process records, and its control file says `root osd`. */
BLKKIN_API bool blkkin_server_roots(void);

/* Whether the process records, and has opened a volume or called the next function. */
BLKKIN_API bool blkkin_client_samples(void);

/* For a process that only passes on requests whose roots are in another. */
BLKKIN_API void blkkin_client_relays(void);

/*
 * Untraced contexts leave stale ids in their other fields, which are random. This
 * one's are not.
 */
#define BLKKIN_DECLINED_ID UINT64_C(0x64656e696c636564)

/* Makes @sent, the context of an outgoing request, say whether sampling passed it over. */
static inline void blkkin_client_send(struct blkkin_context *sent)
{
	if (!blkkin_traced(sent))
		sent->span_id = blkkin_client_samples() ? BLKKIN_DECLINED_ID : 0;
}

/* Whether the server should call blkkin_request_begin() for a request with this context. */
static inline bool blkkin_server_wants(const struct blkkin_context *received)
{
	return !blkkin_traced(received) && received->span_id != BLKKIN_DECLINED_ID &&
	       blkkin_server_roots();
}

#ifdef __cplusplus
}
#endif

#endif /* BLKKIN_SERVER_H */
