/* SPDX-License-Identifier: MIT */
/* Operations on whole volumes. They run in the pool, with exclusive access to @volume. */
#pragma once

#include "mapperd/volume.h"

typedef bool manage_function(struct volume *volume, const struct call *call, struct reply *reply);

manage_function manage_info, manage_open, manage_close, manage_create, manage_grow;
manage_function manage_snapshot, manage_rename, manage_remove;
