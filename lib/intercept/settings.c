/* SPDX-License-Identifier: MIT */
#include "intercept/settings.h"

#include "far/pager.h"
#include "lazy/config.h"
#include "sys/log.h"

#include <stdlib.h>

const struct setting settings[SETTINGS] = {
	[SETTING_HOLD] = { "ECOTLB_HOLD", { UNIT_SIZE, LAZY_MIN_HOLD, LAZY_MAX_HOLD }, 0 },
	[SETTING_EPOCH] = { "ECOTLB_EPOCH", { UNIT_TIME, LAZY_MIN_EPOCH, LAZY_MAX_EPOCH }, 0 },
	[SETTING_NO_REUSE] = { "ECOTLB_NO_REUSE", { UNIT_SWITCH, 0, 1 }, 0 },
	[SETTING_FILES] = { "ECOTLB_FILES", { UNIT_SWITCH, 0, 1 }, 0 },
	[SETTING_MADVISE] = { "ECOTLB_MADVISE", { UNIT_SWITCH, 0, 1 }, 0 },
	[SETTING_MINIMAL_SYSCALLS] = { "ECOTLB_MINIMAL_SYSCALLS", { UNIT_SWITCH, 0, 1 }, 0 },
	[SETTING_STATS] = { "ECOTLB_STATS", { UNIT_SWITCH, 0, 1 }, 0 },
	[SETTING_LOCAL] = { "ECOTLB_LOCAL", { UNIT_SIZE, FAR_MIN_BUDGET, FAR_MAX_BYTES }, 0 },
	[SETTING_FAR_EPOCH] = { "ECOTLB_FAR_EPOCH",
				{ UNIT_TIME, FAR_MIN_EPOCH, FAR_MAX_EPOCH },
				FAR_DEFAULT_EPOCH },
	[SETTING_DEADLINE] = { "ECOTLB_DEADLINE",
			       { UNIT_TIME, FAR_MIN_DEADLINE, FAR_MAX_DEADLINE },
			       FAR_DEFAULT_DEADLINE },
};

int setting_parse(enum setting_id id, uint64_t *value)
{
	const char *text = secure_getenv(settings[id].variable);

	*value = settings[id].otherwise;
	return text && *text ? unit_parse(&settings[id].rule, text, value) : 0;
}

bool setting_read(enum setting_id id, uint64_t *value)
{
	const struct setting *setting = &settings[id];
	int error = setting_parse(id, value);

	if (error)
		os_log("%s: '%.64s' %s; using %s", setting->variable,
		       secure_getenv(setting->variable), unit_complaint(&setting->rule, error).text,
		       id <= SETTING_EPOCH ? "the default"
					   : unit_format(setting->rule.kind, *value).text);
	return !error;
}

const char *far_store_name(void)
{
	const char *name = secure_getenv(FAR_VARIABLE);

	return name && *name ? name : NULL;
}
