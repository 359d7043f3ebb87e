/* SPDX-License-Identifier: MIT */
/* Each recording is a stream of its own, with nothing left over from the last. */
#include "capture.h"

int main(void)
{
	struct blkkin_context root, child;
	struct blkkin_volume *volume;
	struct blkkin_request request;
	const struct capture *capture;

	capture_start("sample all\n");
	volume = blkkin_volume_open(NULL, NULL, NULL);
	blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 512);
	blkkin_request_end(&request, 0);
	blkkin_begin_background(&root, 200);
	capture_reset();

	capture_control("sample off\n");
	capture_session(false);
	capture_control("sample all\n");
	blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 512);
	CHECK(!blkkin_recording() && !blkkin_traced(&request.span));
	blkkin_begin(&child, &root, 201);

	capture_session(true);
	blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 512);
	blkkin_request_end(&request, 0);
	capture_control("sample off\n");
	capture = capture_read();
	CHECK(capture->stream_count == 2 && capture->missing_batches == 0 && capture->has_names);
	CHECK(capture->span_count == 1 && capture->counted_requests == 1);
	return 0;
}
