/* SPDX-License-Identifier: MIT */
#include "control.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "clock.h"
#include "kernel_protocol.h"
#include "util.h"

#define DEFAULT_PATH "/etc/blkkin/control"
#define MAX_BYTES (1024 * 1024)
#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct rule {
	struct sampling sampling;
	/* At most one is set. */
	const char *vm;
	const char *volume;
};

struct settings {
	char *text; /* Holds the rules' names. */
	struct rule *rules;
	size_t rule_count;
	uint64_t keep_slower_than;
	bool root_osd;
	bool bursts;
};

static const struct sampling default_sampling = { SAMPLE_PER_SECOND, 10 };

static char *path;
static struct stat last_seen;
static struct settings settings;

static char *take_word(char **line)
{
	char *word = *line + strspn(*line, BLANKS);
	char *end = word + strcspn(word, BLANKS);

	*line = end + strspn(end, BLANKS);
	*end = '\0';
	return word;
}

/* Returns what follows a number from 1 to 2^32 - 1, or NULL if there is none. */
static const char *take_count(const char *text, uint32_t *count)
{
	uint64_t value = 0;

	while (*text >= '0' && *text <= '9' && value <= UINT32_MAX)
		value = value * 10 + (*text++ - '0');
	*count = value;
	return value >= 1 && value <= UINT32_MAX ? text : NULL;
}

static bool parse_sampling(const char *word, struct sampling *sampling)
{
	const char *rest;

	*sampling = (struct sampling){ strcmp(word, "off") ? SAMPLE_ONE_IN : SAMPLE_OFF, 1 };
	if (!strcmp(word, "off") || !strcmp(word, "all"))
		return true;
	if (!strncmp(word, "1/", 2) && (rest = take_count(word + 2, &sampling->n)))
		return !*rest;
	sampling->mode = SAMPLE_PER_SECOND;
	rest = take_count(word, &sampling->n);
	return rest && !strcmp(rest, "/s");
}

/* The parsers return NULL, or what is wrong. */
static const char *parse_rule(char *line, struct rule *rule)
{
	const char *scope;

	if (!parse_sampling(take_word(&line), &rule->sampling))
		return "a sample is off, all, 1/N or N/s";
	scope = take_word(&line);
	if (!strcmp(scope, "vm") && *line)
		rule->vm = line;
	else if (!strcmp(scope, "volume") && *line)
		rule->volume = line;
	else if (*scope)
		return "only `vm NAME` or `volume NAME` may follow a sample";
	return NULL;
}

static const char *parse_time(const char *text, uint64_t *ns)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = { { "ns", 1 }, { "us", 1000 }, { "ms", NS_PER_MS }, { "s", NS_PER_S } };
	/* Not strtod(), which follows the host program's locale. */
	double value = 0, place = 1;

	for (; *text >= '0' && *text <= '9'; text++)
		value = value * 10 + (*text - '0');
	if (*text == '.')
		for (text++; *text >= '0' && *text <= '9'; text++)
			value += (*text - '0') * (place /= 10);
	text += strspn(text, BLANKS);
	for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++) {
		double total = value * units[i].ns;

		if (!strcmp(text, units[i].name) && total >= 1 && total <= 86400.0 * NS_PER_S) {
			*ns = total + 0.5;
			return NULL;
		}
	}
	return "a time is from 1ns to a day, in ns, us, ms or s";
}

static const char *parse_line(char *line, struct settings *parsed)
{
	char *end = line + strlen(line);
	const char *name;

	while (end > line && strchr(BLANKS, end[-1]))
		*--end = '\0';
	name = take_word(&line);
	if (!*name || *name == '#')
		return NULL;
	if (!strcmp(name, "sample"))
		return parse_rule(line, &parsed->rules[parsed->rule_count++]);
	if (!strcmp(name, "keep-slower-than"))
		return parse_time(line, &parsed->keep_slower_than);
	if (!strcmp(name, "root")) {
		parsed->root_osd = !strcmp(line, "osd");
		return parsed->root_osd || !strcmp(line, "client") ? NULL : "a root is client or osd";
	}
	if (!strcmp(name, "bursts")) {
		parsed->bursts = !strcmp(line, "on");
		return parsed->bursts || !strcmp(line, "off") ? NULL : "bursts are on or off";
	}
	return "a setting is `sample`, `keep-slower-than`, `root` or `bursts`";
}

