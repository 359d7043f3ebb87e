/* SPDX-License-Identifier: MIT */
/* Without a control file there is no thread, no open file and no backend. */
#include <dirent.h>
#include <link.h>
#include <string.h>

#include "capture.h"

static int entries(const char *path)
{
	DIR *folder = opendir(path);
	int count = 0;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static int is_lttng(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	return strstr(object->dlpi_name, "lttng") != NULL;
}

int main(void)
{
	int threads = entries("/proc/self/task"), files = entries("/proc/self/fd");
	struct blkkin_request request;

	setenv("BLKKIN_CONTROL", "/nonexistent", 1);
	blkkin_init(NULL);
	CHECK(blkkin_volume_open("vm", "disk", "volume") == NULL);
	blkkin_request_begin(&request, NULL, 100, BLKKIN_OP_READ, 0, 512);
	CHECK(!blkkin_traced(&request.span));
	blkkin_request_end(&request, 0);
	blkkin_begin_background(&request.span, 200);
	CHECK(!blkkin_traced(&request.span));

	CHECK(entries("/proc/self/task") == threads);
	CHECK(entries("/proc/self/fd") == files);
	CHECK(!dl_iterate_phdr(is_lttng, NULL));
	return 0;
}
