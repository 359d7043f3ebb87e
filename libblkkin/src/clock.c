/* SPDX-License-Identifier: MIT */
#include "clock.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <blkkin/span.h>

#include "util.h"

#define UNIT_SCALE (UINT64_C(1) << 32)

/* Reading the clocks takes about 100 ns. A far longer reading was interrupted. */
#define ANCHOR_MAX_TICKS 2000
#define ANCHOR_TRIES 8

/* The rate is measured over 10 to 20 s, so that a suspended host soon recovers. */
#define BASELINE_NS (10 * NS_PER_S)

bool clock_is_tsc;

static _Atomic uint64_t scale = UNIT_SCALE;
static struct clock_anchor baseline, next_baseline;

uint64_t clock_ns(clockid_t id)
{
	struct timespec now;

	clock_gettime(id, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* The CPU vouches for a constant rate; the kernel withdraws a TSC whose cores disagree. */
static bool tsc_is_usable(void)
{
#ifdef __x86_64__
	unsigned int eax, ebx, ecx, edx;
	char sources[256] = " ";

	if (!__get_cpuid(0x80000007, &eax, &ebx, &ecx, &edx) || !(edx & (1u << 8)))
		return false;
	read_text("/sys/devices/system/clocksource/clocksource0/available_clocksource", sources + 1,
		  sizeof(sources) - 1);
	return strstr(sources, " tsc ") != NULL;
#else
	return false;
#endif
}

struct clock_anchor clock_anchor_on(clockid_t id)
{
	struct clock_anchor anchor = { .scale = load_relaxed(&scale) };

	for (int try = 0; try < ANCHOR_TRIES; try++) {
		uint64_t before = clock_tick();

		anchor.ns = clock_ns(id);
		anchor.tick = before + (clock_tick() - before) / 2;
		if (!clock_is_tsc && id == CLOCK_MONOTONIC_RAW)
			anchor.tick = anchor.ns;
		anchor.wall_ns = clock_ns(CLOCK_REALTIME);
		if (clock_tick() - before < ANCHOR_MAX_TICKS)
			break;
	}
	return anchor;
}

void clock_calibrate(const struct clock_anchor *now)
{
	if (now->ns - next_baseline.ns > BASELINE_NS) {
		baseline = next_baseline;
		next_baseline = *now;
	}
	if (clock_is_tsc && now->tick > baseline.tick)
		store_relaxed(&scale, ((unsigned __int128)(now->ns - baseline.ns) << 32) /
					      (now->tick - baseline.tick));
}

void clock_init(void)
{
	struct timespec pause = { .tv_nsec = 2 * NS_PER_MS };
	struct clock_anchor now;

	clock_is_tsc = tsc_is_usable();
	baseline = next_baseline = clock_anchor();
	while (nanosleep(&pause, &pause) < 0 && errno == EINTR)
		continue;
	now = clock_anchor();
	clock_calibrate(&now);
}

uint64_t clock_ticks_to_ns(uint64_t ticks)
{
	return (unsigned __int128)ticks * load_relaxed(&scale) >> 32;
}

uint64_t clock_ns_to_ticks(uint64_t ns)
{
	return ((unsigned __int128)ns << 32) / load_relaxed(&scale);
}

blkkin_time blkkin_clock(void)
{
	return clock_tick();
}

blkkin_time blkkin_clock_before(blkkin_time time, uint64_t ns)
{
	uint64_t ticks = clock_ns_to_ticks(ns);

	return ticks < time ? time - ticks : time;
}
