// SPDX-License-Identifier: MIT
// Records spans, and prints the CPU nanoseconds that each took in this process.
// Usage: spans TRACER SHAPE THREADS SPANS
//
// A bare span is a begin and an end. An annotated one has eight timestamps,
// those two among them, and two key-values.
#include <cstdio>
#include <ctime>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <blkkin.h>
#include <ztracer.hpp>

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "plain_provider.h"

namespace {

constexpr int inner_timestamps = 6;
constexpr char object[] = "rbd_data.10226b8b4567.0000000000000003";

// Traces hold as many spans as a read does, so the cost of roots is included.
constexpr long spans_per_trace = 25;

void libblkkin(long traces, bool annotated)
{
	blkkin_volume *volume = blkkin_volume_open("vm", "disk", "rbd/volume");

	for (long trace = 0; trace < traces; trace++) {
		blkkin_request request;
		blkkin_context span;

		blkkin_request_begin(&request, volume, 100, BLKKIN_OP_READ, trace, 4096);
		for (long i = 0; i < spans_per_trace; i++) {
			blkkin_begin(&span, &request.span, 101);
			if (annotated) {
				blkkin_text(&span, 2, object, sizeof(object) - 1);
				blkkin_value(&span, 5, i);
				for (int mark = 0; mark < inner_timestamps; mark++)
					blkkin_mark(&span, 60 + mark);
			}
			blkkin_end(&span);
		}
		blkkin_request_end(&request, 0);
	}
	blkkin_volume_close(volume);
}

void upstream(long traces, bool annotated)
{
	ZTracer::Endpoint endpoint("osd");

	for (long trace = 0; trace < traces; trace++) {
		ZTracer::Trace root("read", &endpoint);

		for (long i = 0; i < spans_per_trace; i++) {
			ZTracer::Trace span("op", &endpoint, &root);

			span.event("start");
			if (annotated) {
				span.keyval("object", object);
				span.keyval("offset", i);
				for (int mark = 0; mark < inner_timestamps; mark++)
					span.event("event");
			}
			span.event("finish");
		}
	}
}

void lttng(long traces, bool annotated)
{
	uint64_t span = 0;

	for (long trace = 0; trace < traces; trace++) {
		const uint64_t root = span++;

		for (long i = 0; i < spans_per_trace; i++, span++) {
			lttng_ust_tracepoint(plain, begin, trace, span, root, 101);
			if (annotated) {
				lttng_ust_tracepoint(plain, values, trace, span, object, i);
				for (int mark = 0; mark < inner_timestamps; mark++)
					lttng_ust_tracepoint(plain, mark, trace, span, 60 + mark);
			}
			lttng_ust_tracepoint(plain, mark, trace, span, 0);
		}
	}
}

double cpu_ns()
{
	timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

} // namespace

int main(int argc, char **argv)
{
	const std::map<std::string, void (*)(long, bool)> tracers = {
		{ "libblkkin", libblkkin }, { "upstream", upstream }, { "lttng", lttng }
	};

	if (argc != 5 || !tracers.count(argv[1])) {
		fputs("usage: spans libblkkin|upstream|lttng bare|annotated THREADS SPANS\n", stderr);
		return 2;
	}
	const bool annotated = argv[2] == std::string("annotated");
	std::vector<std::thread> threads(std::stoi(argv[3]));
	const long traces = std::stol(argv[4]) / spans_per_trace / threads.size();

	blkkin_init("spans");
	ZTracer::ztrace_init();

	const double start = cpu_ns();
	for (auto &thread : threads)
		thread = std::thread(tracers.at(argv[1]), traces, annotated);
	for (auto &thread : threads)
		thread.join();
	printf("%.2f\n", (cpu_ns() - start) / (traces * spans_per_trace * threads.size()));
}
