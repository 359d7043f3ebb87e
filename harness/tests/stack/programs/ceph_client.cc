// An application that starts its own traces and passes them to librados and librbd.
//
//   ceph_client calls POOL IMAGE   makes each kind of call; a trace's volume names the kind
//   ceph_client write POOL         makes one write per line of input, and prints its result
#include <blkkin.hpp>
#include <blkkin/stages/app.h>
#include <rados/librados.hpp>
#include <rados/librados_trace.h>
#include <rbd/librbd_trace.h>

#include <cerrno>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <string>
#include <vector>

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			std::cerr << "line " << __LINE__ << ": " #condition "\n"; \
			std::exit(1); \
		} \
	} while (0)

namespace {

constexpr int depth = 32;
constexpr size_t block = 4096;
char data[block] = "data", buffer[block];

struct Root : blkkin::Request {
	explicit Root(blkkin_volume *volume)
		: Request(volume, BLKKIN_APP_REQUEST, BLKKIN_OP_OTHER, 0, 0) {}
};

blkkin_volume *volume(const char *name)
{
	return blkkin_volume_open(nullptr, nullptr, name);
}

template <typename Call> int under(const Root &root, Call call)
{
	CHECK(rados_set_thread_trace(&root.context(), sizeof(blkkin_context)) == 0);
	int result = call();
	CHECK(rados_set_thread_trace(nullptr, 0) == 0);
	return result;
}

template <typename Call> int traced(const char *name, Call call)
{
	return under(Root(volume(name)), call);
}

void end_root(void *, void *root)
{
	static_cast<Root *>(root)->end(0);
}

void c_calls(rados_ioctx_t io, const char *object)
{
	CHECK(traced("c-write", [&] { return rados_write_full(io, object, data, block); }) == 0);
	CHECK(traced("c-read", [&] { return rados_read(io, object, buffer, block, 0); }) == block);
	CHECK(traced("c-operate", [&] {
		rados_write_op_t op = rados_create_write_op();
		rados_write_op_append(op, data, block);
		rados_write_op_setxattr(op, "name", data, 4);
		int result = rados_write_op_operate(op, io, object, nullptr, 0);
		rados_release_write_op(op);
		return result;
	}) == 0);

	std::deque<Root> roots;
	std::vector<rados_completion_t> completions(depth);
	blkkin_volume *async = volume("c-aio");
	for (auto &completion : completions) {
		Root &root = roots.emplace_back(async);
		CHECK(rados_aio_create_completion2(&root, end_root, &completion) == 0);
		CHECK(under(root, [&] {
			return rados_aio_write(io, object, completion, data, block, 0);
		}) == 0);
	}
	for (auto completion : completions) {
		rados_aio_wait_for_complete_and_cb(completion);
		CHECK(rados_aio_get_return_value(completion) == 0);
		rados_aio_release(completion);
	}

	CHECK(rados_set_thread_trace(data, 16) == -EINVAL);
	CHECK(rados_remove(io, object) == 0); // has no parent
	CHECK(traced("c-missing", [&] { return rados_read(io, object, buffer, 1, 0); }) == -ENOENT);
}

void cxx_calls(librados::IoCtx &io, const std::string &object)
{
	librados::bufferlist bytes;
	bytes.append(data, block);
	CHECK(traced("cxx-write", [&] { return io.write_full(object, bytes); }) == 0);

	auto stat = [&](const blkkin_context *parent) {
		librados::ObjectReadOperation op;
		op.stat(nullptr, nullptr, nullptr);
		auto *completion = librados::Rados::aio_create_completion();
		CHECK(io.aio_operate(object, completion, &op, 0, nullptr,
				     reinterpret_cast<const blkin_trace_info *>(parent)) == 0);
		completion->wait_for_complete();
		int result = completion->get_return_value();
		completion->release();
		return result;
	};
	CHECK(traced("cxx-aio", [&] { return stat(nullptr); }) == 0);
	CHECK(stat(&Root(volume("cxx-argument")).context()) == 0);
	CHECK(traced("cxx-remove", [&] { return io.remove(object); }) == 0);
}

void rbd_write_under(rbd_image_t image, const blkkin_context &parent, Root *root)
{
	rbd_completion_t completion;
	CHECK(rbd_aio_create_completion(root, root ? end_root : nullptr, &completion) == 0);
	CHECK(rbd_aio_set_trace(completion, &parent, 16) == -EINVAL);
	CHECK(rbd_aio_set_trace(completion, nullptr, sizeof(parent)) == -EINVAL);
	CHECK(rbd_aio_set_trace(completion, &parent, sizeof(parent)) == 0);
	CHECK(rbd_aio_write(image, 0, block, data, completion) == 0);
	rbd_aio_wait_for_complete(completion);
	CHECK(rbd_aio_get_return_value(completion) == 0);
	rbd_aio_release(completion);
}

void rbd_calls(rados_ioctx_t io, const char *name)
{
	rbd_image_t image;
	CHECK(rbd_open(io, name, &image, nullptr) == 0);
	CHECK(traced("rbd-thread", [&] { return rbd_write(image, 0, block, data); }) == block);
	Root root(volume("rbd-completion"));
	rbd_write_under(image, root.context(), &root);
	rbd_write_under(image, blkkin_context{}, nullptr); // is not sampled

	// librbd starts the traces of the rest
	uint64_t mismatch;
	char other[512] = "other";
	CHECK(rbd_writesame(image, 0, 2 * block, data, block, 0) == 2 * block);
	CHECK(rbd_compare_and_write(image, 0, 512, data, data, &mismatch, 0) == 512);
	CHECK(rbd_compare_and_write(image, 0, 512, other, data, &mismatch, 0) == -EILSEQ);
	CHECK(rbd_snap_create(image, "snap") == 0);
	CHECK(rbd_snap_set(image, "snap") == 0);
	CHECK(rbd_read(image, 0, block, buffer) == block);
	CHECK(rbd_write(image, 0, block, data) == -EROFS);
	CHECK(rbd_close(image) == 0);
}

void write_on_request(rados_t cluster, rados_ioctx_t io)
{
	std::cout << "ready" << std::endl;
	for (std::string name; std::getline(std::cin, name);) {
		CHECK(rados_wait_for_latest_osdmap(cluster) == 0);
		std::cout << traced(name.c_str(), [&] {
			return rados_write_full(io, "object", data, block);
		}) << std::endl;
	}
}

} // namespace

int main(int argc, char **argv)
{
	rados_t cluster;
	rados_ioctx_t io;
	CHECK(argc >= 3);
	CHECK(rados_create(&cluster, nullptr) == 0);
	CHECK(rados_conf_read_file(cluster, nullptr) == 0);
	CHECK(rados_conf_set(cluster, "rbd_cache", "false") == 0);
	CHECK(rados_connect(cluster) == 0);
	CHECK(rados_ioctx_create(cluster, argv[2], &io) == 0);

	if (argv[1] == std::string("calls")) {
		CHECK(argc == 4);
		librados::IoCtx cxx_io;
		librados::IoCtx::from_rados_ioctx_t(io, cxx_io);
		c_calls(io, argv[3]);
		cxx_calls(cxx_io, argv[3]);
		rbd_calls(io, argv[3]);
	} else {
		write_on_request(cluster, io);
	}
	rados_ioctx_destroy(io);
	rados_shutdown(cluster);
}
