/* SPDX-License-Identifier: MIT */
#include "transport/outbox.h"

#include <errno.h>

void outbox_init(struct outbox *outbox, struct link *link)
{
	outbox->link = link;
	TAILQ_INIT(&outbox->idle);
	TAILQ_INIT(&outbox->answered);
	for (unsigned int i = 0; i < SLOTS; i++) {
		struct request *request = &outbox->requests[i];

		request->slot = &link->self->slots[i];
		request->call = &request->slot->call;
		outbox->held++;
		outbox_put(outbox, request);
	}
}

/* Slots are reused in turn, so that a batch is mostly served in the order it was sent. */
static void recycle(struct outbox *outbox, struct request *request)
{
	if (state_phase(request->slot->state) == SLOT_ABANDONED) {
		request->stage = REQUEST_QUARANTINED;
		return;
	}
	arena_give_back(&outbox->arena, request->first_page, request->pages);
	request->stage = REQUEST_IDLE;
	TAILQ_INSERT_TAIL(&outbox->idle, request, entry);
}

void outbox_put(struct outbox *outbox, struct request *request)
{
	outbox->held--;
	recycle(outbox, request);
}

static struct request *try_get(struct outbox *outbox, size_t bytes)
{
	const struct segment *segment = &outbox->link->segment;
	struct request *request = TAILQ_FIRST(&outbox->idle);
	unsigned int pages = (bytes + ARENA_PAGE - 1) / ARENA_PAGE;
	int first = 0;
	struct call *call;

	if (!request || (pages && (first = arena_take(&outbox->arena, pages)) < 0))
		return NULL;
	TAILQ_REMOVE(&outbox->idle, request, entry);
	outbox->held++;
	request->stage = REQUEST_HELD;
	request->first_page = first;
	request->pages = pages;

	call = request->call;
	call->flags = call->block_size = call->offset = call->end = 0;
	call->target[0] = call->other[0] = '\0';
	call->length = bytes;
	call->data = pages ? region_offset(segment->self) + ARENA_START + first * ARENA_PAGE : 0;
	request->data = segment_data(segment, call->data, bytes);
	return request;
}

struct request *outbox_get(struct outbox *outbox, size_t bytes)
{
	struct request *request = try_get(outbox, bytes);

	if (request)
		return request;
	for (unsigned int i = 0; i < SLOTS; i++)
		if (outbox->requests[i].stage == REQUEST_QUARANTINED)
			recycle(outbox, &outbox->requests[i]);
	return try_get(outbox, bytes);
}

static void settle(struct outbox *outbox, struct request *request)
{
	outbox->sent--;
	request->stage = REQUEST_HELD;
	TAILQ_INSERT_TAIL(&outbox->answered, request, entry);
}

static unsigned int slot_number(const struct outbox *outbox, const struct request *request)
{
	return outbox->link->segment.self * SLOTS + (request - outbox->requests);
}

void outbox_send(struct outbox *outbox, struct request *request, unsigned int port)
{
	int server = segment_server(&outbox->link->segment, port);

	outbox->sent++;
	if (server < 0 || server == (int)outbox->link->segment.self) {
		fail(&request->reply, ENOTCONN, "no other peer serves port %u", port);
		settle(outbox, request);
		return;
	}
	request->stage = REQUEST_SENT;
	request->server = server;
	request->checks = request->checks_without_server = 0;
	request->slot->attempts = 0;
	/* Publishes the call and its data to whoever accepts. */
	atomic_store_explicit(&request->slot->state, slot_state(SLOT_QUEUED, server, 0),
			      memory_order_release);
	link_post(outbox->link, server, slot_number(outbox, request));
}

struct request *outbox_next(struct outbox *outbox)
{
	struct request *request = TAILQ_FIRST(&outbox->answered);

	if (request)
		TAILQ_REMOVE(&outbox->answered, request, entry);
	return request;
}

static void look_at(struct outbox *outbox, struct request *request)
{
	if (request->stage == REQUEST_QUARANTINED) {
		recycle(outbox, request);
	} else if (request->stage == REQUEST_SENT && state_phase(request->slot->state) == SLOT_DONE) {
		reply_copy(&request->reply, &request->slot->reply);
		settle(outbox, request);
	}
}

void outbox_notice(void *context, unsigned int slot)
{
	struct outbox *outbox = context;

	if (slot / SLOTS == outbox->link->segment.self)
		look_at(outbox, &outbox->requests[slot % SLOTS]);
}

static void check_server(struct outbox *outbox, struct request *request)
{
	const struct segment *segment = &outbox->link->segment;
	/* Read first: if a successor takes the request after the test below, the swap fails. */
	uint64_t state = request->slot->state;
	enum phase phase = state_phase(state) == SLOT_QUEUED ? SLOT_FREE : SLOT_ABANDONED;

	if (state_phase(state) == SLOT_DONE || segment_alive(segment, request->server))
		return;
	if (++request->checks_without_server <= segment->header->patience_ms / CHECK_INTERVAL_MS)
		return;
	if (atomic_compare_exchange_strong(&request->slot->state, &state,
					   state_with_phase(state, phase))) {
		fail(&request->reply, ENOTCONN, "%.64s is not running",
		     segment_endpoint(segment, request->server)->name);
		settle(outbox, request);
	}
}

void outbox_check(struct outbox *outbox)
{
	uint64_t now;

	if (!outbox->sent)
		return;
	now = monotonic_ms();
	if (now - outbox->checked_ms < CHECK_INTERVAL_MS)
		return;
	outbox->checked_ms = now;
	for (unsigned int i = 0; i < SLOTS; i++) {
		struct request *request = &outbox->requests[i];

		look_at(outbox, request);
		if (request->stage == REQUEST_SENT && request->checks++ > 0)
			check_server(outbox, request);
	}
}

bool outbox_call(struct outbox *outbox, struct request *request, unsigned int port)
{
	outbox_send(outbox, request, port);
	link_wake(outbox->link);
	while (request->stage == REQUEST_SENT) {
		link_sleep(outbox->link, 1, CHECK_INTERVAL_MS);
		link_collect(outbox->link, outbox_notice, outbox);
		outbox_check(outbox);
	}
	TAILQ_REMOVE(&outbox->answered, request, entry);
	return !request->reply.error;
}

bool outbox_predecessor_busy(const struct outbox *outbox)
{
	for (unsigned int i = 0; i < SLOTS; i++) {
		uint64_t state = outbox->requests[i].slot->state;

		if (state_phase(state) == SLOT_ABANDONED &&
		    segment_alive(&outbox->link->segment, state_server(state)))
			return true;
	}
	return false;
}
