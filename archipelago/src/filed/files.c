/* SPDX-License-Identifier: MIT */
#include "filed/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/names.h"

#define SHA256_DIGITS 64

int objects_root;

const char *owner_name(void)
{
	static char *name;

	if (name)
		return name;
	if (config_text(peer.role, "unique_str"))
		name = g_strdup(config_text(peer.role, "unique_str"));
	else if (strcmp(config_segment(), DEFAULT_SEGMENT))
		name = g_strdup_printf("%s_%s_%u", g_get_host_name(), config_segment(),
				       peer.binding.first_port);
	else
		name = g_strdup_printf("%s_%u", g_get_host_name(), peer.binding.first_port);
	return name;
}

/* No object's name starts with a dot, and no other daemon has this prefix. */
static char *temporary_prefix(void)
{
	g_autofree char *owner = g_compute_checksum_for_string(G_CHECKSUM_SHA256, owner_name(), -1);

	return g_strdup_printf(".new.%.16s.%u.", owner, peer.binding.first_port);
}

int open_root(const char *key)
{
	const char *path = config_required_text(peer.role, key), *name;
	g_autofree char *prefix = temporary_prefix();
	g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
	int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (root < 0 || !listing)
		die("cannot open %s, the %s of %s: %m", path, key, peer.role);
	while ((name = g_dir_read_name(listing)))
		if (g_str_has_prefix(name, prefix))
			unlinkat(root, name, 0);
	return root;
}

static struct place place_under(const char *digits, const char *name)
{
	struct place place = { .root = objects_root };

	g_snprintf(place.path, sizeof(place.path), "%.2s/%.2s/%.2s/%s", digits, digits + 2,
		   digits + 4, name);
	return place;
}

struct place hashed_place(const char *name)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);

	return place_under(digest, name);
}

struct place object_place(const char *name)
{
	if (hex_digits(name) == SHA256_DIGITS && !name[SHA256_DIGITS]) {
		struct place place = place_under(name, name);

		if (faccessat(place.root, place.path, F_OK, 0) == 0)
			return place;
	}
	return hashed_place(name);
}

int close_with(int file, int result)
{
	int error = errno;

	close(file);
	errno = error;
	return result;
}

int place_open(const struct place *place, int flags)
{
	return openat(place->root, place->path, flags | O_CLOEXEC, 0666);
}

/* Calls @visit with each folder between the root and the file, outermost first. */
static int each_folder(const struct place *place, int (*visit)(const struct place *folder))
{
	for (const char *end = place->path; (end = strchr(end, '/')); end++) {
		struct place folder = *place;

		folder.path[end - place->path] = '\0';
		if (visit(&folder) != 0)
			return -1;
	}
	return 0;
}

static int make_folder(const struct place *folder)
{
	return mkdirat(folder->root, folder->path, 0777) == 0 || errno == EEXIST ? 0 : -1;
}

static int sync_folder(const struct place *folder)
{
	int file = place_open(folder, O_RDONLY | O_DIRECTORY);

	return file < 0 ? -1 : close_with(file, fsync(file));
}

int place_make_folders(const struct place *place)
{
	return each_folder(place, make_folder);
}

/* All of them, because whoever made one may have been killed before syncing it. */
int place_sync_folders(const struct place *place)
{
	return each_folder(place, sync_folder) == 0 ? fsync(place->root) : -1;
}

int place_unlink(const struct place *place)
{
	return unlinkat(place->root, place->path, 0) == 0 ? place_sync_folders(place) : -1;
}

/* A hard link, because it is the one exclusive creation that is safe on NFS too. */
int place_publish(const struct place *place, const void *data, size_t length, off_t offset)
{
	g_autofree char *prefix = temporary_prefix();
	g_autofree char *unique = g_uuid_string_random();
	struct place temporary = { .root = place->root };
	int file, result, error;

	g_snprintf(temporary.path, sizeof(temporary.path), "%s%s", prefix, unique);
	file = place_open(&temporary, O_WRONLY | O_CREAT | O_EXCL);
	if (file < 0)
		return -1;
	result = close_with(file, write_durably(file, data, length, offset));
	if (result == 0)
		result = place_make_folders(place);
	if (result == 0)
		result = linkat(temporary.root, temporary.path, place->root, place->path, 0);
	error = errno;
	unlinkat(temporary.root, temporary.path, 0);
	errno = error;
	return result == 0 ? place_sync_folders(place) : -1;
}

ssize_t read_fully(int file, void *data, size_t length, off_t offset)
{
	size_t done = 0;

	while (done < length) {
		ssize_t count = pread(file, (char *)data + done, length - done, offset + done);

		if (count < 0)
			return -1;
		done += count;
		/* The end of the file. Direct I/O may not even ask from an unaligned one. */
		if (count == 0 || (done < length && lseek(file, 0, SEEK_END) <= offset + (off_t)done))
			break;
	}
	return done;
}

int write_durably(int file, const void *data, size_t length, off_t offset)
{
	for (size_t done = 0; done < length;) {
		ssize_t count = pwrite(file, (const char *)data + done, length - done, offset + done);

		if (count < 0)
			return -1;
		done += count;
	}
	return fdatasync(file);
}
