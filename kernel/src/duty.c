/* SPDX-License-Identifier: MIT */
#include "duty.h"

#include <time.h>

#include "program.h"

#define NS_PER_MS UINT64_C(1000000)

#define LOOK_MS 10
#define STEADY_LOOK_MS 100
/* Before a burst: one look, and the error between hosts' clocks. */
#define LEAD_NS (25 * NS_PER_MS)
/* After the last span, for a request that waits in a queue or on another host. */
#define LINGER_NS (75 * NS_PER_MS)
/* After a span that was missed. Requests are slow then, and get a closer look. */
#define LINGER_AFTER_MISS_NS (1000 * NS_PER_MS)

/* Sequentially consistent: a thread counts its span and then reads `attached`. */
#define load(field) __atomic_load_n(field, __ATOMIC_SEQ_CST)
#define exchange(field, value) __atomic_exchange_n(field, value, __ATOMIC_SEQ_CST)

struct needs {
	bool steady, bursts, spans;
};

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000 * NS_PER_MS + time.tv_nsec;
}

static struct needs ask(const struct duty *duty)
{
	struct needs needs = { 0 };

	for (int slot = 0; slot < MAX_PROCESSES; slot++) {
		struct kernel_counters *counters = duty->counters[slot];

		if (!counters)
			continue;
		*(load(&counters->bursts) ? &needs.bursts : &needs.steady) = true;
		needs.spans |= exchange(&counters->active, 0) || (uint32_t)load(&counters->busy);
	}
	return needs;
}

static void tell(const struct duty *duty, bool attached)
{
	for (int slot = 0; slot < MAX_PROCESSES; slot++)
		if (duty->counters[slot])
			exchange(&duty->counters[slot]->attached, attached);
}

static void stay(struct duty *duty, uint64_t until_ns)
{
	if (until_ns > duty->until_ns)
		duty->until_ns = until_ns;
}

/* An event counts only once all hooks are in place, so that its end is seen too. */
static void attach(struct duty *duty)
{
	duty->watch->bss->attached_at = UINT64_MAX;
	program_attach(duty->watch);
	duty->watch->bss->attached_at = clock_ns(CLOCK_MONOTONIC);
	duty->attached = true;
}

/* Asks once more after the warning, so that a span is either watched or marked. */
static void try_to_detach(struct duty *duty, uint64_t now)
{
	if (program_awaits_disk(duty->watch, now))
		return;
	tell(duty, false);
	if (ask(duty).spans) {
		stay(duty, now + LINGER_NS);
	} else {
		watch__detach(duty->watch);
		duty->attached = false;
	}
}

void duty_begin(struct duty *duty, struct watch *watch)
{
	*duty = (struct duty){ .watch = watch };
	attach(duty);
}

int duty_tend(struct duty *duty)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct needs needs = ask(duty);

	if (needs.steady || (needs.bursts && kernel_in_burst(clock_ns(CLOCK_REALTIME) + LEAD_NS)))
		stay(duty, now + LINGER_NS);
	if (needs.spans)
		stay(duty, now + (duty->attached ? LINGER_NS : LINGER_AFTER_MISS_NS));

	if (!duty->attached && now < duty->until_ns)
		attach(duty);
	else if (duty->attached && now >= duty->until_ns)
		try_to_detach(duty, now);
	tell(duty, duty->attached);
	return needs.bursts && !needs.steady ? LOOK_MS : STEADY_LOOK_MS;
}
