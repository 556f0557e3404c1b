/* SPDX-License-Identifier: MIT */
/* The options of `ecotlb run`, which reach the preload library as variables. */
#ifndef ECOTLB_PRELOAD_SETTINGS_H
#define ECOTLB_PRELOAD_SETTINGS_H

#include "os/units.h"

#define JSON_VARIABLE "ECOTLB_JSON"

enum setting_id {
	SETTING_HOLD,
	SETTING_EPOCH,
	SETTING_NO_REUSE,
	SETTING_MADVISE,
	SETTING_MINIMAL_SYSCALLS,
	SETTING_STATS,
	SETTINGS
};

struct setting {
	const char *variable;
	struct unit_rule rule;
	uint64_t otherwise;
};

extern const struct setting settings[SETTINGS];

/* Always gives a value. Returns false, after one warning, if the variable is bad. */
bool setting_read(enum setting_id id, uint64_t *value);

#endif