static bool parse(struct settings *parsed)
{
	char *rest = parsed->text, *line;
	size_t lines = 1;

	for (const char *c = rest; *c; c++)
		lines += *c == '\n';
	parsed->rules = calloc(lines + 1, sizeof(*parsed->rules));
	if (!parsed->rules)
		return false;
	parsed->rules[parsed->rule_count++].sampling = default_sampling;

	if (!strncmp(rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		rest += strlen(BYTE_ORDER_MARK);
	for (size_t number = 1; (line = strsep(&rest, "\n")); number++) {
		const char *problem = parse_line(line, parsed);

		if (problem) {
			complain("%s:%zu: %s; the earlier settings stay", path, number, problem);
			return false;
		}
	}
	return true;
}

static bool load(struct settings *parsed, size_t size)
{
	ssize_t length = -EFBIG;

	if (size <= MAX_BYTES)
		length = (parsed->text = malloc(size + 1)) ? read_text(path, parsed->text, size + 1) :
							     -ENOMEM;
	if (length >= 0 && strlen(parsed->text) == (size_t)length)
		return parse(parsed);
	complain("%s: %s; the earlier settings stay", path,
		 length < 0 ? strerror(-length) : "this is not UTF-8 text");
	return false;
}

static void release(struct settings *old)
{
	free(old->text);
	free(old->rules);
}

bool control_init(void)
{
	const char *named = secure_getenv("BLKKIN_CONTROL");

	/* Absolute, since a daemon changes its directory; its links may change too. */
	if (!named)
		named = DEFAULT_PATH;
	if (stat(named, &(struct stat){ 0 }) < 0)
		return false;
	path = named[0] == '/' ? strdup(named) : realpath(named, NULL);
	return path != NULL;
}

bool control_refresh(void)
{
	struct settings parsed = { 0 };
	struct stat now = { 0 };
	bool exists = stat(path, &now) == 0;

	if (now.st_ino == last_seen.st_ino && now.st_size == last_seen.st_size &&
	    now.st_ctim.tv_sec == last_seen.st_ctim.tv_sec &&
	    now.st_ctim.tv_nsec == last_seen.st_ctim.tv_nsec)
		return false;
	last_seen = now;

	/* Without the file there is no rule, and so no sampling. */
	if (exists && !load(&parsed, now.st_size)) {
		release(&parsed);
		return false;
	}
	release(&settings);
	settings = parsed;
	return true;
}

void control_forget(void)
{
	/* No file has this size, so the next refresh finds a change. */
	last_seen.st_size = -1;
	settings = (struct settings){ 0 };
}

/* A denser sample does not fit into a burst. */
static struct sampling in_bursts(struct sampling sampling)
{
	if (sampling.mode == SAMPLE_ONE_IN && sampling.n >= KERNEL_BURST_PARTS)
		sampling.mode = SAMPLE_IN_BURSTS;
	return sampling;
}

struct sampling control_sampling(const char *vm, const char *volume)
{
	for (size_t i = settings.rule_count; i-- > 0;) {
		const struct rule *rule = &settings.rules[i];

		if ((!rule->vm || !strcmp(rule->vm, vm)) &&
		    (!rule->volume || !strcmp(rule->volume, volume)))
			return settings.bursts ? in_bursts(rule->sampling) : rule->sampling;
	}
	return (struct sampling){ SAMPLE_OFF, 0 };
}

bool control_samples(void)
{
	for (size_t i = settings.rule_count; i-- > 0;) {
		const struct rule *rule = &settings.rules[i];

		if (rule->sampling.mode != SAMPLE_OFF || (!rule->vm && !rule->volume))
			return rule->sampling.mode != SAMPLE_OFF;
	}
	return false;
}

uint64_t control_keep_slower_than(void)
{
	return settings.keep_slower_than;
}

bool control_root_osd(void)
{
	return settings.root_osd;
}

bool control_bursts(void)
{
	return settings.bursts;
}
