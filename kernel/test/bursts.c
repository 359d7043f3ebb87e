/* SPDX-License-Identifier: MIT */
/* With sampling in bursts, the program is attached only while it is needed. */
#include <unistd.h>

#include "service.h"

#define REQUESTS 5000

#define is_unwatched(span) has_mark(span, BLKKIN_KERNEL_UNWATCHED)

static void await_attached(bool attached)
{
	for (int tries = 0; service_is_attached() != attached; tries++) {
		CHECK(tries < 2000);
		sleep_ms(5);
	}
}

/* A busy machine can make the service late. Then the span says so. */
static void sampled_requests_get_their_calls(void)
{
	size_t sampled = 0, watched = 0, detached = 0;
	const struct capture *capture;

	capture_control("sample 1/16\nbursts on\n");
	for (int i = 0; i < REQUESTS; i++) {
		struct blkkin_request request;

		begin_request(&request);
		getpid();
		blkkin_request_end(&request, 0);
		detached += !service_is_attached();
		sleep_ms(1);
	}

	capture = capture_read();
	for (const struct span *span = capture->spans; span < capture->spans + capture->span_count; span++) {
		if (span->stage != BLKKIN_APP_REQUEST)
			continue;
		sampled++;
		CHECK(span->weight == 16);
		if (!is_unwatched(span)) {
			watched++;
			EXPECT_CALLS(capture, span->id, "getpid");
		}
	}
	CHECK(sampled > REQUESTS / 32 && sampled < REQUESTS / 8);
	CHECK(watched > sampled / 2);
	CHECK(detached > 0);
}

static const struct span *root_of(const struct capture *capture)
{
	return child(capture, 0, BLKKIN_APP_REQUEST, NULL);
}

/*
 * It takes longer than the service lingers after a miss. The sleep may begin while only some
 * hooks are in place, and so go unreported: the call after it shows that the program stayed.
 */
static void span_between_bursts_is_marked_and_then_watched_to_its_end(void)
{
	const struct span *call = NULL, *last = NULL;
	const struct capture *capture;
	struct blkkin_request request;

	capture_control("sample all\nbursts on\nkeep-slower-than 100s\n");
	for (bool missed = false; !missed;) {
		capture_reset();
		await_attached(false);
		begin_request(&request);
		await_attached(true);
		sleep_ms(1500);
		getuid();
		blkkin_request_end(&request, 0);
		missed = is_unwatched(root_of(capture = capture_read()));
	}
	while ((call = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, call)))
		last = call;
	CHECK(last && has_text(last, BLKKIN_KERNEL_CALL, "getuid"));
	expect_nesting(capture);
}

static void without_bursts_it_stays(void)
{
	await_attached(false);
	capture_control("sample 1/16\n");
	await_attached(true);
	for (int i = 0; i < 100; i++) {
		sleep_ms(5);
		CHECK(service_is_attached());
	}
}

int main(void)
{
	service_start(NULL);
	sampled_requests_get_their_calls();
	span_between_bursts_is_marked_and_then_watched_to_its_end();
	without_bursts_it_stays();
	return 0;
}
