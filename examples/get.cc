// SPDX-License-Identifier: MIT
// Prints an object from RADOS, as one trace. Usage: get POOL OBJECT
#include <cstring>
#include <iostream>

#include <blkkin/app.hpp>
#include <rados/librados.hpp>

static int get(blkkin_volume *service, librados::IoCtx &io, const char *name)
{
	blkkin::app::Request request(service, "get", BLKKIN_OP_READ);
	librados::bufferlist data;

	if (int result = io.read(name, data, 0, 0); result < 0) {
		request.fail(-result);
		return result;
	}
	blkkin::app::Stage stage("print", BLKKIN_APP_WAIT);
	std::cout << data.to_str() << std::endl;
	blkkin::app::log("printed");
	return 0;
}

int main(int argc, char **argv)
{
	blkkin_volume *service = blkkin_service_open("notes");
	librados::Rados cluster;
	librados::IoCtx io;
	int result;

	if (argc != 3) {
		std::cerr << "Usage: get POOL OBJECT\n";
		return 2;
	}
	if ((result = cluster.init(nullptr)) || (result = cluster.conf_read_file(nullptr)) ||
	    (result = cluster.connect()) || (result = cluster.ioctx_create(argv[1], io)) ||
	    (result = get(service, io, argv[2])))
		std::cerr << "get: " << std::strerror(-result) << '\n';
	return result != 0;
}
