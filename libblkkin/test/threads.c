/* SPDX-License-Identifier: MIT */
/* Threads that come and go lose no record and share no id. */
#include <pthread.h>

#include "capture.h"

enum { WAVES = 10, THREADS = 4, REQUESTS = 2000 };

static struct blkkin_volume *volume;
static struct blkkin_context shared_parent;

static void *work(void *unused)
{
	for (int i = 0; i < REQUESTS; i++) {
		struct blkkin_request request;
		struct blkkin_context child;

		blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 512);
		blkkin_begin(&child, &shared_parent, 101);
		blkkin_request_end(&request, 0);
		blkkin_end(&child);
	}
	return unused;
}

int main(void)
{
	const struct capture *capture;
	size_t children = 0;

	capture_start("sample all\n");
	volume = blkkin_volume_open(NULL, NULL, NULL);
	blkkin_begin_background(&shared_parent, 200);
	for (int wave = 0; wave < WAVES; wave++) {
		pthread_t threads[THREADS];

		for (int i = 0; i < THREADS; i++)
			CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
		sleep_ms(30);
	}
	blkkin_end(&shared_parent);

	capture = capture_read();
	CHECK(capture->missing_batches == 0 && capture->dropped == 0);
	CHECK(capture->span_count == 2 * WAVES * THREADS * REQUESTS + 1);
	for (size_t i = 0; i < capture->span_count; i++) {
		CHECK(capture->spans[i].end_ns);
		children += capture->spans[i].parent_id == shared_parent.span_id;
	}
	CHECK(children == WAVES * THREADS * REQUESTS);
	return 0;
}
