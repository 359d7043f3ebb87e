/* SPDX-License-Identifier: MIT */
/*
 * Which of a volume's requests are traced. A request's chance depends only on
 * what came before it, and its weight is the inverse, so weighted sums are unbiased.
 */
#ifndef SAMPLER_H
#define SAMPLER_H

#include "control.h"
#include "util.h"

struct sampler {
	_Atomic struct sampling sampling;
	uint64_t seed;
	/* Requests are numbered as they begin. */
	_Atomic uint64_t first_of_second;
	_Atomic uint64_t count_of_last_second;
	_Atomic uint64_t dense_before;

	/* The flusher's alone. */
	uint64_t dense_spent;
	unsigned int dense_seconds_left;
};

/* How many requests the one with this @number stands for; 0 if it is not sampled. */
uint32_t sampler_weigh(struct sampler *sampler, struct sampling sampling, uint64_t number);

/* Call each second. @begun is the number of the next request. */
void sampler_next_second(struct sampler *sampler, uint64_t begun);

/* Samples the next requests in full, as far as the budget allows. */
void sampler_look_closer(struct sampler *sampler, uint64_t begun);

#endif
