/* SPDX-License-Identifier: MIT */
/* The options of `ecotlb run`, which reach the preload library as variables. */
#ifndef ECOTLB_INTERCEPT_SETTINGS_H
#define ECOTLB_INTERCEPT_SETTINGS_H

#include "util/units.h"

#define PRELOAD_NAME "libecotlb-preload.so"
#define FAR_PRELOAD_NAME "libecotlb-preload-far.so"

#define ASAN_ANY_ORDER "verify_asan_link_order=0"

#define JSON_VARIABLE "ECOTLB_JSON"
#define FAR_VARIABLE "ECOTLB_FAR"

enum setting_id {
	SETTING_HOLD,
	SETTING_EPOCH,
	SETTING_NO_REUSE,
	SETTING_FILES,
	SETTING_MADVISE,
	SETTING_MINIMAL_SYSCALLS,
	SETTING_STATS,
	/* See far_settings.h. */
	SETTING_LOCAL,
	SETTING_FAR_EPOCH,
	SETTING_DEADLINE,
	SETTINGS
};

struct setting {
	const char *variable;
	struct unit_rule rule;
	uint64_t otherwise;
};

extern const struct setting settings[SETTINGS];

/* Always gives a value. Returns the error of unit_parse(). */
int setting_parse(enum setting_id id, uint64_t *value);
/* The same, but returns false, after one warning, if the variable is bad. */
bool setting_read(enum setting_id id, uint64_t *value);

/* NULL unless far memory is asked for. */
const char *far_store_name(void);

#endif
