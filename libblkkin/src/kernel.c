/* SPDX-License-Identifier: MIT */
#include "kernel.h"

#include <linux/bpf.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "control.h"
#include "focus.h"
#include "stream.h"

/* Waited once, so that a short-lived program is watched from its first request. */
#define WELCOME_WAIT_MS 250
#define RETRY_NS NS_PER_S

/* A program that is writing an event is done within microseconds. */
#define BUSY_TRIES 100

static int connection = -1;
static uint64_t generation, retry_ns;
static bool complained;

/*
 * Read without libbpf, which would bring libelf and zlib into every traced program. The
 * layout is that of the kernel's Documentation/bpf/ringbuf.rst: a page with each position,
 * and then the data twice in a row, so that no event wraps.
 */
static struct ring {
	size_t page, bytes;
	_Atomic unsigned long *consumed, *produced;
	uint64_t lost_before;
} ring;

static void *map(int fd, size_t bytes, int protection, off_t offset)
{
	void *memory = mmap(NULL, bytes, protection, MAP_SHARED, fd, offset);

	return memory == MAP_FAILED ? NULL : memory;
}

/* Other threads may use the page at any time, so it is only ever replaced. -1 gives a blank one. */
static bool map_counters(int fd)
{
	int flags = (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (focus_counters ? MAP_FIXED : 0);
	void *page = mmap(focus_counters, sizeof(*focus_counters), PROT_READ | PROT_WRITE, flags, fd, 0);

	if (page != MAP_FAILED && !focus_counters)
		focus_counters = page;
	return page != MAP_FAILED;
}

static void disconnect(void)
{
	struct ring old = ring;
	int fd = connection;

	/* Forgotten first: a child that is forked meanwhile must not release them again. */
	store_relaxed(&focus_generation, 0);
	ring = (struct ring){ 0 };
	connection = -1;
	if (old.consumed)
		munmap(old.consumed, old.page);
	if (old.produced)
		munmap(old.produced, old.page + 2 * old.bytes);
	if (old.bytes)
		map_counters(-1);
	if (fd >= 0)
		close(fd);
}

static bool say_hello(void)
{
	const struct sockaddr_un address = { AF_UNIX, KERNEL_SOCKET };
	struct kernel_hello hello = {
		.protocol = KERNEL_PROTOCOL,
		/* The same in every thread, since the variable's model is initial-exec. */
		.focus_offset = (uintptr_t)&focus_of_thread - (uintptr_t)__builtin_thread_pointer(),
	};

	if (access(KERNEL_SOCKET, W_OK) < 0)
		return false;
	hello.generation = generation = random_seed() | UINT64_C(1) << 63;
	connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	return connection >= 0 && connect(connection, &address, sizeof(address)) == 0 &&
	       send(connection, &hello, sizeof(hello), MSG_NOSIGNAL) == sizeof(hello);
}

static bool map_ring(const struct kernel_welcome *welcome, const int *fds)
{
	ring.page = sysconf(_SC_PAGESIZE);
	ring.bytes = welcome->ring_bytes;
	ring.consumed = map(fds[KERNEL_FD_RING], ring.page, PROT_READ | PROT_WRITE, 0);
	ring.produced = map(fds[KERNEL_FD_RING], ring.page + 2 * ring.bytes, PROT_READ, ring.page);
	return ring.consumed && ring.produced && map_counters(fds[KERNEL_FD_COUNTERS]);
}

static bool take_welcome(void)
{
	struct kernel_welcome welcome;
	int fds[KERNEL_FD_COUNT];
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))];
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &welcome, sizeof(welcome) },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	ssize_t length = recvmsg(connection, &message, MSG_CMSG_CLOEXEC);
	struct cmsghdr *header = length > 0 ? CMSG_FIRSTHDR(&message) : NULL;
	size_t count = header ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
	bool mapped;

	if (!count)
		return false;
	memcpy(fds, CMSG_DATA(header), count * sizeof(int));
	mapped = length == sizeof(welcome) && count == KERNEL_FD_COUNT && map_ring(&welcome, fds);
	while (count)
		close(fds[--count]);
	return mapped;
}

static void tend_connection(bool recording)
{
	int wait_ms = 0;

	if (recording && connection < 0) {
		recording = clock_ns(CLOCK_MONOTONIC) >= retry_ns && say_hello();
		wait_ms = WELCOME_WAIT_MS;
	}
	if (!recording) {
		disconnect();
	} else if (poll(&(struct pollfd){ .fd = connection, .events = POLLIN }, 1, wait_ms) <= 0) {
		return;
	} else if (ring.bytes) {
		/* After its welcome, the service only ever hangs up. */
		kernel_drain();
		disconnect();
	} else if (take_welcome()) {
		kernel_spans_next_round();
		__atomic_store_n(&focus_counters->busy, generation >> 32 << 32, __ATOMIC_RELAXED);
		store_release(&focus_generation, generation);
	} else {
		if (!complained)
			complain("the kernel does not watch this process; see the log of blkkin-kernel");
		complained = true;
		retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
		disconnect();
	}
}

void kernel_tend(bool recording)
{
	tend_connection(recording);
	if (ring.bytes)
		__atomic_store_n(&focus_counters->bursts, control_bursts(), __ATOMIC_RELAXED);
}

static void drain_ring(void)
{
	const char *data = (const char *)ring.produced + ring.page;
	unsigned long position = load_relaxed(ring.consumed), end = load_acquire(ring.produced);

	for (int tries = 0; position != end && tries < BUSY_TRIES;) {
		const char *record = data + (position & (ring.bytes - 1));
		/* Acquire: the kernel clears the busy bit after it has written the event. */
		uint32_t length = load_acquire((const _Atomic uint32_t *)record);

		if (length & BPF_RINGBUF_BUSY_BIT) {
			tries++;
			sched_yield();
			continue;
		}
		kernel_spans_record((const struct kernel_event *)(record + BPF_RINGBUF_HDR_SZ));
		position += (BPF_RINGBUF_HDR_SZ + length + 7) & ~7ul;
		/* Release: the kernel may now overwrite it. */
		store_release(ring.consumed, position);
	}
}

void kernel_drain(void)
{
	uint64_t lost;

	if (!ring.bytes)
		return;
	kernel_spans_next_round();
	drain_ring();
	lost = __atomic_load_n(&focus_counters->lost, __ATOMIC_RELAXED);
	if (lost != ring.lost_before)
		stream_drop(lost - ring.lost_before);
	ring.lost_before = lost;
}

void kernel_forget(void)
{
	disconnect();
	/* Not blkkin_thread_leave(), which could count for the parent. */
	store_relaxed(&focus_of_thread, NULL);
}
