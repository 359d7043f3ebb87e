/* SPDX-License-Identifier: MIT */
#include "transport/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Bytes below this one stand for the endpoints. This one lets one process attach at a time. */
#define ATTACH_LOCK MAX_ENDPOINTS

static bool lock_byte(const struct segment *segment, unsigned int byte, short type)
{
	struct flock lock = { .l_type = type, .l_start = byte, .l_len = 1 };

	return TEMP_FAILURE_RETRY(fcntl(segment->file, F_OFD_SETLKW, &lock)) == 0;
}

static bool locked_by_others(const struct segment *segment, unsigned int first, unsigned int count)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = first, .l_len = count };

	return fcntl(segment->file, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

bool segment_alive(const struct segment *segment, unsigned int endpoint)
{
	return locked_by_others(segment, endpoint, 1);
}

int segment_server(const struct segment *segment, unsigned int port)
{
	unsigned int entry = port < PORTS ? segment->header->servers[port] : 0;

	return entry <= segment->endpoints ? (int)entry - 1 : -1;
}

bool segment_volume_in_use(const struct segment *segment, const char *volume)
{
	for (unsigned int i = 0; i < segment_used(segment); i++) {
		const struct endpoint *endpoint = segment_endpoint(segment, i);

		if (!endpoint->serves && !strncmp(endpoint->name, volume, NAME_SIZE) &&
		    segment_alive(segment, i))
			return true;
	}
	return false;
}

_Atomic uint64_t *segment_map_changes(const struct segment *segment, const char *volume)
{
	uint32_t hash = 0;

	for (const char *letter = volume; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	return &segment->header->map_changes[hash % MAP_COUNTERS];
}

void *segment_data(const struct segment *segment, uint64_t offset, uint64_t length)
{
	uint64_t within = (offset - HEADER_SIZE) % REGION_SIZE;

	if (offset < HEADER_SIZE || offset >= region_offset(segment_used(segment)) ||
	    within < ARENA_START || length > REGION_SIZE - within)
		return NULL;
	return (char *)segment->header + offset;
}

static const char *fifo_name(char name[static 16], unsigned int endpoint)
{
	snprintf(name, 16, "%u", endpoint);
	return name;
}

/* Opened both ways, so that opening never waits and writing never raises SIGPIPE. */
int segment_open_fifo(const struct segment *segment, unsigned int endpoint)
{
	char name[16];

	return openat(segment->folder, fifo_name(name, endpoint),
		      O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW);
}

static bool open_files(struct segment *segment, const char *path, bool create, struct reply *reply)
{
	struct stat status;

	if (create && mkdir(path, 0777) != 0 && errno != EEXIST)
		return fail(reply, errno, "cannot create %s: %m", path);
	segment->folder = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (segment->folder >= 0) {
		if (create && (fstat(segment->folder, &status) != 0 || status.st_uid != geteuid()))
			return fail(reply, EPERM, "%s belongs to another user", path);
		segment->file = openat(segment->folder, "segment",
				       O_RDWR | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT : 0), 0666);
	}
	if (segment->file < 0)
		return fail(reply, errno, "cannot open the segment %s: %m%s", path,
			    errno == ENOENT ? "; are the daemons running?" : "");
	return true;
}

/* How many endpoints the file has; 0 if it is unfinished or has another layout. */
static unsigned int count_endpoints(const struct segment *segment)
{
	struct segment_header header;
	ssize_t wanted = offsetof(struct segment_header, servers);
	off_t size = lseek(segment->file, 0, SEEK_END);

	if (pread(segment->file, &header, wanted, 0) != wanted || header.magic != SEGMENT_MAGIC ||
	    header.endpoint_size != sizeof(struct endpoint) || size < HEADER_SIZE ||
	    size > (off_t)region_offset(MAX_ENDPOINTS))
		return 0;
	return (size - HEADER_SIZE) / REGION_SIZE;
}

static bool create_files(struct segment *segment, unsigned int endpoints)
{
	struct segment_header header = { .magic = SEGMENT_MAGIC,
					 .endpoint_size = sizeof(struct endpoint) };
	ssize_t length = offsetof(struct segment_header, servers);
	char name[16];

	for (unsigned int i = 0; i < endpoints; i++)
		if (mkfifoat(segment->folder, fifo_name(name, i), 0666) != 0 && errno != EEXIST)
			return false;
	segment->endpoints = endpoints;
	return ftruncate(segment->file, 0) == 0 &&
	       ftruncate(segment->file, region_offset(endpoints)) == 0 &&
	       fallocate(segment->file, 0, 0, HEADER_SIZE) == 0 &&
	       pwrite(segment->file, &header, length, 0) == length;
}

static bool map_file(struct segment *segment, const char *path, const struct binding *binding,
		     struct reply *reply)
{
	unsigned int wanted = binding ? binding->size_mib / (REGION_SIZE >> 20) : 0;
	void *memory;

	segment->endpoints = count_endpoints(segment);
	if (binding && segment->endpoints != wanted &&
	    !locked_by_others(segment, 0, MAX_ENDPOINTS) && !create_files(segment, wanted))
		return fail(reply, errno, "cannot create the segment %s: %m", path);
	if (!segment->endpoints)
		return fail(reply, EPROTO, "the segment %s belongs to another build of Archipelago",
			    path);
	memory = mmap(NULL, region_offset(segment->endpoints), PROT_READ | PROT_WRITE, MAP_SHARED,
		      segment->file, 0);
	if (memory == MAP_FAILED)
		return fail(reply, errno, "cannot map the segment %s: %m", path);
	/* A core dump should neither fill the segment nor hold other guests' data. */
	madvise(memory, region_offset(segment->endpoints), MADV_DONTDUMP);
	segment->header = memory;
	return true;
}

/*
 * Makes sure that no request of a dead owner starts from now on, where it could undo the
 * writes of whoever takes over. Returns whether none is still being served either.
 */
static bool withdraw_requests(struct endpoint *endpoint)
{
	bool idle = true;

	for (unsigned int i = 0; i < SLOTS; i++) {
		_Atomic uint64_t *word = &endpoint->slots[i].state;
		uint64_t state = *word;
		enum phase phase;

		do {
			phase = state_phase(state);
			phase = phase == SLOT_ACCEPTED || phase == SLOT_ABANDONED ? SLOT_ABANDONED :
										    SLOT_FREE;
		} while (!atomic_compare_exchange_weak(word, &state, state_with_phase(state, phase)));
		idle &= phase == SLOT_FREE;
	}
	return idle;
}

static bool choose_endpoint(struct segment *segment, const struct binding *binding,
			    struct reply *reply)
{
	unsigned int used = segment_used(segment), choice = used;
	bool succeeds = false;

	for (unsigned int i = used; i-- > 0;) {
		struct endpoint *endpoint = segment_endpoint(segment, i);
		bool idle;

		if (segment_alive(segment, i))
			continue;
		idle = withdraw_requests(endpoint);
		if (binding && endpoint->serves && endpoint->first_port == binding->first_port) {
			choice = i;
			succeeds = true;
		} else if (idle && !endpoint->serves && !succeeds) {
			choice = i;
		}
	}
	if (choice == segment->endpoints)
		return fail(reply, EUSERS, "the segment is full with %u processes; raise SEGMENT_SIZE",
			    choice);
	segment->self = choice;
	return true;
}

static bool ports_free(const struct segment *segment, const struct binding *binding,
		       struct reply *reply)
{
	for (unsigned int port = binding->first_port; port <= binding->last_port; port++) {
		int server = segment_server(segment, port);

		if (server >= 0 && segment_alive(segment, server))
			return fail(reply, EADDRINUSE, "port %u is taken by %.64s", port,
				    segment_endpoint(segment, server)->name);
	}
	return true;
}

static bool take_endpoint(struct segment *segment, const char *owner, const struct binding *binding,
			  struct reply *reply)
{
	struct endpoint *endpoint = segment_endpoint(segment, segment->self);

	/* Without this, a full /dev/shm would be a SIGBUS in the middle of some request. */
	if (TEMP_FAILURE_RETRY(fallocate(segment->file, 0, region_offset(segment->self),
					 REGION_SIZE)) != 0)
		return fail(reply, errno, "cannot reserve %u MiB in /dev/shm: %m", REGION_SIZE >> 20);
	name_copy(endpoint->name, owner);
	if (!lock_byte(segment, segment->self, F_WRLCK))
		return fail(reply, errno, "cannot lock the segment: %m");
	endpoint->incarnation++;
	if (segment->self == segment->header->used)
		segment->header->used++;
	if (binding) {
		endpoint->first_port = binding->first_port;
		endpoint->serves = true;
		segment->header->patience_ms = binding->patience_ms;
		for (unsigned int port = binding->first_port; port <= binding->last_port; port++)
			segment->header->servers[port] = segment->self + 1;
	}
	return true;
}

bool segment_attach(struct segment *segment, const char *name, const char *owner,
		    const struct binding *binding, struct reply *reply)
{
	char path[sizeof("/dev/shm/") + NAME_SIZE];

	*segment = (struct segment){ .folder = -1, .file = -1 };
	if (!name[0] || name[0] == '.' || strchr(name, '/') || strlen(name) >= NAME_SIZE)
		return fail(reply, EINVAL, "'%s' cannot be the name of a segment", name);
	snprintf(path, sizeof(path), "/dev/shm/%s", name);

	if (open_files(segment, path, binding, reply) &&
	    (lock_byte(segment, ATTACH_LOCK, F_WRLCK) ||
	     fail(reply, errno, "cannot lock the segment %s: %m", path)) &&
	    map_file(segment, path, binding, reply) &&
	    (!binding || ports_free(segment, binding, reply)) &&
	    choose_endpoint(segment, binding, reply) &&
	    take_endpoint(segment, owner, binding, reply)) {
		lock_byte(segment, ATTACH_LOCK, F_UNLCK);
		return true;
	}
	segment_detach(segment);
	return false;
}

void segment_detach(struct segment *segment)
{
	if (segment->header)
		munmap(segment->header, region_offset(segment->endpoints));
	if (segment->file >= 0)
		close(segment->file);
	if (segment->folder >= 0)
		close(segment->folder);
}
