/* SPDX-License-Identifier: MIT */
/* vlmc manages volumes from the command line. */
#include <errno.h>
#include <getopt.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

#include "format/map.h"
#include "peer/config.h"
#include "transport/outbox.h"

#define LIST_BUFFER (15u << 20)

static const char usage[] =
	"Usage: vlmc [-c FILE] VERB ...\n"
	"\n"
	"  create [-s MiB] [--snap SNAPSHOT] [--block-size BYTES] NAME\n"
	"                          make a blank volume, or a clone of SNAPSHOT\n"
	"  snapshot NAME SNAPSHOT  make a read-only copy\n"
	"  resize -s MiB NAME      grow a volume\n"
	"  rename NAME NEW\n"
	"  remove NAME             also: rm\n"
	"  info NAME               print the size\n"
	"  list                    print all volumes and snapshots; also: ls\n"
	"  open NAME, close NAME   load the map under this host's lock, or give both up\n"
	"  lock NAME               take only the lock\n"
	"  unlock [-f] NAME        give it up; with -f, break that of a host that is dead\n"
	"  status                  say which daemons run, and fail unless all do\n"
	"\n"
	"  -c, --config FILE       default: " DEFAULT_CONFIG "\n"
	"\n"
	"A size may have a fraction or a unit, as in 0.5 or 20G.\n";

static struct {
	uint64_t size, block_size;
	const char *parent;
	bool force;
} options;

static struct link connection;
static struct outbox outbox;
static unsigned int vlmcd_port, mapperd_port, maps_port;

static bool running(unsigned int port)
{
	int server = segment_server(&connection.segment, port);

	return server >= 0 && segment_alive(&connection.segment, server);
}

/* Returns the answered request, which the caller may outbox_put(). */
static struct request *ask(unsigned int port, struct call call, const char *target,
			   const char *other)
{
	struct request *request = outbox_get(&outbox, call.length);

	if (!running(port))
		die("the daemon on port %u is not running; see vlmc status", port);
	if (!request)
		die("a daemon that is not running holds all the buffers");
	call.data = request->call->data;
	name_copy(call.target, target);
	name_copy(call.other, other ? other : "");
	*request->call = call;
	outbox_call(&outbox, request, port);
	return request;
}

static struct request *must(struct request *request)
{
	if (request->reply.error)
		die("%s", request->reply.text);
	return request;
}

static struct request *order(unsigned int port, enum op op, const char *target, const char *other)
{
	return must(ask(port, (struct call){ .op = op }, target, other));
}

static void refuse_if_in_use(const char *name)
{
	if (segment_volume_in_use(&connection.segment, name))
		die("%s is in use on this host", name);
}

static void create(char **names)
{
	struct call call = { OP_CREATE, .block_size = options.block_size, .offset = options.size };

	if (!options.size && !options.parent)
		die("create needs --size or --snap");
	if (options.block_size && options.parent)
		die("a clone has its snapshot's block size");
	must(ask(mapperd_port, call, names[0], options.parent));
}

static void snapshot(char **names)
{
	order(vlmcd_port, OP_SNAPSHOT, names[0], names[1]);
	printf("Snapshot name: %s\n", names[1]);
}

static void resize(char **names)
{
	if (!options.size)
		die("resize needs --size");
	must(ask(mapperd_port, (struct call){ OP_GROW, .offset = options.size }, names[0], NULL));
}

static void rename_volume(char **names)
{
	refuse_if_in_use(names[0]);
	order(vlmcd_port, OP_RENAME, names[0], names[1]);
	printf("Renamed %s to %s\n", names[0], names[1]);
}

static void remove_volume(char **names)
{
	refuse_if_in_use(names[0]);
	order(vlmcd_port, OP_REMOVE, names[0], NULL);
}

