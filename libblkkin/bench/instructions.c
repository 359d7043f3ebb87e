/* SPDX-License-Identifier: MIT */
/*
 * For instructions.sh: repeats one operation while callgrind counts. The program is
 * its own backend, which discards batches.
 * Usage: instructions OPERATION traced|untraced|stopped REPEATS
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <valgrind/callgrind.h>

#include <blkkin.h>
#include <blkkin/backend.h>

/* The compiler must take @object as read and changed, as it would between real sites. */
#define ESCAPE(object) __asm__ volatile("" : : "r"(object) : "memory")

#define COUNT(statements)                                 \
	do {                                              \
		CALLGRIND_TOGGLE_COLLECT;                 \
		_Pragma("GCC unroll 1")                   \
		for (long left = repeats; left; left--) { \
			ESCAPE(&root);                    \
			statements;                       \
		}                                         \
		CALLGRIND_TOGGLE_COLLECT;                 \
	} while (0)

static bool session;

static bool enabled(void)
{
	return session;
}

static void emit(const struct blkkin_batch *batch)
{
}

const struct blkkin_backend blkkin_backend = { enabled, emit };

int main(int argc, char **argv)
{
	struct blkkin_request root, request;
	struct blkkin_context span;
	struct blkkin_volume *volume;
	const char *operation;
	long repeats;

	if (argc != 4)
		return 2;
	operation = argv[1];
	session = strcmp(argv[2], "stopped") != 0;
	repeats = atol(argv[3]);

	blkkin_init("instructions");
	volume = blkkin_volume_open("vm", "disk", "rbd/volume");
	blkkin_request_begin(&root, volume, 100, BLKKIN_OP_READ, 0, 4096);
	if (!volume || blkkin_traced(&root.span) != !strcmp(argv[2], "traced")) {
		fprintf(stderr, "instructions: the request is not %s\n", argv[2]);
		return 1;
	}

	if (!strcmp(operation, "nothing"))
		COUNT((void)0);
	else if (!strcmp(operation, "mark"))
		COUNT(blkkin_mark(&root.span, 60));
	else if (!strcmp(operation, "value"))
		COUNT(blkkin_value(&root.span, 5, 4096));
	else if (!strcmp(operation, "span"))
		COUNT(blkkin_begin(&span, &root.span, 101); ESCAPE(&span); blkkin_end(&span));
	else if (!strcmp(operation, "request"))
		COUNT(blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, 0, 4096);
		      blkkin_request_end(&request, 0));
	else
		return 2;
	return 0;
}
