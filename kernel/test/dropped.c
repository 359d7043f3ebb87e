/* SPDX-License-Identifier: MIT */
/* Every event that finds no room is counted, and leaves a gap that spoils its trace. */
#include <unistd.h>

#include "service.h"

#define CALLS 2000

int main(void)
{
	const struct capture *capture;
	const struct span *call = NULL;
	struct blkkin_request request;
	uint64_t recorded = 0;

	service_start("--ring-kib=4");
	begin_request(&request);
	for (int i = 0; i < CALLS; i++)
		getppid();
	blkkin_request_end(&request, 0);

	capture = capture_read();
	while ((call = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, call)))
		recorded++;
	CHECK(recorded > 0 && recorded < CALLS);
	/* Each time that the thread lost the CPU is one more event. */
	CHECK(recorded + capture->dropped >= CALLS && recorded + capture->dropped < CALLS + 50);
	CHECK(capture->missing_batches > 0);
	return 0;
}
