/* SPDX-License-Identifier: MIT */
#include "peer/config.h"

#include <glib.h>
#include <ini.h>

#include "transport/segment.h"

/* Those from blktap_enabled on have no effect. They are known, so that existing files work. */
static const char *const known_keys[] = {
	"user", "group", "umask", "segment_name", "segment_size", "peer_timeout", "roles", "type",
	"portno_start", "portno_end", "nr_ops", "log_level", "archip_dir", "fdcache", "direct",
	"lock_dir", "unique_str", "pool", "cephx_id", "ceph_conf", "blockerb_port", "blockerm_port",
	"blocker_port", "mapper_port", "blktap_enabled", "segment_ports", "segment_dynports",
	"vtool_start", "vtool_end", "order", "nr_threads", "threshold", "pithos_migrate", NULL,
};

static const char *file;
static GHashTable *settings;

static char *setting_name(const char *section, const char *key)
{
	g_autofree char *name = g_strdup_printf("[%s] %s", section, key);

	return g_ascii_strdown(name, -1);
}

static int remember(void *unused, const char *section, const char *key, const char *value)
{
	g_autofree char *lower = g_ascii_strdown(key, -1);

	if (!g_strv_contains(known_keys, lower))
		die("%s: [%s] %s is not a known setting", file, section, key);
	g_hash_table_replace(settings, setting_name(section, key), g_strdup(value));
	return true;
}

void config_load(const char *path)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *text = NULL;
	gsize length;
	int line;

	file = path;
	settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	if (!g_file_get_contents(path, &text, &length, &error))
		die("%s", error->message);
	if (strlen(text) != length)
		die("%s is not UTF-8 text", path);
	ini_allow_multiline = false;
	ini_inline_comment_prefixes = (char *)";#";
	ini_max_line = 8192;
	line = ini_parse_string(text, remember, NULL);
	if (line)
		die("%s: line %d is neither [section] nor key=value", path, line);
}

const char *config_text(const char *section, const char *key)
{
	g_autofree char *name = setting_name(section, key);
	const char *value = g_hash_table_lookup(settings, name);

	return value && value[0] ? value : NULL;
}

const char *config_required_text(const char *section, const char *key)
{
	const char *value = config_text(section, key);

	if (!value)
		die("%s: [%s] needs the setting %s", file, section, key);
	return value;
}

/* Decimal, or octal as 0o27 or 027. */
unsigned int config_number(const char *section, const char *key, int fallback, unsigned int least,
			   unsigned int most)
{
	const char *value;
	guint64 number;

	if (fallback != REQUIRED && !config_text(section, key))
		return fallback;
	value = config_required_text(section, key);
	if (!g_ascii_string_to_unsigned(value + (g_str_has_prefix(value, "0o") ? 2 : 0),
					value[0] == '0' ? 8 : 10, least, most, &number, NULL))
		die("%s: [%s] %s is '%s', not a number from %u to %u", file, section, key, value,
		    least, most);
	return number;
}

unsigned int config_port(const char *section, const char *key)
{
	return config_number(section, key, REQUIRED, 0, PORTS - 1);
}

bool config_switch(const char *section, const char *key, bool fallback)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };
	const char *value = config_text(section, key);

	if (!value)
		return fallback;
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		if (!g_ascii_strcasecmp(value, words[i]))
			return i % 2;
	die("%s: [%s] %s is '%s', not True or False", file, section, key, value);
}

const char *config_segment(void)
{
	const char *name = config_text("XSEG", "SEGMENT_NAME");

	return name ? name : DEFAULT_SEGMENT;
}

char **config_roles(void)
{
	return g_regex_split_simple("[\\s,]+", config_required_text("PEERS", "ROLES"), 0, 0);
}

const char *config_role(const char *type)
{
	g_auto(GStrv) roles = config_roles();

	for (char **role = roles; *role; role++)
		if (!g_strcmp0(config_text(*role, "type"), type))
			return g_intern_string(*role);
	die("%s: none of [PEERS] ROLES has the type %s", file, type);
}
