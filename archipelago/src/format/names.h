/* SPDX-License-Identifier: MIT */
/* The names of volumes and of the objects that store them. */
#pragma once

#include <stddef.h>

#include "transport/protocol.h"

#define MAX_VOLUME_NAME 82
#define MAX_OBJECT_NAME 123
#define LEGACY_PREFIX "archip_"
#define LOCK_SUFFIX "_lock"

/* Refuses names that could be mistaken for another volume's objects. */
bool check_volume_name(const char *name, struct reply *reply);

/* Whether @length bytes can name an object, and so a file. */
bool object_name_valid(const char *name, size_t length);

void name_map_block(char name[static NAME_SIZE], const char *volume, uint64_t index);
void name_data_object(char name[static NAME_SIZE], const char *volume, uint64_t epoch,
		      uint64_t block);
void name_lock(char name[static NAME_SIZE], const char *volume);

/* How many lower-case hexadecimal digits @text starts with. */
size_t hex_digits(const char *text);
