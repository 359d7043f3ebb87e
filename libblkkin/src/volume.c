/* SPDX-License-Identifier: MIT */
/* The open volumes, and the settings that apply to each. */
#include "volume.h"

#include <blkkin/server.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "process.h"

#define DEFAULT_SLOW_NS (100 * NS_PER_MS)

static atomic_bool enabled, server_roots, client_samples;

/* Guards the list and the control file's settings. No request takes it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct blkkin_volume *volumes;

static void configure(struct blkkin_volume *volume)
{
	uint64_t keep_slower_than = control_keep_slower_than();

	store_relaxed(&volume->slow_ns, keep_slower_than ? keep_slower_than : DEFAULT_SLOW_NS);
	store_relaxed(&volume->record_all, keep_slower_than != 0);
	store_relaxed(&volume->sampler.sampling,
		      control_sampling(volume->names, volume->volume_name));
}

static char *append_name(char *end, const char *name)
{
	return name ? (char *)mempcpy(end, name, strnlen(name, NAME_MAX_BYTES)) : end;
}

void volumes_enable(bool enable)
{
	store_release(&enabled, enable);
}

struct blkkin_volume *blkkin_volume_open(const char *vm, const char *disk, const char *name)
{
	struct blkkin_volume *volume;
	char *end;

	process_resume();
	if (!load_acquire(&enabled) || !(volume = aligned_alloc(CACHE_LINE, sizeof(*volume))))
		return NULL;
	memset(volume, 0, sizeof(*volume));
	volume->sampler.seed = random_seed();
	end = append_name(volume->names, vm) + 1;
	end = append_name(end, disk) + 1;
	volume->volume_name = end;
	volume->names_length = append_name(end, name) - volume->names;

	pthread_mutex_lock(&lock);
	configure(volume);
	volume->next = volumes;
	/* A fork may copy the list at any instant. */
	atomic_signal_fence(memory_order_release);
	volumes = volume;
	pthread_mutex_unlock(&lock);
	store_relaxed(&client_samples, true);
	return volume;
}

bool blkkin_server_roots(void)
{
	return load_relaxed(&server_roots) && stream_recording();
}

bool blkkin_client_samples(void)
{
	return load_relaxed(&client_samples) && stream_recording();
}

void blkkin_client_relays(void)
{
	store_relaxed(&client_samples, true);
}

void blkkin_volume_close(struct blkkin_volume *volume)
{
	if (volume)
		store_release(&volume->closed, true);
}

void volumes_inherit(void)
{
	pthread_mutex_init(&lock, NULL);
	control_forget();
	for (struct blkkin_volume *volume = volumes; volume; volume = volume->next) {
		volume->sampler.seed = random_seed();
		requests_forget(volume);
	}
}

void volumes_restart_counters(void)
{
	pthread_mutex_lock(&lock);
	for (struct blkkin_volume *volume = volumes; volume; volume = volume->next)
		counters_restart(&volume->counters);
	pthread_mutex_unlock(&lock);
}

/* Returns whether the volume is closed and unused. */
static bool tend(struct blkkin_volume *volume, bool next_second, bool report)
{
	bool closed = load_acquire(&volume->closed);
	uint64_t begun = load_relaxed(&volume->begun);
	bool finished = closed && counters_ended(&volume->counters) == begun;
	struct sampling sampling = load_relaxed(&volume->sampler.sampling);

	if (next_second)
		sampler_next_second(&volume->sampler, begun);
	if (!stream_recording())
		return finished;

	requests_watch(volume);
	if (atomic_exchange(&volume->turned_slow, false) && !load_relaxed(&volume->record_all))
		sampler_look_closer(&volume->sampler, begun);
	/* Sampling goes off shortly before a session stops: the last counts must be out by then. */
	if (report || finished || sampling.mode == SAMPLE_OFF)
		counters_report(&volume->counters, volume->sampler.seed, volume->names,
				volume->names_length);
	return finished;
}

void volumes_tend(bool next_second, bool report)
{
	bool changed;

	pthread_mutex_lock(&lock);
	changed = control_refresh();
	if (changed)
		store_relaxed(&server_roots, control_root_osd());
	for (struct blkkin_volume **link = &volumes, *volume; (volume = *link);) {
		if (changed)
			configure(volume);
		if (tend(volume, next_second, report)) {
			*link = volume->next;
			free(volume);
		} else {
			link = &volume->next;
		}
	}
	pthread_mutex_unlock(&lock);
}
