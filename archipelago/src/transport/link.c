/* SPDX-License-Identifier: MIT */
/*
 * All atomics here are sequentially consistent. A sleeper stores its sleep number and
 * then reads its doorbell; a poster does the opposite. So one of them sees the other.
 */
#include "transport/link.h"

#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BIT(number) ((uint64_t)1 << ((number) % 64))
#define OWN_LEAVES (SLOTS / 64)

/* Takes the lowest bit out of @bits, and returns its number. */
static unsigned int take_bit(uint64_t *bits)
{
	unsigned int number = __builtin_ctzll(*bits);

	*bits &= *bits - 1;
	return number;
}

bool link_open(struct link *link, const char *segment, const char *owner,
	       const struct binding *binding, struct reply *reply)
{
	if (!segment_attach(&link->segment, segment, owner, binding, reply))
		return false;
	link->self = segment_endpoint(&link->segment, link->segment.self);
	link->fifo = segment_open_fifo(&link->segment, link->segment.self);
	if (link->fifo < 0) {
		fail(reply, errno, "cannot open a FIFO of the segment %s: %m", segment);
		segment_detach(&link->segment);
		return false;
	}
	return true;
}

void link_close(struct link *link)
{
	for (unsigned int i = 0; i < MAX_ENDPOINTS; i++)
		if (link->fifos[i])
			close(link->fifos[i] - 1);
	close(link->fifo);
	segment_detach(&link->segment);
}

void link_post(struct link *link, unsigned int endpoint, unsigned int slot)
{
	struct doorbell *doorbell = &segment_endpoint(&link->segment, endpoint)->doorbell;

	doorbell->leaves[slot / 64] |= BIT(slot);
	doorbell->middle[slot / 64 / 64] |= BIT(slot / 64);
	doorbell->top |= BIT(slot / 64 / 64);
	link->posted[endpoint / 64] |= BIT(endpoint);
}

static void ring(int fifo)
{
	/* It fails only if the FIFO is full, which wakes its reader just as well. */
	ssize_t written = write(fifo, "", 1);

	(void)written;
}

static void wake_server(struct endpoint *server)
{
	server->wakes++;
	syscall(SYS_futex, &server->wakes, FUTEX_WAKE, 1);
}

static bool open_fifo(struct link *link, unsigned int endpoint)
{
	int fifo, none = 0;

	if (link->fifos[endpoint])
		return true;
	fifo = segment_open_fifo(&link->segment, endpoint);
	if (fifo >= 0 && !atomic_compare_exchange_strong(&link->fifos[endpoint], &none, fifo + 1))
		close(fifo);
	return fifo >= 0;
}

unsigned int link_answers_missing(const struct link *link, unsigned int endpoint)
{
	const struct endpoint *owner = segment_endpoint(&link->segment, endpoint);
	unsigned int batch = owner->batch, posted = 0;

	if (batch <= 1)
		return 0;
	for (unsigned int i = 0; i < OWN_LEAVES; i++)
		posted += __builtin_popcountll(owner->doorbell.leaves[endpoint * OWN_LEAVES + i]);
	return batch - MIN(posted, batch);
}

/* Requests are in others' slots, and answers in the endpoint's own. */
static bool has_requests(const struct doorbell *doorbell, unsigned int endpoint)
{
	unsigned int leaf = endpoint * OWN_LEAVES;

	return (doorbell->top & ~BIT(leaf / 64)) ||
	       (doorbell->middle[leaf / 64] & ~((BIT(OWN_LEAVES) - 1) << leaf % 64));
}

/*
 * The waker remembers privately which sleep it ended. If it cleared a shared flag and
 * died before the write, nobody would ever wake the sleeper.
 */
static void wake(struct link *link, unsigned int endpoint)
{
	struct endpoint *sleeper = segment_endpoint(&link->segment, endpoint);
	uint32_t sleep = sleeper->sleep;
	bool server = sleeper->serves;

	if (link_answers_missing(link, endpoint) && !has_requests(&sleeper->doorbell, endpoint))
		return;
	if (sleep % 2 == 0 || !(server || open_fifo(link, endpoint)) ||
	    atomic_exchange(&link->woken[endpoint], sleep) == sleep)
		return;
	if (server)
		wake_server(sleeper);
	else
		ring(link->fifos[endpoint] - 1);
}

void link_wake(struct link *link)
{
	for (unsigned int word = 0; word * 64 < link->segment.endpoints; word++)
		if (link->posted[word])
			for (uint64_t bits = atomic_exchange(&link->posted[word], 0); bits;)
				wake(link, word * 64 + take_bit(&bits));
}

void link_collect(struct link *link, void (*visit)(void *context, unsigned int slot), void *context)
{
	struct doorbell *doorbell = &link->self->doorbell;

	for (uint64_t top = atomic_exchange(&doorbell->top, 0); top;) {
		unsigned int branch = take_bit(&top);

		for (uint64_t middle = atomic_exchange(&doorbell->middle[branch], 0); middle;) {
			unsigned int leaf = branch * 64 + take_bit(&middle);

			for (uint64_t bits = atomic_exchange(&doorbell->leaves[leaf], 0); bits;) {
				unsigned int slot = leaf * 64 + take_bit(&bits);

				if (slot / SLOTS < link->segment.endpoints)
					visit(context, slot);
			}
		}
	}
}

void link_arm(struct link *link)
{
	link->self->batch = 1;
	link->self->sleep = (link->self->sleep + 1) | 1;
}

void link_await_batch(struct link *link, unsigned int answers)
{
	if (answers > link->self->batch)
		link->self->batch = answers;
}

static void stay_awake(struct link *link)
{
	link->self->sleep = (link->self->sleep + 1) & ~1u;
}

static void empty_fifo(struct link *link)
{
	char bytes[256];

	while (read(link->fifo, bytes, sizeof(bytes)) == sizeof(bytes))
		;
}

void link_disarm(struct link *link)
{
	stay_awake(link);
	empty_fifo(link);
}

/* Any wake since the last sleep ends this one at once. */
static void sleep_on_futex(struct link *link, int timeout_ms)
{
	struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000 };

	syscall(SYS_futex, &link->self->wakes, FUTEX_WAIT, link->wakes_seen,
		timeout_ms < 0 ? NULL : &timeout);
	link->wakes_seen = link->self->wakes;
}

void link_sleep(struct link *link, unsigned int answers, int timeout_ms)
{
	struct pollfd fifo = { .fd = link->fifo, .events = POLLIN };

	link_arm(link);
	link_await_batch(link, answers);
	if (!link_pending(link)) {
		if (link->self->serves)
			sleep_on_futex(link, timeout_ms);
		else if (poll(&fifo, 1, timeout_ms) > 0)
			empty_fifo(link);
	}
	stay_awake(link);
}

void link_interrupt(struct link *link)
{
	wake_server(link->self);
}
