/* SPDX-License-Identifier: MIT */
#include "os/features.h"

#include "os/log.h"

#include <stdatomic.h>
#include <stdlib.h>

static const char *const names[OS_FEATURES] = {
	[OS_PROCESS_MADVISE] = "process_madvise", [OS_MINCORE] = "mincore",
	[OS_WIPE_ON_FORK] = "wipeonfork",	  [OS_BPF] = "bpf",
	[OS_CSD_EVENTS] = "csd_events",
};

static _Atomic unsigned missing;

static bool disable(const char *name, size_t length)
{
	for (int i = 0; i < OS_FEATURES; i++) {
		if (strlen(names[i]) == length && !strncmp(names[i], name, length)) {
			os_feature_missing(i);
			return true;
		}
	}
	return false;
}

void os_features_init(void)
{
	const char *list = secure_getenv("ECOTLB_DISABLE");
	bool warned = false;

	while (list && *(list += strspn(list, ", "))) {
		size_t length = strcspn(list, ", ");

		if (!disable(list, length) && !warned) {
			os_log("ECOTLB_DISABLE: no feature is called '%.*s'; ignoring it",
			       (int)length, list);
			warned = true;
		}
		list += length;
	}
}

bool os_feature_allowed(enum os_feature feature)
{
	return !(atomic_load(&missing) & 1U << feature);
}

void os_feature_missing(enum os_feature feature)
{
	atomic_fetch_or(&missing, 1U << feature);
}
