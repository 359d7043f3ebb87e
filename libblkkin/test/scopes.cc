// SPDX-License-Identifier: MIT
// The C++ classes end their spans with their scope.
#include <blkkin.hpp>

#include "capture.h"

int main()
{
	capture_start("sample all\n");
	{
		blkkin::Request request(blkkin_volume_open("a", "b", "c"), 100, BLKKIN_OP_FLUSH, 0, 0);
		blkkin::Span span(request.context(), 101);
		span.annotate(1, 5);
		span.next(102);
		span.annotate(2, "name");
	}
	capture_expect("100 op3 0+0 x1 a|b|c\n"
		       "  101 key1=5\n"
		       "  102 key2=name(4)\n");
}
