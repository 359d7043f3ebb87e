/* SPDX-License-Identifier: MIT */
/*
 * Preloaded into filed by the crash tests. Each change to an object ends with a sync or an
 * unlink. This counts those, across processes, in the length of the file CRASH_COUNTER. From
 * number CRASH_AT on they never return, and the test kills the daemons.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int step(int result)
{
	int counter = open(getenv("CRASH_COUNTER"), O_WRONLY | O_APPEND);

	if (write(counter, "", 1) != 1)
		abort();
	while (lseek(counter, 0, SEEK_CUR) >= atoi(getenv("CRASH_AT")))
		pause();
	close(counter);
	return result;
}

int fsync(int file)
{
	struct stat status;

	return fstat(file, &status) == 0 && S_ISREG(status.st_mode) ? step(0) : 0;
}

int fdatasync(int file)
{
	return step(0);
}

int unlinkat(int folder, const char *path, int flags)
{
	int result = syscall(SYS_unlinkat, folder, path, flags);

	return result == 0 ? step(0) : result;
}
