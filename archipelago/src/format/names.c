/* SPDX-License-Identifier: MIT */
#include "format/names.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

size_t hex_digits(const char *text)
{
	return strspn(text, "0123456789abcdef");
}

bool object_name_valid(const char *name, size_t length)
{
	if (length == 0 || length > MAX_OBJECT_NAME || name[0] == '.')
		return false;
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)name[i] < ' ' || name[i] == '\x7f' || name[i] == '/')
			return false;
	return true;
}

static const char *volume_name_fault(const char *name)
{
	size_t length = strlen(name), suffix = strlen(LOCK_SUFFIX);

	if (length == 0 || length > MAX_VOLUME_NAME)
		return "have 1 to 82 bytes";
	if (!object_name_valid(name, length))
		return "not hold a slash or a control character, or start with a dot";
	if (!strncmp(name, LEGACY_PREFIX, strlen(LEGACY_PREFIX)))
		return "not start with " LEGACY_PREFIX;
	if (length >= suffix && !strcmp(name + length - suffix, LOCK_SUFFIX))
		return "not end with " LOCK_SUFFIX;
	for (const char *at = name; (at = strchr(at, '_')); at++)
		if (hex_digits(at + 1) >= 16)
			return "not hold _ followed by 16 hexadecimal digits";
	return NULL;
}

bool check_volume_name(const char *name, struct reply *reply)
{
	const char *fault = volume_name_fault(name);

	return !fault || fail(reply, EINVAL, "'%.128s' is not a volume name: it must %s", name, fault);
}

void name_map_block(char name[static NAME_SIZE], const char *volume, uint64_t index)
{
	snprintf(name, NAME_SIZE, "%.*s_%016" PRIx64, MAX_VOLUME_NAME, volume, index);
}

void name_data_object(char name[static NAME_SIZE], const char *volume, uint64_t epoch,
		      uint64_t block)
{
	snprintf(name, NAME_SIZE, "%.*s_%016" PRIx64 "_%016" PRIx64, MAX_VOLUME_NAME, volume, epoch,
		 block);
}

void name_lock(char name[static NAME_SIZE], const char *volume)
{
	snprintf(name, NAME_SIZE, "%.*s" LOCK_SUFFIX, MAX_VOLUME_NAME, volume);
}
