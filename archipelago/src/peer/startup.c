/* SPDX-License-Identifier: MIT */
/* From the command line to a bound port. */
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "peer/internal.h"

#define MIN_SEGMENT_MIB 128
#define MAX_SEGMENT_MIB (MAX_ENDPOINTS * (REGION_SIZE >> 20))

static void read_arguments(int argc, char **argv)
{
	static char *path;
	static const GOptionEntry options[] = {
		{ "config", 'c', 0, G_OPTION_ARG_FILENAME, &path, "Default: " DEFAULT_CONFIG, "FILE" },
		{ 0 },
	};
	g_autoptr(GOptionContext) context = g_option_context_new("ROLE");
	g_autoptr(GError) error = NULL;

	g_option_context_set_summary(context, "Serves ROLE, a section of the configuration.");
	g_option_context_add_main_entries(context, options, NULL);
	if (!g_option_context_parse(context, &argc, &argv, &error))
		die("%s", error->message);
	if (argc != 2)
		die("name one role; see --help");
	peer.role = argv[1];
	config_load(path ? path : DEFAULT_CONFIG);
}

static void drop_privileges(void)
{
	const char *user_name = config_text("ARCHIPELAGO", "USER");
	const char *group_name = config_text("ARCHIPELAGO", "GROUP");
	const struct passwd *user = user_name ? getpwnam(user_name) : NULL;
	const struct group *group = group_name ? getgrnam(group_name) : NULL;
	gid_t gid = group ? group->gr_gid : user ? user->pw_gid : getegid();

	if (user_name && !user)
		die("there is no user %s", user_name);
	if (group_name && !group)
		die("there is no group %s", group_name);
	if (gid != getegid() && setgid(gid) != 0)
		die("cannot change to the configured group: %m");
	if (user && user->pw_uid != geteuid() &&
	    (initgroups(user_name, gid) != 0 || setuid(user->pw_uid) != 0))
		die("cannot change to the user %s: %m", user_name);
}

static void allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

void peer_init(const struct peer_type *type, int argc, char **argv)
{
	struct binding *binding = &peer.binding;
	const char *configured;

	peer_type = type;
	read_arguments(argc, argv);
	configured = config_required_text(peer.role, "type");
	if (strcmp(configured, type->name))
		die("the role %s has the type %s, and this program serves %s", peer.role, configured,
		    type->name);
	binding->first_port = config_port(peer.role, "portno_start");
	binding->last_port = config_number(peer.role, "portno_end", binding->first_port,
					   binding->first_port, PORTS - 1);
	binding->size_mib =
		config_number("XSEG", "SEGMENT_SIZE", 2048, MIN_SEGMENT_MIB, MAX_SEGMENT_MIB);
	binding->patience_ms = config_number("XSEG", "PEER_TIMEOUT", 30, 1, 86400) * 1000;
	peer.nr_ops = config_number(peer.role, "nr_ops", 512, 1, 65536);
	peer_log_level = config_number(peer.role, "log_level", LOG_ERRORS, 0, 3);

	umask(config_number(peer.role, "umask", config_number("ARCHIPELAGO", "UMASK", 007, 0, 0777),
			    0, 0777));
	allow_many_files();
	drop_privileges();
}

void peer_attach(void)
{
	struct reply reply;

	if (!link_open(&peer.link, config_segment(), peer.role, &peer.binding, &reply))
		die("%s", reply.text);
	outbox_init(&peer.outbox, &peer.link);
	while (outbox_predecessor_busy(&peer.outbox))
		g_usleep(10 * G_TIME_SPAN_MILLISECOND);
}
