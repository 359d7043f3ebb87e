/* SPDX-License-Identifier: MIT */
#include "stream.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_BACKEND "$ORIGIN/blkkin/lttng.so"

/*
 * The stream's generation and its next sequence number share a word, so that a
 * thread can never take a number from one stream and use it in another.
 */
#define SEQUENCE_BITS 40
#define SEQUENCE_MASK ((UINT64_C(1) << SEQUENCE_BITS) - 1)

atomic_bool stream_is_open;

static const struct blkkin_backend *backend;
static bool (*restart_backend)(void);
static _Atomic uint64_t position;
static _Atomic uint64_t position_after_gap;
static _Atomic uint64_t dropped;

static struct {
	uint64_t seed;
	uint64_t boot;
	uint32_t pid;
	char host[HOST_NAME_MAX + 1];
	/* The program's name, and then at most once the one that it asks for. */
	const char *_Atomic service;
	char names[2][64];
} self;

static uint64_t boot_id(void)
{
	char text[64];
	uint64_t id = 0;

	read_text("/proc/sys/kernel/random/boot_id", text, sizeof(text));
	for (const char *c = text; *c; c++)
		id = scramble(id + *c);
	return id;
}

static void identify(void)
{
	self.seed = random_seed();
	self.pid = getpid();
}

static void use_name(char *place, const char *name)
{
	snprintf(place, sizeof(self.names[0]), "%s", name);
	store_release(&self.service, place);
}

bool stream_is_named(void)
{
	return load_relaxed(&self.service) == self.names[1];
}

void stream_name(const char *service)
{
	use_name(self.names[1], service);
}

bool stream_init(const char *service)
{
	const char *path = secure_getenv("BLKKIN_BACKEND");
	void *object = dlopen(path ? path : DEFAULT_BACKEND, RTLD_NOW | RTLD_NODELETE);

	backend = object ? dlsym(object, "blkkin_backend") : NULL;
	if (!backend) {
		complain("tracing is off, because its backend does not load: %s", dlerror());
		return false;
	}
	restart_backend = dlsym(object, "blkkin_backend_restart");
	identify();
	self.boot = boot_id();
	gethostname(self.host, sizeof(self.host) - 1);
	if (service)
		stream_name(service);
	else
		use_name(self.names[0], program_invocation_short_name);
	return true;
}

bool stream_restart(void)
{
	if (restart_backend && !restart_backend()) {
		complain("tracing is off, because this process closed its backend's files after a fork");
		return false;
	}
	identify();
	return true;
}

bool stream_wanted(void)
{
	return backend->enabled();
}

void stream_open(void)
{
	store_relaxed(&position, (load_relaxed(&position) | SEQUENCE_MASK) + 1);
	store_relaxed(&dropped, 0);
	store_release(&stream_is_open, true);
}

void stream_close(void)
{
	store_relaxed(&stream_is_open, false);
}

void stream_emit(struct blkkin_batch *batch, const struct clock_anchor *anchor)
{
	uint64_t taken;

	if (!stream_recording())
		return;
	/* Taken even if the session has just stopped: the gap tells of the loss. */
	taken = add_relaxed(&position, 1);
	batch->stream = scramble(self.seed + (taken >> SEQUENCE_BITS));
	batch->sequence = taken & SEQUENCE_MASK;
	batch->boot = self.boot;
	batch->pid = self.pid;
	batch->host = self.host;
	batch->service = load_acquire(&self.service);
	batch->anchor_tick = anchor->tick;
	batch->anchor_ns = anchor->ns;
	batch->anchor_wall_ns = anchor->wall_ns;
	batch->tick_scale = anchor->scale;
	batch->dropped = load_relaxed(&dropped);
	backend->emit(batch);
}

void stream_drop(uint64_t count)
{
	add_relaxed(&dropped, count);
	if (load_relaxed(&position) != load_relaxed(&position_after_gap))
		store_relaxed(&position_after_gap, add_relaxed(&position, 1) + 1);
}

bool blkkin_recording(void)
{
	return stream_recording();
}
