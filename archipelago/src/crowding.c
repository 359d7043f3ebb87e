/* SPDX-License-Identifier: MIT */
#include "crowding.h"

#include <stdio.h>
#include <unistd.h>

#define LOOK_INTERVAL_MS 20
#define CROWDED_LOOKS 3

/* Unlike /proc/stat, this file takes microseconds to read on a host of any size. */
static long runnable_threads(void)
{
	FILE *file = fopen("/proc/loadavg", "re");
	long count;

	if (!file)
		return 0;
	if (fscanf(file, "%*s %*s %*s %ld", &count) != 1)
		count = 0;
	fclose(file);
	return count;
}

bool host_is_crowded(struct crowding *crowding, uint64_t now_ms)
{
	if (now_ms >= crowding->next_look_ms) {
		if (!crowding->cpus)
			crowding->cpus = sysconf(_SC_NPROCESSORS_ONLN);
		if (now_ms - crowding->next_look_ms > 8 * LOOK_INTERVAL_MS)
			crowding->looks = 0;
		crowding->looks = crowding->looks << 1 | (runnable_threads() > crowding->cpus);
		crowding->next_look_ms = now_ms + LOOK_INTERVAL_MS;
	}
	return __builtin_popcount(crowding->looks) >= CROWDED_LOOKS;
}
