/* SPDX-License-Identifier: MIT */
/* Trace headers are read as their specifications say, and malformed ones not at all. */
#include <string.h>

#include <blkkin/http.h>

#include "capture.h"

#define HIGH "0123456789abcdef"
#define LOW "fedcba9876543210"
#define SPAN "00000000000000a1"
#define ZERO "0000000000000000"

/* Compares the headers with which an untraced service passes @in on. */
static void expect(struct blkkin_headers_in in, enum blkkin_header_form form, const char *expected)
{
	struct blkkin_headers_out out;
	struct blkkin_caller caller;
	char text[sizeof(out)];

	CHECK(blkkin_headers_read(&caller, &in) == form);
	blkkin_headers_write(&out, &caller, &(struct blkkin_context){ 0 });
	snprintf(text, sizeof(text), "%s|%s|%s|%s", out.traceparent, out.x_b3_traceid,
		 out.x_b3_spanid, out.x_b3_sampled);
	if (strcmp(text, expected))
		fprintf(stderr, "expected: %s\ngot:      %s\n", expected, text);
	CHECK(!strcmp(text, expected));
}

#define IN(...) ((struct blkkin_headers_in){ __VA_ARGS__ })
#define WIDE(flag) "00-" HIGH LOW "-" SPAN "-0" flag "|" HIGH LOW "|" SPAN "|" flag
#define NARROW(flag) "00-" ZERO LOW "-" SPAN "-0" flag "|" LOW "|" SPAN "|" flag

static void well_formed(void)
{
	expect(IN(.traceparent = " 00-" HIGH LOW "-" SPAN "-03\t"), BLKKIN_TRACEPARENT, WIDE("1"));
	expect(IN(.traceparent = "00-" HIGH LOW "-" SPAN "-02"), BLKKIN_TRACEPARENT, WIDE("0"));
	expect(IN(.traceparent = "07-" ZERO LOW "-" SPAN "-01-more", .b3 = "0"), BLKKIN_TRACEPARENT,
	       NARROW("1"));
	expect(IN(.traceparent = "bad", .b3 = HIGH LOW "-" SPAN "-d-" LOW), BLKKIN_B3, WIDE("1"));
	expect(IN(.b3 = LOW "-" SPAN "-0"), BLKKIN_B3, NARROW("0"));
	expect(IN(.b3 = LOW "-" SPAN), BLKKIN_B3, "|" LOW "|" SPAN "|");
	expect(IN(.b3 = "0"), BLKKIN_B3, "|||0");
	expect(IN(.x_b3_traceid = HIGH LOW, .x_b3_spanid = SPAN, .x_b3_sampled = "true"), BLKKIN_X_B3,
	       WIDE("1"));
	expect(IN(.x_b3_traceid = LOW, .x_b3_spanid = SPAN, .x_b3_flags = "1"), BLKKIN_X_B3,
	       NARROW("1"));
	expect(IN(.x_b3_sampled = "0"), BLKKIN_X_B3, "|||0");
}

static void malformed(void)
{
	static const struct blkkin_headers_in cases[] = {
		{ 0 },
		{ .traceparent = "", .b3 = "", .x_b3_traceid = "", .x_b3_flags = "10" },
		{ .traceparent = "ff-" HIGH LOW "-" SPAN "-01" },
		{ .traceparent = "00-" HIGH LOW "-" SPAN "-01-more" },
		{ .traceparent = "01-" HIGH LOW "-" SPAN "-01more" },
		{ .traceparent = "00-" HIGH LOW "-" SPAN "-1" },
		{ .traceparent = "00-" ZERO ZERO "-" SPAN "-01" },
		{ .traceparent = "00-" HIGH LOW "-" ZERO "-01" },
		{ .traceparent = "00-" LOW "-" SPAN "-01" },
		{ .traceparent = "00-0123456789ABCDEF" LOW "-" SPAN "-01" },
		{ .b3 = LOW },
		{ .b3 = ZERO "1" },
		{ .b3 = LOW "-" SPAN "-" },
		{ .b3 = LOW "-" SPAN "-1-" },
		{ .b3 = LOW "0-" SPAN },
		{ .b3 = "10" },
		{ .x_b3_traceid = LOW, .x_b3_sampled = "1" },
		{ .x_b3_spanid = SPAN },
		{ .x_b3_traceid = LOW, .x_b3_spanid = SPAN "0" },
		{ .x_b3_traceid = LOW, .x_b3_spanid = SPAN, .x_b3_sampled = "yes" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		expect(cases[i], BLKKIN_NO_HEADER, "|||");
}

int main(void)
{
	well_formed();
	malformed();
	return 0;
}
