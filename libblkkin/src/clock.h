/* SPDX-License-Identifier: MIT */
/* The library's clock: the TSC where it can be trusted, else CLOCK_MONOTONIC_RAW. */
#ifndef CLOCK_H
#define CLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* One instant on three clocks, and nanoseconds per tick times 2^32. */
struct clock_anchor {
	uint64_t tick;
	uint64_t ns;
	uint64_t wall_ns;
	uint64_t scale;
};

extern bool clock_is_tsc;

uint64_t clock_ns(clockid_t id);

static inline uint64_t clock_tick(void)
{
#ifdef __x86_64__
	if (__builtin_expect(clock_is_tsc, 1))
		return __builtin_ia32_rdtsc();
#endif
	return clock_ns(CLOCK_MONOTONIC_RAW);
}

/* Chooses the clock and takes a first measure of its rate. Takes 2 ms. */
void clock_init(void);

/* Refines the rate. One thread at a time may call it. */
void clock_calibrate(const struct clock_anchor *now);

/* Its `ns` is on the clock @id. */
struct clock_anchor clock_anchor_on(clockid_t id);

static inline struct clock_anchor clock_anchor(void)
{
	return clock_anchor_on(CLOCK_MONOTONIC_RAW);
}

uint64_t clock_ticks_to_ns(uint64_t ticks);
uint64_t clock_ns_to_ticks(uint64_t ns);

#endif
