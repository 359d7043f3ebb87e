/* SPDX-License-Identifier: MIT */
#include "filed/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

static GMutex mutex;
static GHashTable *by_name;
static GQueue by_age;
static unsigned int limit;
static int open_flags;

void descriptors_init(unsigned int capacity, int flags)
{
	by_name = g_hash_table_new(g_str_hash, g_str_equal);
	limit = capacity;
	open_flags = flags;
}

static void unref(struct descriptor *descriptor)
{
	if (--descriptor->users == 0) {
		close(descriptor->file);
		g_free(descriptor);
	}
}

static void evict(struct descriptor *descriptor)
{
	if (descriptor) {
		g_hash_table_remove(by_name, descriptor->name);
		g_queue_unlink(&by_age, &descriptor->link);
		unref(descriptor);
	}
}

static struct descriptor *find(const char *name)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
	struct descriptor *descriptor = g_hash_table_lookup(by_name, name);

	if (descriptor) {
		descriptor->users++;
		g_queue_unlink(&by_age, &descriptor->link);
		g_queue_push_head_link(&by_age, &descriptor->link);
	}
	return descriptor;
}

static struct descriptor *add(const char *name, int file)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);
	struct descriptor *descriptor = g_new(struct descriptor, 1);

	*descriptor = (struct descriptor){ .file = file, .users = 2, .link.data = descriptor };
	name_copy(descriptor->name, name);
	evict(g_hash_table_lookup(by_name, name));
	g_hash_table_insert(by_name, descriptor->name, descriptor);
	g_queue_push_head_link(&by_age, &descriptor->link);
	if (by_age.length > limit)
		evict(g_queue_peek_tail(&by_age));
	return descriptor;
}

struct descriptor *descriptor_get(const char *name)
{
	struct descriptor *descriptor = find(name);
	struct place place;
	int file;

	if (descriptor)
		return descriptor;
	place = object_place(name);
	file = place_open(&place, O_RDWR | open_flags);
	if (file < 0 && errno == EINVAL) /* the file system has no direct I/O */
		file = place_open(&place, O_RDWR);
	if (file < 0 && (errno == EROFS || errno == EACCES)) /* enough for a frozen object */
		file = place_open(&place, O_RDONLY);
	return file < 0 ? NULL : add(name, file);
}

void descriptor_put(struct descriptor *descriptor)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	unref(descriptor);
}

void descriptor_forget(const char *name)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

	evict(g_hash_table_lookup(by_name, name));
}
