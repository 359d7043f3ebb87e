// SPDX-License-Identifier: MIT
// An application's stages nest, and its requests keep their caller's id and decision.
#include <string>

#include <blkkin/app.hpp>
#include <blkkin/http.h>

#include "capture.h"

using namespace blkkin::app;

static void stages_nest(blkkin_volume *service)
{
	{
		Request request(service, "put", BLKKIN_OP_WRITE);
		{
			Stage outer("outer");
			Stage inner("inner", BLKKIN_APP_WAIT);
			log("line");
		}
		tag("k=ignored", std::string(600, 'v').c_str());
		request.fail(5);
	}
	CHECK(!blkkin_traced(&blkkin_current));
	capture_expect("900 op2 0+0 x1 ||shop key950=put(3) key951=k=vvvvvv(512) key1=5\n"
		       "  903 key950=outer(5)\n"
		       "    904 key950=inner(5) key952=line(4)\n");
	capture_reset();
}

static std::string passed_on(blkkin_volume *service, blkkin_caller caller)
{
	Request request(service, nullptr, BLKKIN_OP_READ, caller);
	blkkin_headers_out out;

	blkkin_headers_write(&out, &caller, &blkkin_current);
	return out.traceparent;
}

static void callers_decide(blkkin_volume *service)
{
	const std::string id = "00-00000000000000070000000000000008-";

	CHECK(passed_on(service, { 7, 8, 9, BLKKIN_NOT_SAMPLED }) == id + "0000000000000009-00");
	capture_control("sample 1/1000000000\n");
	CHECK(passed_on(service, { 7, 8, 9, BLKKIN_UNDECIDED }) == id + "0000000000000009-00");
	CHECK(passed_on(service, {}).substr(52) == "-00");

	std::string header = passed_on(service, { 7, 8, 9, BLKKIN_SAMPLED });
	capture_expect("901 op1 0+0 x1 ||shop key953=00000000(32) key954=00000000(16)\n");
	const span root = capture_read()->spans[0];
	CHECK(root.trace_id == 8 && header.substr(0, 36) == id && header.substr(52) == "-01");
	CHECK(std::stoull(header.substr(36, 16), nullptr, 16) == root.id);

	capture_control("sample off\n");
	CHECK(passed_on(service, { 7, 8, 9, BLKKIN_SAMPLED }) == id + "0000000000000009-01");
	CHECK(passed_on(service, {}).empty());
}

int main()
{
	capture_start("sample all\n");
	blkkin_volume *service = blkkin_service_open("shop");
	stages_nest(service);
	callers_decide(service);
}
