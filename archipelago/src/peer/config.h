/* SPDX-License-Identifier: MIT */
/* archipelago.conf. A fault in it ends the program with a message that names the setting. */
#pragma once

#include <err.h>
#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_CONFIG "/etc/archipelago/archipelago.conf"

/* Every program ends with this status after an error. */
#define die(...) errx(255, __VA_ARGS__)

/* In place of a fallback. */
#define REQUIRED (-1)

void config_load(const char *path);

/* NULL if it is not set. */
const char *config_text(const char *section, const char *key);
const char *config_required_text(const char *section, const char *key);
unsigned int config_number(const char *section, const char *key, int fallback, unsigned int least,
			   unsigned int most);
unsigned int config_port(const char *section, const char *key);
bool config_switch(const char *section, const char *key, bool fallback);

const char *config_segment(void);

/* Free it with g_strfreev(). */
char **config_roles(void);

/* The first role that has this type. */
const char *config_role(const char *type);
