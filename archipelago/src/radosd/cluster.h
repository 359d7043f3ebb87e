/* SPDX-License-Identifier: MIT */
/* radosd's connection to Ceph, and its standing towards the connections of its predecessors. */
#pragma once

#include <rados/librados.h>

#include "peer/peer.h"

extern rados_ioctx_t pool;

void cluster_connect(void);
void cluster_disconnect(void);

/* After peer_attach(). Makes sure that no predecessor's write can still reach an OSD. */
void cluster_take_over(void);

/* Whether @client, such as "client.4127", is this daemon or an earlier one on its ports. */
bool cluster_is_ours(const char *client);

/* Returns false, with job->reply filled, if @result is a negative errno. */
bool cluster_check(struct job *job, int result, const char *verb, const char *object);
