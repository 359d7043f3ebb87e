/* SPDX-License-Identifier: MIT */
/* For lttng.sh: makes requests until its input ends, and prints each change of state. */
#include <poll.h>
#include <stdio.h>

#include <blkkin.h>

int main(void)
{
	struct pollfd input = { .fd = 0, .events = POLLIN };
	struct blkkin_volume *volume;
	bool recording = false;

	blkkin_init("steady");
	volume = blkkin_volume_open("vm", "disk", "volume");
	while (poll(&input, 1, 1) == 0) {
		struct blkkin_request request;

		blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 512);
		if (recording != blkkin_recording()) {
			recording = !recording;
			puts(recording ? "recording" : "idle");
			fflush(stdout);
		}
		blkkin_request_end(&request, 0);
	}
	return 0;
}
