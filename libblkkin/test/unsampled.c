/* SPDX-License-Identifier: MIT */
/* An unsampled request is reported if it fails, is slow or is stuck. */
#include <errno.h>

#include "capture.h"

#define HARDLY_EVER "sample 1/4000000000\n"

int main(void)
{
	struct blkkin_volume *volume;
	struct blkkin_request request;

	capture_start(HARDLY_EVER);
	volume = blkkin_volume_open("", "", "a");
	blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 1);
	blkkin_request_end(&request, EIO);
	blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 1, 1);
	sleep_ms(150);
	blkkin_request_end(&request, 0);
	capture_expect("100 op1 0+1 x0 ||a mark54 key1=5\n"
		       "100 op1 1+1 x0 ||a mark54 mark52\n");

	/* The slow request has earned its volume a closer look, but a limited one. */
	capture_reset();
	for (int i = 0; i < 1000; i++) {
		blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 1);
		CHECK(blkkin_traced(&request.span) == (i < 250));
		blkkin_request_end(&request, 0);
	}
	blkkin_volume_close(volume);

	capture_reset();
	volume = blkkin_volume_open("", "", "b");
	blkkin_request_begin(&request, volume, 100, BLKKIN_OP_WRITE, 2, 1);
	blkkin_volume_close(volume);
	while (capture_read()->span_count == 0)
		continue;
	capture_expect("100 op2 2+1 x0 ||b mark54 mark53 open\n");
	blkkin_request_end(&request, ETIMEDOUT);
	capture_control(HARDLY_EVER);
	capture_expect("100 op2 2+1 x0 ||b mark54 mark53 mark52 key1=110\n");
	return 0;
}
