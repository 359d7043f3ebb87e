/* SPDX-License-Identifier: MIT */
#include "service.h"

#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel_protocol.h"

static pid_t loader;
static struct blkkin_volume *volume;

static pid_t spawn(const char *option)
{
	const char *path = getenv("LOADER");
	pid_t pid = fork();

	CHECK(path && pid >= 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execl(path, path, option, NULL);
		abort();
	}
	return pid;
}

/* On a busy machine the welcome comes late. */
static void await_ring(void)
{
	capture_session(true);
	while (system("grep -q bpf-map /proc/$PPID/maps"))
		sleep_ms(50);
	capture_session(true);
}

void service_start(const char *option)
{
	CHECK(unshare(CLONE_NEWNS) == 0);
	CHECK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
	CHECK(mount("tmpfs", "/run", "tmpfs", 0, NULL) == 0);
	CHECK(mkdir(KERNEL_FOLDER, 0755) == 0);
	loader = spawn(option);
	while (access(KERNEL_SOCKET, F_OK) < 0) {
		CHECK(waitpid(loader, NULL, WNOHANG) == 0);
		sleep_ms(5);
	}
	capture_start("sample all\n");
	await_ring();
	volume = blkkin_volume_open(NULL, NULL, "test");
}

void service_stop(void)
{
	int status;

	kill(loader, SIGTERM);
	CHECK(waitpid(loader, &status, 0) == loader && status == 0);
	capture_session(true);
}

void service_replace(void)
{
	pid_t standby = spawn(NULL);

	kill(loader, SIGKILL);
	CHECK(waitpid(loader, NULL, 0) == loader);
	loader = standby;
	await_ring();
}

bool service_is_attached(void)
{
	char text[64];
	bool found = false;
	glob_t files;

	snprintf(text, sizeof(text), "/proc/%d/fd/*", loader);
	CHECK(glob(text, 0, NULL, &files) == 0);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		ssize_t length = readlink(files.gl_pathv[i], text, sizeof(text));

		found |= length > 0 && memmem(text, length, "bpf_link", strlen("bpf_link"));
	}
	globfree(&files);
	return found;
}

void begin_request(struct blkkin_request *request)
{
	blkkin_request_begin(request, volume, BLKKIN_APP_REQUEST, BLKKIN_OP_OTHER, 0, 0);
}

const struct span *child(const struct capture *capture, uint64_t parent, unsigned int stage,
			 const struct span *previous)
{
	const struct span *span = previous ? previous + 1 : capture->spans;

	for (; span < capture->spans + capture->span_count; span++)
		if (span->parent_id == parent && span->stage == stage)
			return span;
	return NULL;
}

int64_t time_in(const struct capture *capture, uint64_t parent, unsigned int stage)
{
	int64_t sum = 0;

	for (const struct span *span = NULL; (span = child(capture, parent, stage, span));)
		sum += span->end_ns - span->begin_ns;
	return sum;
}

bool has_text(const struct span *span, unsigned int key, const char *text)
{
	char note[64];

	snprintf(note, sizeof(note), " key%u=%.8s(%zu)", key, text, strlen(text));
	return strstr(span->notes, note);
}

bool has_mark(const struct span *span, unsigned int mark)
{
	char note[16];

	snprintf(note, sizeof(note), " mark%u", mark);
	return strstr(span->notes, note);
}

void expect_calls(const struct capture *capture, uint64_t parent, const char *const *names)
{
	const struct span *call = NULL;

	for (; (call = child(capture, parent, BLKKIN_KERNEL_SYSCALL, call)); names++) {
		bool expected = *names && has_text(call, BLKKIN_KERNEL_CALL, *names);

		if (!expected)
			fprintf(stderr, "expected %s, got%s\n", *names ? *names : "no call", call->notes);
		CHECK(expected);
	}
	CHECK(!*names);
}

/* The collector cuts a span that does. */
static bool may_outlast(const struct span *span, const struct span *parent)
{
	if (span->stage == BLKKIN_KERNEL_BLOCK_QUEUE || span->stage == BLKKIN_KERNEL_BLOCK_DEVICE)
		return true;
	return span->stage != BLKKIN_KERNEL_SYSCALL && parent->stage != BLKKIN_KERNEL_SYSCALL;
}

void expect_nesting(const struct capture *capture)
{
	const struct span *end = capture->spans + capture->span_count;

	for (const struct span *span = capture->spans; span < end; span++) {
		const struct span *parent = capture->spans;

		if (span->stage < BLKKIN_KERNEL_SYSCALL)
			continue;
		while (parent < end && parent->id != span->parent_id)
			parent++;
		CHECK(parent < end);
		CHECK(span->begin_ns > parent->begin_ns - SLACK_NS);
		CHECK(span->end_ns < parent->end_ns + SLACK_NS || may_outlast(span, parent));
	}
}
