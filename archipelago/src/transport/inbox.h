/* SPDX-License-Identifier: MIT */
/* The serving side of a link. */
#pragma once

#include "transport/link.h"

/* Copies the call out of @slot, if that is still queued for this server. */
bool inbox_accept(struct link *link, unsigned int slot, struct call *call);

/* For any thread. Follow it with link_wake(). */
void inbox_answer(struct link *link, unsigned int slot, const struct reply *reply);

/* Whether an earlier server on these ports died in the middle of a request. */
bool inbox_interrupted(const struct link *link);

/*
 * Takes over what earlier servers left: it is queued again, or fails if that is not safe.
 * Nothing that they started may still be under way.
 */
void inbox_recover(struct link *link);
