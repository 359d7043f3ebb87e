/* SPDX-License-Identifier: MIT */
#include "util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "clock.h"

uint64_t random_seed(void)
{
	uint64_t seed = 0;

	/* Early in boot the kernel has no entropy, and I/O must not wait for it. */
	if (getrandom(&seed, sizeof(seed), GRND_NONBLOCK) != sizeof(seed))
		seed = scramble(clock_ns(CLOCK_REALTIME)) + scramble(gettid());
	return seed;
}

ssize_t read_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t length = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, text, size - 1));

	if (length < 0)
		length = -errno;
	if (fd >= 0)
		close(fd);
	text[length < 0 ? 0 : length] = '\0';
	return length;
}

void complain(const char *format, ...)
{
	char message[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, "libblkkin: %s\n", message);
}
