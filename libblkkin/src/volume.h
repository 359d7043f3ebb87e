/* SPDX-License-Identifier: MIT */
#ifndef VOLUME_H
#define VOLUME_H

#include "counters.h"
#include "sampler.h"

#define NAME_MAX_BYTES 160
#define WATCH_COUNT 256

/* Lets the flusher see an unsampled request while it is in flight; see request.c. */
struct watch {
	_Alignas(CACHE_LINE) _Atomic uint64_t state;
	uint64_t facts[4];
	int error;
	uint64_t end_tick;
	/* The flusher's alone. */
	struct blkkin_context root;
};

struct blkkin_volume {
	_Atomic uint64_t begun;
	_Atomic uint64_t slow_ns;
	atomic_bool record_all;
	atomic_bool turned_slow;
	atomic_bool closed;
	struct sampler sampler;

	/* The VM, the disk and the volume, each terminated. The length leaves out the last zero. */
	size_t names_length;
	char names[3 * (NAME_MAX_BYTES + 1)];
	const char *volume_name;

	struct counters counters;
	struct watch watches[WATCH_COUNT];
	struct blkkin_volume *next;
};

/* From now on blkkin_volume_open() gives volumes, or no longer does. */
void volumes_enable(bool enabled);

/* In the child of a fork. The volumes stay open, and sample independently of the parent's. */
void volumes_inherit(void);

/* The flusher's work. */
void volumes_restart_counters(void);
void volumes_tend(bool next_second, bool report);

/* Reports unsampled requests that have become stuck, and their ends. */
void requests_watch(struct blkkin_volume *volume);

/* In the child of a fork: the requests in flight are the parent's to report. */
void requests_forget(struct blkkin_volume *volume);

#endif
