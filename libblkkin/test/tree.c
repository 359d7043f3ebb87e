/* SPDX-License-Identifier: MIT */
/* Every kind of record decodes to what was recorded. */
#include <string.h>

#include "capture.h"

int main(void)
{
	struct blkkin_context child, grandchild, other;
	struct blkkin_request request;
	struct blkkin_volume *volume;
	char long_text[2000];

	capture_start("sample all\n");
	volume = blkkin_volume_open("web 7", NULL, "rbd/disk");
	memset(long_text, 'x', sizeof(long_text));

	blkkin_request_begin(&request, volume, 100, BLKKIN_OP_WRITE, 1ull << 40, 4096);
	blkkin_begin(&child, &request.span, 101);
	blkkin_begin_background(&other, 200);
	blkkin_value(&child, 1, 7);
	blkkin_value(&child, 2, -1);
	blkkin_value(&child, 3, 1ll << 32);
	blkkin_text(&child, 4, "abc", 3);
	blkkin_text(&child, 5, long_text, sizeof(long_text));
	blkkin_text(&child, 6, NULL, 0);
	blkkin_next(&child, 102);
	blkkin_mark(&child, 50);
	blkkin_link(&child, &other);
	blkkin_begin(&grandchild, &child, 103);
	blkkin_end(&grandchild);
	blkkin_end(&grandchild);
	blkkin_end(&child);
	blkkin_request_end(&request, 0);
	blkkin_request_end(&request, 0);

	capture_expect("100 op2 1099511627776+4096 x1 web 7||rbd/disk\n"
		       "  101 key1=7 key2=-1 key3=4294967296 key4=abc(3) key5=xxxxxxxx(512) key6=(0)\n"
		       "  102 mark50 link=200\n"
		       "    103\n"
		       "200 open\n");
	CHECK(capture_read()->has_names);
	blkkin_volume_close(volume);
	return 0;
}
