/* SPDX-License-Identifier: MIT */
#include "transport/protocol.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

bool fail(struct reply *reply, int error, const char *format, ...)
{
	char text[sizeof(reply->text)]; /* an argument may be the reply's old text */
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	strcpy(reply->text, text);
	reply->error = error;
	return false;
}

static void text_copy(char *to, const char *from, size_t size)
{
	size_t length = strnlen(from, size - 1);

	memcpy(to, from, length);
	to[length] = '\0';
}

void reply_copy(struct reply *to, const struct reply *from)
{
	to->error = from->error;
	to->flags = from->flags;
	to->port = from->port;
	to->value = from->value;
	text_copy(to->text, from->text, sizeof(to->text));
}

void name_copy(char to[static NAME_SIZE], const char *from)
{
	text_copy(to, from, NAME_SIZE);
}

bool op_repeatable(enum op op)
{
	return op != OP_CREATE && op != OP_SNAPSHOT && op != OP_RENAME && op != OP_REMOVE;
}

uint64_t monotonic_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000) + time.tv_nsec / 1000000;
}
