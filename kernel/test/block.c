/* SPDX-License-Identifier: MIT */
/* Block requests on a loop device of the test's own: in a call, and outlasting one. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "service.h"

#define LOOP_MAJOR 7
#define LOOP_CONTROL makedev(10, 237)
#define BLOCK 4096

static _Alignas(BLOCK) char data[BLOCK];
static char disk_name[16];
static int disk;

/* The build root's /dev has no such nodes. */
static int open_node(mode_t type, dev_t number, int flags)
{
	int fd;

	CHECK(mknod("/run/node", type | 0600, number) == 0);
	CHECK((fd = open("/run/node", O_RDWR | flags)) >= 0);
	unlink("/run/node");
	return fd;
}

/* It goes away with this process. */
static void make_disk(void)
{
	struct loop_config config = { .fd = memfd_create("disk", 0), .info.lo_flags = LO_FLAGS_AUTOCLEAR };
	int control = open_node(S_IFCHR, LOOP_CONTROL, 0), number;
	unsigned int minor;
	char path[64];
	FILE *file;

	CHECK(ftruncate(config.fd, 256 * BLOCK) == 0);
	CHECK((number = ioctl(control, LOOP_CTL_GET_FREE)) >= 0);
	snprintf(disk_name, sizeof(disk_name), "loop%d", number);
	snprintf(path, sizeof(path), "/sys/block/%s/dev", disk_name);
	CHECK((file = fopen(path, "r")) && fscanf(file, "%*u:%u", &minor) == 1);
	fclose(file);
	disk = open_node(S_IFBLK, makedev(LOOP_MAJOR, minor), O_DIRECT);
	CHECK(ioctl(disk, LOOP_CONFIGURE, &config) == 0);
}

static const struct span *expect_request(const struct capture *capture, uint64_t parent,
					 const char *operation)
{
	const struct span *queue = child(capture, parent, BLKKIN_KERNEL_BLOCK_QUEUE, NULL);
	const struct span *device = child(capture, parent, BLKKIN_KERNEL_BLOCK_DEVICE, NULL);

	CHECK(queue && device && labs(queue->end_ns - device->begin_ns) < SLACK_NS);
	CHECK(!child(capture, parent, BLKKIN_KERNEL_BLOCK_DEVICE, device));
	CHECK(has_text(device, BLKKIN_KERNEL_DEVICE, disk_name));
	CHECK(has_text(device, BLKKIN_KERNEL_OPERATION, operation));
	CHECK(!is_detached(device));
	return device;
}

static void requests_lie_in_their_calls(void)
{
	const struct span *write, *sync;
	const struct capture *capture;
	struct blkkin_request request;

	begin_request(&request);
	CHECK(pwrite(disk, data, BLOCK, 2 * BLOCK) == BLOCK);
	CHECK(fdatasync(disk) == 0);
	blkkin_request_end(&request, 0);

	capture = capture_read();
	EXPECT_CALLS(capture, request.span.span_id, "pwrite64", "fdatasync");
	write = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, NULL);
	sync = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, write);
	CHECK(strstr(expect_request(capture, write->id, "write")->notes, "key5=8192 key6=4096"));
	expect_request(capture, sync->id, "flush");
}

/* A request can be over before io_submit() is, so this tries until one is not. */
static bool request_outlasts_its_call(aio_context_t queue)
{
	struct iocb read = {
		.aio_lio_opcode = IOCB_CMD_PREAD,
		.aio_fildes = disk,
		.aio_buf = (uintptr_t)data,
		.aio_nbytes = BLOCK,
	};
	const struct span *submit, *wait;
	const struct capture *capture;
	struct blkkin_request request;

	begin_request(&request);
	CHECK(syscall(SYS_io_submit, queue, 1, &(struct iocb *){ &read }) == 1);
	CHECK(syscall(SYS_io_getevents, queue, 1, 1, &(struct io_event){ 0 }, NULL) == 1);
	blkkin_request_end(&request, 0);

	capture = capture_read();
	EXPECT_CALLS(capture, request.span.span_id, "io_submit", "io_getevents");
	submit = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, NULL);
	wait = child(capture, request.span.span_id, BLKKIN_KERNEL_SYSCALL, submit);
	if (child(capture, submit->id, BLKKIN_KERNEL_BLOCK_DEVICE, NULL))
		return false;
	if (expect_request(capture, request.span.span_id, "read")->end_ns <= wait->begin_ns)
		return false;
	/* The critical path goes through the request, and not through the wait for it. */
	CHECK(is_detached(wait));
	return true;
}

int main(void)
{
	aio_context_t queue = 0;

	service_start(NULL);
	make_disk();
	requests_lie_in_their_calls();
	CHECK(syscall(SYS_io_setup, 1, &queue) == 0);
	for (int tries = 0; !request_outlasts_its_call(queue); tries++)
		CHECK(tries < 200);
	expect_nesting(capture_read());
	return 0;
}
