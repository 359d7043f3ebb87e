// SPDX-License-Identifier: MIT
// An application's requests and stages. Each is the thread's current span for its scope,
// so stages nest by themselves, and calls to librados and librbd go under them.
#ifndef BLKKIN_APP_HPP
#define BLKKIN_APP_HPP

#include <blkkin/app.h>

namespace blkkin::app {

// Makes a span current, such as one that another thread has handed over.
class Current {
public:
	explicit Current(const blkkin_context &span) { blkkin_current = span; }
	Current(const Current &) = delete;
	Current &operator=(const Current &) = delete;
	~Current() { blkkin_current = outer; }

private:
	const blkkin_context outer = blkkin_current;
};

class Request {
public:
	Request(blkkin_volume *service, const char *name, blkkin_op op = BLKKIN_OP_OTHER)
	{
		blkkin_request_begin(&request, service, BLKKIN_APP_REQUEST, op, 0, 0);
		enter(name);
	}
	Request(blkkin_volume *service, const char *name, blkkin_op op, blkkin_caller &caller)
	{
		blkkin_request_serve(&request, service, op, &caller);
		enter(name);
	}
	~Request() { blkkin_request_end(&request, error); }

	// The request will end with this positive errno.
	void fail(int number) { error = number; }

private:
	void enter(const char *name)
	{
		blkkin_name(&request.span, name);
		blkkin_current = request.span;
	}

	blkkin_request request{};
	int error = 0;
	Current restore{blkkin_current};
};

class Stage {
public:
	explicit Stage(const char *name, unsigned stage = BLKKIN_APP_WORK)
	{
		blkkin_begin_named(&span, &blkkin_current, stage, name);
		blkkin_current = span;
	}
	~Stage() { blkkin_end(&span); }

private:
	blkkin_context span{};
	Current restore{blkkin_current};
};

inline void tag(const char *key, const char *value) { blkkin_tag(&blkkin_current, key, value); }
inline void log(const char *text) { blkkin_log(&blkkin_current, text); }

} // namespace blkkin::app

#endif // BLKKIN_APP_HPP
