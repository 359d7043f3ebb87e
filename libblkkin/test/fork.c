/* SPDX-License-Identifier: MIT */
/* Processes forked in the same instant draw different ids; prefork.sh tests children that trace. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capture.h"

static void await_success(void)
{
	int status;

	CHECK(wait(&status) > 0 && status == 0);
}

static void trace_and_fork(struct blkkin_context *root)
{
	srand(1);
	capture_start("sample all\n");
	blkkin_begin_background(root, 200);
	if (fork() == 0) {
		struct blkkin_context child;

		CHECK(!blkkin_recording());
		blkkin_begin(&child, root, 201);
		CHECK(child.span_id != root->span_id + 1);
		_exit(0);
	}
	await_success();
	capture_expect("200 open\n");
	exit(0);
}

int main(void)
{
	struct blkkin_context *roots = mmap(NULL, 2 * sizeof(*roots), PROT_READ | PROT_WRITE,
					    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	for (int i = 0; i < 2; i++)
		if (fork() == 0)
			trace_and_fork(&roots[i]);
	await_success();
	await_success();
	CHECK(roots[0].trace_id != roots[1].trace_id && roots[0].span_id != roots[1].span_id);
	return 0;
}
