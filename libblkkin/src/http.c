/* SPDX-License-Identifier: MIT */
#include <blkkin/http.h>

#include <string.h>

#include "util.h"

#define BLANKS " \t"

/* Each take_*() passes what it takes, and returns whether that was there. */
static bool take_word(const char **text, const char *word)
{
	bool there = strncmp(*text, word, strlen(word)) == 0;

	*text += there ? strlen(word) : 0;
	return there;
}

static bool take_hex(const char **text, size_t digits, uint64_t *value)
{
	if (strspn(*text, HEX_DIGITS) < digits)
		return false;
	for (*value = 0; digits--; ++*text)
		*value = *value << 4 | (strchr(HEX_DIGITS, **text) - HEX_DIGITS);
	return true;
}

static bool take_trace_id(const char **text, bool wide, struct blkkin_caller *caller)
{
	return (!wide || take_hex(text, 16, &caller->trace_high)) &&
	       take_hex(text, 16, &caller->trace_low) && (caller->trace_high || caller->trace_low);
}

static bool take_b3_trace_id(const char **text, struct blkkin_caller *caller)
{
	return take_trace_id(text, strspn(*text, HEX_DIGITS) > 16, caller);
}

static bool take_span_id(const char **text, uint64_t *id)
{
	return take_hex(text, 16, id) && *id;
}

static bool take_decision(const char **text, const char *yes, const char *no,
			  struct blkkin_caller *caller)
{
	if (take_word(text, yes))
		caller->decision = BLKKIN_SAMPLED;
	else if (no && take_word(text, no))
		caller->decision = BLKKIN_NOT_SAMPLED;
	else
		return false;
	return true;
}

static const char *trimmed(const char *text)
{
	return text ? text + strspn(text, BLANKS) : "";
}

static bool at_end(const char *text)
{
	return !*trimmed(text);
}

/* A later version may have more fields. */
static bool read_traceparent(struct blkkin_caller *caller, const struct blkkin_headers_in *headers)
{
	const char *text = trimmed(headers->traceparent);
	uint64_t version, flags;

	if (!take_hex(&text, 2, &version) || version == 0xff || !take_word(&text, "-") ||
	    !take_trace_id(&text, true, caller) || !take_word(&text, "-") ||
	    !take_span_id(&text, &caller->span_id) || !take_word(&text, "-") ||
	    !take_hex(&text, 2, &flags))
		return false;
	caller->decision = flags & 1 ? BLKKIN_SAMPLED : BLKKIN_NOT_SAMPLED;
	return at_end(text) || (version > 0 && *text == '-');
}

/* "d" asks for debugging, which implies sampling. */
static bool take_b3_state(const char **text, struct blkkin_caller *caller)
{
	return take_decision(text, "1", "0", caller) || take_decision(text, "d", NULL, caller);
}

/* STATE, or TRACE-SPAN[-STATE[-PARENT]] */
static bool read_b3(struct blkkin_caller *caller, const struct blkkin_headers_in *headers)
{
	const char *text = trimmed(headers->b3);
	uint64_t parent;

	if (!take_b3_trace_id(&text, caller))
		return text == trimmed(headers->b3) && take_b3_state(&text, caller) && at_end(text);
	return take_word(&text, "-") && take_span_id(&text, &caller->span_id) &&
	       (!take_word(&text, "-") ||
		(take_b3_state(&text, caller) &&
		 (!take_word(&text, "-") || take_span_id(&text, &parent)))) &&
	       at_end(text);
}

/* The ids come together or not at all, and a decision may come without them. */
static bool read_x_b3(struct blkkin_caller *caller, const struct blkkin_headers_in *headers)
{
	const char *trace = trimmed(headers->x_b3_traceid), *span = trimmed(headers->x_b3_spanid);
	const char *sampled = trimmed(headers->x_b3_sampled), *flags = trimmed(headers->x_b3_flags);

	if ((*trace || *span) &&
	    !(take_b3_trace_id(&trace, caller) && take_span_id(&span, &caller->span_id)))
		return false;
	if (!take_decision(&sampled, "1", "0", caller))
		take_decision(&sampled, "true", "false", caller);
	if (take_word(&flags, "1") && at_end(flags))
		caller->decision = BLKKIN_SAMPLED;
	return at_end(trace) && at_end(span) && at_end(sampled) &&
	       (caller->span_id || caller->decision != BLKKIN_UNDECIDED);
}

enum blkkin_header_form blkkin_headers_read(struct blkkin_caller *caller,
					    const struct blkkin_headers_in *headers)
{
	static bool (*const readers[])(struct blkkin_caller *, const struct blkkin_headers_in *) = {
		[BLKKIN_TRACEPARENT] = read_traceparent,
		[BLKKIN_B3] = read_b3,
		[BLKKIN_X_B3] = read_x_b3,
	};

	*caller = (struct blkkin_caller){ 0 };
	for (enum blkkin_header_form form = BLKKIN_TRACEPARENT; form <= BLKKIN_X_B3; form++) {
		struct blkkin_caller found = { 0 };

		if (readers[form](&found, headers)) {
			*caller = found;
			return form;
		}
	}
	return BLKKIN_NO_HEADER;
}

void blkkin_headers_write(struct blkkin_headers_out *headers, const struct blkkin_caller *caller,
			  const struct blkkin_context *span)
{
	struct blkkin_caller next = *caller;
	char *end;

	if (blkkin_traced(span)) {
		if (!next.trace_high)
			next.trace_low = span->trace_id;
		next.span_id = span->span_id;
		next.decision = BLKKIN_SAMPLED;
	}
	*headers = (struct blkkin_headers_out){ 0 };
	if (next.decision != BLKKIN_UNDECIDED)
		headers->x_b3_sampled[0] = next.decision == BLKKIN_SAMPLED ? '1' : '0';
	if (!next.span_id)
		return;

	end = next.trace_high ? append_hex(headers->x_b3_traceid, next.trace_high) :
				headers->x_b3_traceid;
	append_hex(end, next.trace_low);
	append_hex(headers->x_b3_spanid, next.span_id);

	/* traceparent cannot leave the decision open. */
	if (next.decision == BLKKIN_UNDECIDED)
		return;
	end = append_hex(append_hex(stpcpy(headers->traceparent, "00-"), next.trace_high),
			 next.trace_low);
	end = append_hex(stpcpy(end, "-"), next.span_id);
	stpcpy(stpcpy(end, "-0"), headers->x_b3_sampled);
}
