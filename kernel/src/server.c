/* SPDX-License-Identifier: MIT */
#include "server.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <systemd/sd-daemon.h>

#include "duty.h"
#include "maps.h"

/* In `polls`, the clients' slots come first. */
enum { LISTENER = MAX_PROCESSES, SIGNALS, POLL_COUNT };

struct server {
	struct watch *watch;
	unsigned int ring_bytes;
	uint32_t last_id;
	struct duty duty;
	struct pollfd polls[POLL_COUNT];
	struct client {
		int pidfd;
		uint32_t id; /* 0 before its hello. */
	} clients[MAX_PROCESSES];
};

static int open_listener(void)
{
	const struct sockaddr_un address = { AF_UNIX, KERNEL_SOCKET };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	unlink(KERNEL_SOCKET);
	/* Like LTTng's, it is open to all users. Each learns only about its own threads. */
	umask(0111);
	if (fd < 0 || bind(fd, &address, sizeof(address)) < 0 || listen(fd, MAX_PROCESSES) < 0)
		err(EXIT_FAILURE, "cannot listen on %s", KERNEL_SOCKET);
	return fd;
}

static int open_signals(void)
{
	sigset_t signals;
	int fd;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_CLOEXEC);
	if (fd < 0)
		err(EXIT_FAILURE, "signalfd");
	return fd;
}

static void accept_client(struct server *server)
{
	int fd = accept4(server->polls[LISTENER].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd < 0)
		return;
	for (int slot = 0; slot < MAX_PROCESSES; slot++) {
		if (server->polls[slot].fd < 0) {
			server->polls[slot].fd = fd;
			server->clients[slot] = (struct client){ .pidfd = -1 };
			return;
		}
	}
	warnx("a process is not watched, because %d others are", MAX_PROCESSES);
	close(fd);
}

static bool send_welcome(struct server *server, uint32_t slot, const int fds[KERNEL_FD_COUNT])
{
	struct kernel_welcome welcome = { server->ring_bytes };
	const size_t size = KERNEL_FD_COUNT * sizeof(int);
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(KERNEL_FD_COUNT * sizeof(int))] = { 0 };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &welcome, sizeof(welcome) },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	struct cmsghdr *header = CMSG_FIRSTHDR(&message);

	header->cmsg_len = CMSG_LEN(size);
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), fds, size);
	return sendmsg(server->polls[slot].fd, &message, MSG_NOSIGNAL) == sizeof(welcome);
}

static bool ask_peer(int fd, int option, void *answer, socklen_t size)
{
	return getsockopt(fd, SOL_SOCKET, option, answer, &size) == 0;
}

static bool put(struct bpf_map *map, const void *key, const void *value)
{
	return bpf_map_update_elem(bpf_map__fd(map), key, value, BPF_ANY) == 0;
}

static bool make_maps(unsigned int ring_bytes, int fds[KERNEL_FD_COUNT])
{
	struct bpf_map_create_opts mappable = { .sz = sizeof(mappable), .map_flags = BPF_F_MMAPABLE };

	fds[KERNEL_FD_RING] =
		bpf_map_create(BPF_MAP_TYPE_RINGBUF, "blkkin_ring", 0, 0, ring_bytes, NULL);
	fds[KERNEL_FD_COUNTERS] = bpf_map_create(BPF_MAP_TYPE_ARRAY, "blkkin_counters", sizeof(__u32),
						 sizeof(struct kernel_counters), 1, &mappable);
	return fds[KERNEL_FD_RING] >= 0 && fds[KERNEL_FD_COUNTERS] >= 0;
}

/* Before the welcome, so that a process is watched from its first span. */
static bool take_duty(struct duty *duty, uint32_t slot, int fd)
{
	void *page = mmap(NULL, sizeof(struct kernel_counters), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return false;
	duty->counters[slot] = page;
	duty_tend(duty);
	return true;
}

/* The kernel says who is asking, so a process can have only itself watched. */
static bool watch_client(struct server *server, uint32_t slot, const struct kernel_hello *hello)
{
	struct client *client = &server->clients[slot];
	int fd = server->polls[slot].fd, fds[KERNEL_FD_COUNT] = { -1, -1 };
	struct watch *watch = server->watch;
	struct ucred peer = { 0 };
	bool watched = ask_peer(fd, SO_PEERCRED, &peer, sizeof(peer)) &&
		       ask_peer(fd, SO_PEERPIDFD, &client->pidfd, sizeof(client->pidfd));
	struct process process = {
		.outlet = { client->id = ++server->last_id, slot },
		.generation = hello->generation,
		.focus_offset = hello->focus_offset,
		.uid = peer.uid,
	};

	watched = watched && make_maps(server->ring_bytes, fds) &&
		  put(watch->maps.rings, &client->id, &fds[KERNEL_FD_RING]) &&
		  put(watch->maps.counters, &slot, &fds[KERNEL_FD_COUNTERS]) &&
		  put(watch->maps.processes, &client->pidfd, &process) &&
		  take_duty(&server->duty, slot, fds[KERNEL_FD_COUNTERS]) &&
		  send_welcome(server, slot, fds);
	if (!watched)
		warn("process %d is not watched", peer.pid);
	for (int i = 0; i < KERNEL_FD_COUNT; i++)
		if (fds[i] >= 0)
			close(fds[i]);
	return watched;
}

static void drop_client(struct server *server, uint32_t slot)
{
	int processes = bpf_map__fd(server->watch->maps.processes);
	struct client *client = &server->clients[slot];
	struct process process;

	if (client->pidfd >= 0) {
		/* The process may have connected anew already. */
		if (!bpf_map_lookup_elem(processes, &client->pidfd, &process) &&
		    process.outlet.id == client->id)
			bpf_map_delete_elem(processes, &client->pidfd);
		bpf_map_delete_elem(bpf_map__fd(server->watch->maps.rings), &client->id);
		close(client->pidfd);
	}
	if (server->duty.counters[slot])
		munmap(server->duty.counters[slot], sizeof(struct kernel_counters));
	server->duty.counters[slot] = NULL;
	close(server->polls[slot].fd);
	server->polls[slot].fd = -1;
}

static void serve_client(struct server *server, uint32_t slot)
{
	struct kernel_hello hello;
	ssize_t length = recv(server->polls[slot].fd, &hello, sizeof(hello), MSG_TRUNC);

	if (length > 0 && !server->clients[slot].id) {
		if (length != sizeof(hello) || hello.protocol != KERNEL_PROTOCOL)
			warnx("a process is not watched, because its libblkkin is of another version");
		else if (watch_client(server, slot, &hello))
			return;
	}
	drop_client(server, slot);
}

void server_run(struct watch *watch, unsigned int ring_bytes)
{
	struct server server = { .watch = watch, .ring_bytes = ring_bytes };

	duty_begin(&server.duty, watch);
	for (int i = 0; i < POLL_COUNT; i++)
		server.polls[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	server.polls[SIGNALS].fd = open_signals();
	server.polls[LISTENER].fd = open_listener();
	sd_notify(0, "READY=1\nSTATUS=Serving");

	while (!server.polls[SIGNALS].revents) {
		if (TEMP_FAILURE_RETRY(poll(server.polls, POLL_COUNT, duty_tend(&server.duty))) < 0)
			err(EXIT_FAILURE, "poll");
		for (uint32_t slot = 0; slot < MAX_PROCESSES; slot++)
			if (server.polls[slot].revents)
				serve_client(&server, slot);
		if (server.polls[LISTENER].revents)
			accept_client(&server);
	}
	unlink(KERNEL_SOCKET);
}
