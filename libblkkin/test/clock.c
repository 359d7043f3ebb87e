/* SPDX-License-Identifier: MIT */
/* Times decode to CLOCK_MONOTONIC_RAW, also those too far apart for one record. */
#include <time.h>

#include "capture.h"

#define SECOND INT64_C(1000000000)

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_RAW, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

int main(void)
{
	struct blkkin_context root, early;
	const struct capture *capture;
	int64_t before, after;
	blkkin_time time;

	capture_start("");
	sleep_ms(300);
	before = now_ns();
	blkkin_begin_background(&root, 1);
	time = blkkin_clock();
	after = now_ns();
	blkkin_begin_at(&early, &root, 2, blkkin_clock_before(time, 5 * SECOND));
	blkkin_end_at(&early, time);

	capture = capture_read();
	CHECK(capture->span_count == 2);
	CHECK(capture->spans[1].begin_ns > before - 5000 && capture->spans[1].begin_ns < after + 5000);
	CHECK(llabs(capture->spans[0].end_ns - capture->spans[0].begin_ns - 5 * SECOND) < 100000);
	return 0;
}
