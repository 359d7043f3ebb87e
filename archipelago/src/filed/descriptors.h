/* SPDX-License-Identifier: MIT */
/*
 * Open data objects, the most recently used first. A descriptor cannot go stale on a shared
 * directory either: a data object is never replaced once a map names it.
 */
#pragma once

#include "filed/files.h"

struct descriptor {
	int file;
	unsigned int users;
	GList link;
	char name[NAME_SIZE];
};

/* @flags are for open(), besides O_RDWR. */
void descriptors_init(unsigned int capacity, int flags);

/* NULL, with errno set, if the object cannot be opened. */
struct descriptor *descriptor_get(const char *name);
void descriptor_put(struct descriptor *descriptor);

void descriptor_forget(const char *name);