static void info(char **names)
{
	uint64_t size = order(mapperd_port, OP_INFO, names[0], NULL)->reply.value;

	printf("Volume %s: size: %" PRIu64 "\n", names[0], size);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void print_if_live(const char *name)
{
	struct call call = { OP_READ, CALL_METADATA, .length = MAP_HEADER_SIZE };
	struct request *request = ask(maps_port, call, name, NULL);
	struct reply *reply = &request->reply;
	struct header header;

	if (reply->error || !header_decode(&header, name, request->data, reply->value, reply))
		warnx("%s", reply->text);
	else if (!(header.flags & HEADER_DELETED))
		puts(name);
	outbox_put(&outbox, request);
}

static void list(char **unused)
{
	struct request *all =
		must(ask(maps_port, (struct call){ OP_LIST, .length = LIST_BUFFER }, "", NULL));
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (char *name = all->data; name < (char *)all->data + all->reply.value;
	     name += strlen(name) + 1)
		g_ptr_array_add(names, name);
	g_ptr_array_sort(names, compare_names);
	for (unsigned int i = 0; i < names->len; i++)
		print_if_live(names->pdata[i]);
}

static void open_volume(char **names)
{
	order(vlmcd_port, OP_OPEN, names[0], NULL);
	puts("Volume opened");
}

static void close_volume(char **names)
{
	order(vlmcd_port, OP_CLOSE, names[0], NULL);
	puts("Volume closed");
}

static void lock(char **names)
{
	order(maps_port, OP_ACQUIRE, names[0], NULL);
	puts("Volume locked");
}

/* Closing comes first, so that this host's mapperd does not go on writing without the lock. */
static void unlock(char **names)
{
	struct call close = { .op = OP_CLOSE };
	struct call release = { .op = OP_RELEASE, .flags = options.force ? CALL_FORCE : 0 };
	bool closed = running(vlmcd_port) && running(mapperd_port) &&
		      !ask(vlmcd_port, close, names[0], NULL)->reply.error;

	if (!closed || options.force) {
		struct request *request = ask(maps_port, release, names[0], NULL);

		if (!closed || request->reply.error != ENOLCK)
			must(request);
	}
	puts("Volume unlocked");
}

static void status(char **unused)
{
	g_auto(GStrv) roles = config_roles();
	bool all = true;

	for (char **role = roles; *role; role++) {
		bool runs = running(config_port(*role, "portno_start"));

		printf("%s: %s\n", *role, runs ? "running" : "not running");
		all &= runs;
	}
	if (!all)
		die("not all daemons are running");
}

static const struct verb {
	const char *name;
	void (*run)(char **names);
	int names;
	const char *options; /* those that it takes, by their values in read_options() */
} verbs[] = {
	{ "create", create, 1, "spb" },	  { "snapshot", snapshot, 2, "" },
	{ "resize", resize, 1, "s" },	  { "rename", rename_volume, 2, "" },
	{ "remove", remove_volume, 1, "" }, { "rm", remove_volume, 1, "" },
	{ "info", info, 1, "" },	  { "list", list, 0, "" },
	{ "ls", list, 0, "" },		  { "open", open_volume, 1, "" },
	{ "close", close_volume, 1, "" }, { "lock", lock, 1, "" },
	{ "unlock", unlock, 1, "f" },	  { "status", status, 0, "" },
};

static const struct verb *find_verb(const char *name)
{
	if (g_strv_contains((const char *[]){ "map", "unmap", "showmapped", NULL }, name))
		die("%s needs blktap, which is not supported; attach the volume through QEMU", name);
	if (!strcmp(name, "hash"))
		die("hash is not supported");
	for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
		if (!strcmp(verbs[i].name, name))
			return &verbs[i];
	die("there is no verb '%s'; see vlmc --help", name);
}

/* A number in units of 2^@shift bytes, unless it has a unit of its own. */
static uint64_t parse_size(const char *text, unsigned int shift, uint64_t most)
{
	static const char units[] = "BKMGT";
	g_auto(GStrv) parts = g_regex_split_simple(
		"^([0-9]+(?:\\.[0-9]+)?)(?:(B)|([KMGT])(?:iB)?)?$", text, G_REGEX_CASELESS, 0);
	g_autofree char *unit = NULL;
	double bytes;

	if (g_strv_length(parts) < 2)
		die("'%s' is not a size, such as 1024 or 1G", text);
	unit = g_strjoinv("", parts + 2);
	if (unit[0])
		shift = 10 * (strchr(units, g_ascii_toupper(unit[0])) - units);
	bytes = g_ascii_strtod(parts[1], NULL) * (UINT64_C(1) << shift);
	if (bytes < 1 || bytes > most)
		die("the size %s is out of range", text);
	return bytes;
}

/* Returns the configuration's path, and notes in @given which other options there were. */
static const char *read_options(int argc, char **argv, GString *given)
{
	static const struct option known[] = {
		{ "config", required_argument, NULL, 'c' }, { "size", required_argument, NULL, 's' },
		{ "snap", required_argument, NULL, 'p' },   { "block-size", required_argument, NULL, 'b' },
		{ "force", no_argument, NULL, 'f' },	    { "help", no_argument, NULL, 'h' },
		{ "assume_v0", no_argument, NULL, 'v' },    { "v0_size", required_argument, NULL, 'v' },
		{ "readonly", no_argument, NULL, 'r' },	    { 0 },
	};
	const char *config = DEFAULT_CONFIG;
	int option;

	/* v and r take what follows them in -v0 and -ro as their argument. */
	while ((option = getopt_long(argc, argv, "c:s:fhv::r::", known, NULL)) != -1) {
		switch (option) {
		case 'c':
			config = optarg;
			continue;
		case 's':
			options.size = parse_size(optarg, 20, UINT64_C(1) << 53);
			break;
		case 'b':
			options.block_size = parse_size(optarg, 0, MAX_BLOCK_SIZE);
			break;
		case 'p':
			options.parent = optarg;
			break;
		case 'f':
			options.force = true;
			break;
		case 'r':
			break;
		case 'v':
			die("version 0 maps are not supported; only version 2 is");
		case 'h':
			fputs(usage, stdout);
			exit(0);
		default:
			die("see vlmc --help");
		}
		g_string_append_c(given, option);
	}
	return config;
}

static void check_name(const char *name)
{
	struct reply reply;

	if (name && !check_volume_name(name, &reply))
		die("%s", reply.text);
}

static void attach(const char *config)
{
	struct reply reply;

	config_load(config);
	vlmcd_port = config_port(config_role("vlmcd"), "portno_start");
	mapperd_port = config_port(config_role("mapperd"), "portno_start");
	maps_port = config_port(config_role("mapperd"), "blockerm_port");
	if (!link_open(&connection, config_segment(), "", NULL, &reply))
		die("%s", reply.text);
	outbox_init(&outbox, &connection);
}

int main(int argc, char **argv)
{
	g_autoptr(GString) given = g_string_new("");
	const char *config = read_options(argc, argv, given);
	const struct verb *verb;

	if (optind == argc)
		die("name a verb; see vlmc --help");
	verb = find_verb(argv[optind++]);
	if (argc - optind != verb->names)
		die("%s takes %d names, not %d; see vlmc --help", verb->name, verb->names,
		    argc - optind);
	if (strspn(given->str, verb->options) != given->len)
		die("%s does not take all of these options; see vlmc --help", verb->name);
	for (int i = optind; i < argc; i++)
		check_name(argv[i]);
	check_name(options.parent);

	attach(config);
	verb->run(argv + optind);
	if (fflush(stdout) != 0)
		die("cannot write the output: %m");
	return 0;
}
