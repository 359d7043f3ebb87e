/* SPDX-License-Identifier: MIT */
/* The control file, as people save it and as they mistype it. */
#include <blkkin/server.h>

#include "capture.h"

static struct blkkin_volume *web, *database;

static bool samples(struct blkkin_volume *volume)
{
	struct blkkin_request request;
	bool traced;

	blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 512);
	traced = blkkin_traced(&request.span);
	blkkin_request_end(&request, 0);
	return traced;
}

static void expect(const char *control, bool web_sampled, bool database_sampled)
{
	capture_control(control);
	CHECK(samples(web) == web_sampled);
	CHECK(samples(database) == database_sampled);
}

/* Whether a server with these settings would begin a root for a request from here. */
static bool server_counts(const char *control)
{
	struct blkkin_context sent = { .span_id = BLKKIN_DECLINED_ID };

	capture_control(control);
	blkkin_client_send(&sent);
	return blkkin_server_wants(&sent);
}

int main(void)
{
	static const char *const bad[] = {
		"sample 1/0",	    "sample 1/4294967296", "sample 10/m",	  "sample all vm",
		"sample all disk x", "simple all",	   "keep-slower-than 5", "keep-slower-than -1s",
		"root",		    "root qemu",
	};

	capture_start("");
	CHECK(!server_counts(""));
	CHECK(server_counts("root osd"));
	CHECK(!server_counts("root osd\nroot client"));

	web = blkkin_volume_open("web #7", "vda", "rbd/web");
	database = blkkin_volume_open("db", "vda", "rbd/db");
	CHECK(samples(web));
	CHECK(!server_counts("root osd"));

	expect("sample off\nsample all vm web #7\n", true, false);
	expect("sample all\nsample off volume rbd/web", false, true);
	expect("\xef\xbb\xbf# note\r\n\r\n sample\toff \r\nsample  1/1  vm  web #7 \r\n"
	       "keep-slower-than 1.5 ms\r\n",
	       true, false);
	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		expect(bad[i], true, false);
	return 0;
}
