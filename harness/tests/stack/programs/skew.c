/*
 * Preloaded, moves a program's wall clock by the nanoseconds that SKEW_FILE holds at the time,
 * as a long long. It must not allocate: tcmalloc calls it.
 */
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile long long *skew_ns = &(const long long){ 0 };

__attribute__((constructor)) static void map_skew(void)
{
	skew_ns = mmap(NULL, sizeof(*skew_ns), PROT_READ, MAP_SHARED,
		       open(SKEW_FILE, O_RDONLY | O_CLOEXEC), 0);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
	int result = syscall(SYS_clock_gettime, clock, now);

	if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) {
		long long ns = now->tv_sec * 1000000000LL + now->tv_nsec + *skew_ns;

		*now = (struct timespec){ ns / 1000000000, ns % 1000000000 };
	}
	return result;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
	struct timespec precise;

	clock_gettime(CLOCK_REALTIME, &precise);
	*now = (struct timeval){ precise.tv_sec, precise.tv_nsec / 1000 };
	return 0;
}
