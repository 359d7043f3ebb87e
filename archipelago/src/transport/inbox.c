/* SPDX-License-Identifier: MIT */
#include "transport/inbox.h"

#include <errno.h>

/* So that a request that kills its server does not do so for ever. */
#define MAX_ATTEMPTS 16

bool inbox_accept(struct link *link, unsigned int number, struct call *call)
{
	struct slot *slot = segment_slot(&link->segment, number);
	uint64_t queued = slot_state(SLOT_QUEUED, link->segment.self, 0);
	uint64_t accepted = slot_state(SLOT_ACCEPTED, link->segment.self, link->self->incarnation);

	if (!atomic_compare_exchange_strong(&slot->state, &queued, accepted))
		return false;
	*call = slot->call;
	call->target[NAME_SIZE - 1] = call->other[NAME_SIZE - 1] = '\0';
	return true;
}

void inbox_answer(struct link *link, unsigned int number, const struct reply *reply)
{
	struct slot *slot = segment_slot(&link->segment, number);

	reply_copy(&slot->reply, reply);
	/* Publishes the reply and the data. The sender may reuse the slot at once. */
	atomic_store_explicit(&slot->state, SLOT_DONE, memory_order_release);
	link_post(link, number / SLOTS, number);
}

static bool unfinished(const struct link *link, uint64_t state)
{
	return state_server(state) == link->segment.self &&
	       (state_phase(state) == SLOT_ACCEPTED || state_phase(state) == SLOT_ABANDONED);
}

bool inbox_interrupted(const struct link *link)
{
	for (unsigned int number = 0; number < segment_used(&link->segment) * SLOTS; number++)
		if (unfinished(link, segment_slot(&link->segment, number)->state))
			return true;
	return false;
}

static void recover(struct link *link, unsigned int number)
{
	struct slot *slot = segment_slot(&link->segment, number);
	uint64_t queued = slot_state(SLOT_QUEUED, link->segment.self, 0);
	uint64_t state = slot->state;

	if (unfinished(link, state)) {
		struct reply reply = { 0 };

		if (state_phase(state) == SLOT_ACCEPTED && op_repeatable(slot->call.op) &&
		    ++slot->attempts < MAX_ATTEMPTS &&
		    atomic_compare_exchange_strong(&slot->state, &state, queued)) {
			state = queued;
		} else {
			fail(&reply, ECONNRESET,
			     "%.64s was restarted during the operation, which may have taken effect",
			     link->self->name);
			inbox_answer(link, number, &reply);
		}
	}
	if (state == queued)
		link_post(link, link->segment.self, number);
}

void inbox_recover(struct link *link)
{
	for (unsigned int number = 0; number < segment_used(&link->segment) * SLOTS; number++)
		recover(link, number);
	link_wake(link);
}
