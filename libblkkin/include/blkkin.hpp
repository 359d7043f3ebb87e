// SPDX-License-Identifier: MIT
// Spans and requests that end with their scope.
#ifndef BLKKIN_HPP
#define BLKKIN_HPP

#include <string_view>

#include <blkkin.h>

namespace blkkin {

class Span {
public:
	Span(const blkkin_context &parent, unsigned stage) { blkkin_begin(&span, &parent, stage); }
	Span(const Span &) = delete;
	Span &operator=(const Span &) = delete;
	~Span() { end(); }

	const blkkin_context &context() const { return span; }
	void next(unsigned stage) { blkkin_next(&span, stage); }
	void end() { blkkin_end(&span); }
	void mark(unsigned mark) const { blkkin_mark(&span, mark); }
	void annotate(unsigned key, int64_t value) const { blkkin_value(&span, key, value); }
	void annotate(unsigned key, std::string_view text) const
	{
		blkkin_text(&span, key, text.data(), text.size());
	}
	void link(const blkkin_context &to) const { blkkin_link(&span, &to); }

private:
	blkkin_context span{};
};

class Request {
public:
	Request(blkkin_volume *volume, unsigned stage, blkkin_op op, uint64_t offset, uint64_t bytes)
	{
		blkkin_request_begin(&request, volume, stage, op, offset, bytes);
	}
	Request(const Request &) = delete;
	Request &operator=(const Request &) = delete;
	~Request() { end(0); }

	const blkkin_context &context() const { return request.span; }
	void end(int error) { blkkin_request_end(&request, error); }

private:
	blkkin_request request{};
};

} // namespace blkkin

#endif // BLKKIN_HPP
