/* SPDX-License-Identifier: MIT */
/* Where objects lie in filed's directory, and changing that directory durably. */
#pragma once

#include <sys/types.h>

#include "peer/peer.h"

#define PATH_SIZE (sizeof("aa/bb/cc/") + NAME_SIZE)

/* A file's name below a directory. */
struct place {
	int root;
	char path[PATH_SIZE];
};

extern int objects_root;

/* Opens the directory that a setting names, and clears what a predecessor left half made. */
int open_root(const char *key);

/* The string in this daemon's locks. */
const char *owner_name(void);

/* Where a new object of this name goes. */
struct place hashed_place(const char *name);

/* Where the object is: the same, unless a content-addressed one lies under its own digits. */
struct place object_place(const char *name);

/* These return 0 or a count, or -1 with errno set. */
int place_open(const struct place *place, int flags);
int place_make_folders(const struct place *place);
int place_sync_folders(const struct place *place);
int place_unlink(const struct place *place);

/* Makes the file with its content in one step. EEXIST if there is one. */
int place_publish(const struct place *place, const void *data, size_t length, off_t offset);

ssize_t read_fully(int file, void *data, size_t length, off_t offset);
int write_durably(int file, const void *data, size_t length, off_t offset);

/* Closes @file, and returns @result with its errno. */
int close_with(int file, int result);
