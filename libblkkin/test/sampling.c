/* SPDX-License-Identifier: MIT */
/* Weights add up to the requests made, and unsampled requests emit nothing. */
#include "capture.h"

static void make_requests(struct blkkin_volume *volume, int count)
{
	for (int i = 0; i < count; i++) {
		struct blkkin_request request;
		struct blkkin_context child;

		blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, i, 512);
		blkkin_begin(&child, &request.span, 101);
		blkkin_end(&child);
		blkkin_request_end(&request, 0);
	}
}

static uint64_t total_weight(const struct capture *capture)
{
	uint64_t total = 0;

	for (size_t i = 0; i < capture->span_count; i++)
		total += capture->spans[i].weight;
	return total;
}

int main(void)
{
	struct blkkin_volume *volume;
	const struct capture *capture;

	capture_start("sample 1/16\n");
	volume = blkkin_volume_open("vm", "disk", "volume");
	make_requests(volume, 1600);
	capture_control("sample off\n");
	make_requests(volume, 100);
	capture = capture_read();
	CHECK(capture->span_count == 200 && total_weight(capture) == 1600);
	CHECK(capture->counted_requests == 1600 && capture->counted_bytes == 1600 * 512);

	/* A burst. The standard deviation of the total is under 3%. */
	capture_reset();
	capture_control("sample 1000/s\n");
	make_requests(volume, 100000);
	capture = capture_read();
	CHECK(capture->span_count < 2 * 25000);
	CHECK(total_weight(capture) > 80000 && total_weight(capture) < 120000);

	/* Too dense for bursts, it stays as it is. */
	capture_reset();
	capture_control("sample 1/4\nbursts on\n");
	make_requests(volume, 400);
	CHECK(total_weight(capture_read()) == 400);

	capture_reset();
	capture_control("sample 1/1000\nkeep-slower-than 100s\n");
	make_requests(volume, 2000);
	capture = capture_read();
	CHECK(capture->span_count == 4000 && total_weight(capture) >= 1000);
	blkkin_volume_close(volume);
	return 0;
}
