/* SPDX-License-Identifier: MIT */
#include "program.h"

#include <err.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "maps.h"

/* The kernel's default for a disk. A request that was merged into another never completes. */
#define REQUEST_TIMEOUT_NS (30 * UINT64_C(1000000000))

#define unavailable(...) errx(EXIT_FAILURE, "eBPF is not available: " __VA_ARGS__)

static int print_all(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

static void check_kernel(void)
{
	int map = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, sizeof(int), sizeof(int), 1, NULL);
	struct btf *types;

	if (map == -ENOSYS)
		unavailable("the kernel lacks CONFIG_BPF_SYSCALL, or a sandbox hides bpf().");
	if (map >= 0)
		close(map);

	types = btf__load_vmlinux_btf();
	if (!types)
		unavailable("/sys/kernel/btf/vmlinux cannot be read. The kernel needs CONFIG_DEBUG_INFO_BTF.");
	/* The newest thing that the program uses. */
	if (btf__find_by_name(types, "btf_trace_block_io_start") < 0)
		unavailable("the kernel lacks the tracepoint block_io_start, which came with Linux 6.5.");
	if (btf__find_by_name(types, "btf_trace_sys_enter") < 0)
		unavailable("the kernel lacks the tracepoint sys_enter.");
	btf__free(types);
}

struct watch *program_load(bool verbose)
{
	struct watch *watch;

	libbpf_set_print(verbose ? print_all : NULL);
	check_kernel();
	watch = watch__open_and_load();
	if (watch)
		return watch;
	if (errno == EPERM)
		unavailable("loading it is not permitted. That takes CAP_BPF and CAP_PERFMON, which a "
			    "container may withhold, and a kernel that is not locked down.");
	unavailable("the kernel refuses the program (%s). `blkkin-kernel --verbose` prints its log.",
		    strerror(errno));
}

void program_attach(struct watch *watch)
{
	if (watch__attach(watch) < 0)
		unavailable("the program does not attach to its tracepoints (%s).", strerror(errno));
}

bool program_awaits_disk(struct watch *watch, uint64_t now_ns)
{
	int requests = bpf_map__fd(watch->maps.requests);
	struct pending pending;
	uint64_t key;

	for (void *last = NULL; bpf_map_get_next_key(requests, last, &key) == 0; last = &key)
		if (bpf_map_lookup_elem(requests, &key, &pending) == 0 &&
		    pending.event.start > watch->bss->attached_at &&
		    pending.event.start + REQUEST_TIMEOUT_NS > now_ns)
			return true;
	return false;
}
