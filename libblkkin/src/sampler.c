/* SPDX-License-Identifier: MIT */
#include "sampler.h"

#include "clock.h"
#include "kernel_protocol.h"

/* A closer look lasts so many requests or seconds, whichever ends first. */
#define DENSE_REQUESTS 250
#define DENSE_SECONDS 5

/* Four looks in a row; after that, 25 requests a second on average. */
#define DENSE_BUDGET 1000
#define DENSE_REFILL 25

uint32_t sampler_weigh(struct sampler *sampler, struct sampling sampling, uint64_t number)
{
	uint64_t n = sampling.n, first, rate, weight;

	if ((sampling.mode == SAMPLE_ONE_IN && n == 1) ||
	    number < load_relaxed(&sampler->dense_before))
		return 1;

	/* One at random from each run of n: the count is exact, and no pattern aliases. */
	if (sampling.mode == SAMPLE_ONE_IN)
		return number % n == scramble(sampler->seed + number / n) % n ? n : 0;

	/* The chance is as many times higher as the burst is short. Few requests read the clock. */
	if (sampling.mode == SAMPLE_IN_BURSTS) {
		bool drawn = scramble(sampler->seed + number) % n < KERNEL_BURST_PARTS;

		return drawn && kernel_in_burst(clock_ns(CLOCK_REALTIME)) ? n : 0;
	}

	/* Counting this second too thins a sudden burst out as it grows. */
	first = load_relaxed(&sampler->first_of_second);
	rate = load_relaxed(&sampler->count_of_last_second);
	if (number >= first + rate)
		rate = number - first + 1;
	weight = rate > n ? (rate + n - 1) / n : 1;
	return scramble(sampler->seed + number) % weight == 0 ? weight : 0;
}

void sampler_next_second(struct sampler *sampler, uint64_t begun)
{
	store_relaxed(&sampler->count_of_last_second,
		      begun - load_relaxed(&sampler->first_of_second));
	store_relaxed(&sampler->first_of_second, begun);

	sampler->dense_spent -= sampler->dense_spent < DENSE_REFILL ? sampler->dense_spent :
								      DENSE_REFILL;
	if (sampler->dense_seconds_left && --sampler->dense_seconds_left == 0)
		store_relaxed(&sampler->dense_before, 0);
}

void sampler_look_closer(struct sampler *sampler, uint64_t begun)
{
	if (begun < load_relaxed(&sampler->dense_before) ||
	    sampler->dense_spent + DENSE_REQUESTS > DENSE_BUDGET)
		return;
	sampler->dense_spent += DENSE_REQUESTS;
	sampler->dense_seconds_left = DENSE_SECONDS;
	store_relaxed(&sampler->dense_before, begun + DENSE_REQUESTS);
}
