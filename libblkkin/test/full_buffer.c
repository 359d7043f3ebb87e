/* SPDX-License-Identifier: MIT */
/* With the flusher stalled, a thread drops records rather than wait, and that shows. */
#include <errno.h>

#include "capture.h"

enum { SPANS = 200000 };

int main(void)
{
	struct blkkin_context root, child;
	const struct capture *capture;

	capture_start("");
	capture_hold_flusher(true);
	blkkin_begin_background(&root, 200);
	capture_await_held_flusher();
	errno = EBUSY;
	for (int i = 0; i < SPANS; i++)
		blkkin_begin(&child, &root, 201);
	CHECK(errno == EBUSY);
	capture_hold_flusher(false);

	capture = capture_read();
	CHECK(capture->dropped > 0 && capture->missing_batches > 0);
	CHECK(capture->span_count + capture->dropped == SPANS + 1);

	capture_reset();
	blkkin_begin_background(&root, 202);
	capture_expect("202 open\n");
	return 0;
}
