/* SPDX-License-Identifier: MIT */
/* Stores a text and its checksum in RADOS, as one trace. Usage: put POOL OBJECT TEXT */
#include <stdio.h>
#include <string.h>

#include <blkkin/app.h>
#include <rados/librados.h>

static uint32_t checksum(const char *text)
{
	uint32_t sum = 0;

	while (*text)
		sum = sum * 31 + (unsigned char)*text++;
	return sum;
}

static int put(struct blkkin_volume *service, rados_ioctx_t io, const char *name, const char *text)
{
	struct blkkin_request request;
	struct blkkin_context stage;
	char sum[9];
	int result;

	blkkin_request_begin(&request, service, BLKKIN_APP_REQUEST, BLKKIN_OP_WRITE, 0, strlen(text));
	blkkin_name(&request.span, "put");

	blkkin_begin_named(&stage, &request.span, BLKKIN_APP_WORK, "checksum");
	snprintf(sum, sizeof(sum), "%08x", checksum(text));
	blkkin_tag(&stage, "sum", sum);
	blkkin_end(&stage);

	blkkin_current = request.span;
	result = rados_write_full(io, name, text, strlen(text));
	if (result == 0)
		result = rados_setxattr(io, name, "sum", sum, strlen(sum));
	blkkin_current = (struct blkkin_context){ 0 };

	blkkin_request_end(&request, -result);
	return result;
}

int main(int argc, char **argv)
{
	struct blkkin_volume *service = blkkin_service_open("notes");
	rados_ioctx_t io;
	rados_t cluster;
	int result;

	if (argc != 4) {
		fputs("Usage: put POOL OBJECT TEXT\n", stderr);
		return 2;
	}
	if (!(result = rados_create(&cluster, NULL))) {
		if (!(result = rados_conf_read_file(cluster, NULL)) &&
		    !(result = rados_connect(cluster)) &&
		    !(result = rados_ioctx_create(cluster, argv[1], &io))) {
			result = put(service, io, argv[2], argv[3]);
			rados_ioctx_destroy(io);
		}
		rados_shutdown(cluster);
	}
	if (result)
		fprintf(stderr, "put: %s\n", strerror(-result));
	return result != 0;
}
