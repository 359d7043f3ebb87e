/* SPDX-License-Identifier: MIT */
/* blkkin-kernel: while it runs, traced processes record what the kernel does for their spans. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>

#include <systemd/sd-daemon.h>

#include "kernel_protocol.h"
#include "program.h"
#include "server.h"

#define EXIT_BAD_INPUT 2

#define DEFAULT_RING_KIB 4096
#define MIN_RING_KIB 4
#define MAX_RING_KIB (1024 * 1024)

static const char usage[] =
	"Usage: blkkin-kernel [--ring-kib N] [--verbose]\n"
	"Adds system calls, time off the CPU and block I/O to this host's traces, until it is stopped.\n"
	"\n"
	"  --ring-kib N  Room for 100 ms of each process's events. The default is 4096\n"
	"  --verbose     Print the log of libbpf and the kernel's verifier\n";

static unsigned int parse_ring_kib(const char *text)
{
	char *end;
	unsigned long kib = strtoul(text, &end, 10);

	if (*end || kib < MIN_RING_KIB || kib > MAX_RING_KIB || kib & (kib - 1))
		errx(EXIT_BAD_INPUT, "--ring-kib takes a power of two from %d to %d, not '%s'.",
		     MIN_RING_KIB, MAX_RING_KIB, text);
	return kib;
}

/*
 * Each attached copy adds to the cost of every system call. So where containers share a
 * kernel and this folder, one serves them all, and the others stand by.
 */
static void await_turn(void)
{
	static const char path[] = KERNEL_FOLDER "/lock";
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
		return;
	if (errno == EWOULDBLOCK)
		sd_notify(0, "READY=1\nSTATUS=Standing by for another blkkin-kernel");
	if (fd < 0 || flock(fd, LOCK_EX) < 0)
		err(EXIT_FAILURE, "cannot lock %s", path);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "ring-kib", required_argument, NULL, 'r' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	unsigned int ring_kib = DEFAULT_RING_KIB;
	bool verbose = false;
	struct watch *watch;

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		switch (option) {
		case 'r':
			ring_kib = parse_ring_kib(optarg);
			break;
		case 'v':
			verbose = true;
			break;
		case 'h':
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		default:
			return EXIT_BAD_INPUT;
		}
	}
	if (optind < argc)
		errx(EXIT_BAD_INPUT, "'%s' is not an option. See --help.", argv[optind]);

	watch = program_load(verbose);
	await_turn();
	server_run(watch, ring_kib * 1024);
	watch__destroy(watch);
	return EXIT_SUCCESS;
}
