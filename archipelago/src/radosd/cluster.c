/* SPDX-License-Identifier: MIT */
#include "radosd/cluster.h"

#include <inttypes.h>

#include "transport/inbox.h"

#define REMEMBERED 64
#define CONNECT_TIMEOUT "20"
#define BLOCKLIST_SECONDS 3600

/* Kept in the segment. An instance counts once it is whole, so a kill cannot tear one. */
struct history {
	_Atomic uint32_t count;
	struct instance {
		char client[32];
		char address[88];
	} instances[REMEMBERED];
};

_Static_assert(sizeof(struct history) <= MEMO_SIZE, "the history fits");

rados_ioctx_t pool;
static rados_t cluster;

static void must(int result, const char *what)
{
	if (result < 0)
		die("cannot %s: %s", what, g_strerror(-result));
}

void cluster_connect(void)
{
	const char *name = config_required_text(peer.role, "pool");
	g_autofree char *opening = g_strconcat("open the pool ", name, NULL);

	must(rados_create(&cluster, config_text(peer.role, "cephx_id")), "start librados");
	must(rados_conf_set(cluster, "client_mount_timeout", CONNECT_TIMEOUT), "set a timeout");
	must(rados_conf_read_file(cluster, config_text(peer.role, "ceph_conf")), "read ceph.conf");
	must(rados_conf_parse_env(cluster, NULL), "read CEPH_ARGS");
	must(rados_connect(cluster), "connect to Ceph");
	must(rados_ioctx_create(cluster, name, &pool), opening);
}

void cluster_disconnect(void)
{
	rados_ioctx_destroy(pool);
	rados_shutdown(cluster);
}

static struct history *history(void)
{
	return (struct history *)peer.link.self->memo;
}

/*
 * A dead process's write may still sit in a socket or in an OSD's queue, and would undo
 * later ones. An OSD refuses it once it has a map that blocklists the sender, and takes
 * none of our writes with an older map than ours.
 */
static void fence(const struct instance *instance)
{
	g_autofree char *address = g_strndup(instance->address, sizeof(instance->address));

	warnx("blocklisting %s, which died with requests in flight", address);
	must(rados_blocklist_add(cluster, address, BLOCKLIST_SECONDS),
	     "blocklist the previous radosd, which needs the cap mon 'profile rbd'");
	must(rados_wait_for_latest_osdmap(cluster), "get the OSD map");
}

void cluster_take_over(void)
{
	uint32_t count = history()->count;
	struct instance *self = &history()->instances[count % REMEMBERED];
	g_autofree char *address = NULL;

	if (count && inbox_interrupted(&peer.link))
		fence(&history()->instances[(count - 1) % REMEMBERED]);
	must(rados_getaddrs(cluster, &address), "get this client's address");
	g_strlcpy(self->address, address, sizeof(self->address));
	g_snprintf(self->client, sizeof(self->client), "client.%" PRIu64,
		   rados_get_instance_id(cluster));
	history()->count = count + 1;
}

bool cluster_is_ours(const char *client)
{
	for (unsigned int i = 0; i < MIN(history()->count, REMEMBERED); i++) {
		const struct instance *instance = &history()->instances[i];

		if (!strncmp(instance->client, client, sizeof(instance->client)))
			return true;
	}
	return false;
}

bool cluster_check(struct job *job, int result, const char *verb, const char *object)
{
	return result >= 0 || fail(&job->reply, -result, "cannot %s the object %s: %s", verb, object,
				   g_strerror(-result));
}
