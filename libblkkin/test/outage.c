/* SPDX-License-Identifier: MIT */
/* A session that goes while sampling is on leaves a gap of exactly the batches that it lost. */
#include "capture.h"

static void read_from(struct blkkin_volume *volume)
{
	struct blkkin_request request;

	blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 512);
	blkkin_request_end(&request, 0);
}

int main(void)
{
	struct blkkin_volume *volume;
	const struct capture *capture;

	capture_start("sample off\nsample all vm web\n");
	volume = blkkin_volume_open("web", NULL, NULL);
	capture_session(false);
	read_from(volume);
	capture_session(false);
	capture_session(true);
	read_from(volume);
	capture_control("sample off\n");
	capture = capture_read();
	CHECK(capture->stream_count == 1 && capture->span_count == 1);
	CHECK(capture->missing_batches > 1 && capture->missing_batches == capture_discarded());
	CHECK(capture->counted_requests == 2);
	return 0;
}
