/* SPDX-License-Identifier: MIT */
#include "intercept/far_settings.h"

#include "sys/proc.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* A store that was empty when this tree of processes began: a file's identity, the number of
 * seccomp filters then, and the name. */
#define CHECKED_VARIABLE "ECOTLB_FAR_CHECKED"

/* What --local auto leaves of the cgroup's limit for memory that is not far: a quarter, or this. */
#define LEAST_HEADROOM (32 * MIB)

int far_evict_named(const char *name)
{
	static const char *const names[] = { [ECOTLB_FAR_LAZY] = "lazy",
					     [ECOTLB_FAR_SYNC] = "sync",
					     [ECOTLB_FAR_PIPELINED] = "pipelined",
					     [ECOTLB_FAR_BATCHED] = "batched" };

	for (int i = 0; i < (int)ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i]))
			return i;
	}
	return -1;
}

static int read_value(enum setting_id id, uint64_t *value, struct far_reason *why)
{
	const struct setting *setting = &settings[id];
	int error = setting_parse(id, value);

	if (!*value && !error)
		return give_reason(why, -EINVAL, "far memory needs a budget: --local SIZE, or %s",
				   setting->variable);
	return error ? give_reason(why, error, "%s: '%.64s' %s", setting->variable,
				   secure_getenv(setting->variable),
				   unit_complaint(&setting->rule, error).text)
		     : 0;
}

static int read_budget(uint64_t *budget, struct far_reason *why)
{
	uint64_t limit;

	if (strcmp(secure_getenv(settings[SETTING_LOCAL].variable) ?: "", LOCAL_AUTO) != 0)
		return read_value(SETTING_LOCAL, budget, why);
	limit = os_cgroup_memory_limit();
	/* The old hierarchy writes "no limit" as a number just under 2^63. */
	if (!limit || limit > INT64_MAX / 2)
		return give_reason(why, -EINVAL,
				   "--local auto needs a cgroup with a memory limit; give a size");
	if (limit < LEAST_HEADROOM + FAR_MIN_BUDGET)
		return give_reason(why, -EINVAL,
				   "--local auto: the cgroup's limit of %s is too low; give a size",
				   unit_format(UNIT_SIZE, limit).text);
	*budget = min_u64(limit - max_u64(limit / 4, LEAST_HEADROOM), FAR_MAX_BYTES);
	return 0;
}

static void read_checked(struct far_settings *wish)
{
	char *rest;
	uint64_t identity = strtoull(secure_getenv(CHECKED_VARIABLE) ?: "", &rest, 16);
	uint64_t filters = strtoull(rest, &rest, 16);

	wish->is_checked = *rest == ' ' && !strcmp(rest + 1, wish->store);
	wish->config.own_file = wish->is_checked ? identity : 0;
	wish->is_filtered = wish->is_checked && os_filter_count() > filters;
}

bool far_is_file(const struct far_settings *wish)
{
	return pager_store_is_file(wish->store);
}

bool far_has_replicas(const struct far_settings *wish)
{
	return !far_is_file(wish) && strchr(wish->store, ' ');
}

int far_settings_read(struct far_settings *wish, struct far_reason *why)
{
	const char *name = far_store_name(), *evict = secure_getenv(EVICT_VARIABLE) ?: "";
	struct pager_config *config = &wish->config;
	char folder[PATH_MAX];
	int error;

	snprintf(wish->store, sizeof(wish->store), "%s", name);
	/* The program may change its directory. */
	if (far_is_file(wish) && !strchr("/", name[strlen(FILE_PREFIX)]) &&
	    getcwd(folder, sizeof(folder)))
		snprintf(wish->store, sizeof(wish->store), FILE_PREFIX "%s/%.*s", folder,
			 PATH_MAX - 8, name + strlen(FILE_PREFIX));
	if (*evict && far_evict_named(evict) < 0)
		return give_reason(why, -EINVAL, EVICT_VARIABLE ": '%.64s' is not " EVICT_NAMES,
				   evict);
	*config = (struct pager_config){
		.store = wish->store,
		.most_bytes = FAR_MAX_BYTES,
		.evict = *evict ? far_evict_named(evict) : ECOTLB_FAR_LAZY,
		.is_transparent = true,
	};
	read_checked(wish);
	error = read_budget(&config->budget, why)
			?: read_value(SETTING_FAR_EPOCH, &config->epoch, why)
			?: read_value(SETTING_DEADLINE, &config->deadline, why);
	config->least_bytes = config->budget;
	return error;
}

int far_settings_check(struct far_settings *wish, struct far_reason *why)
{
	/* libc's: a shell's own is not ready when a constructor runs. */
	__typeof__(setenv) *set = dlsym(RTLD_NEXT, "setenv");
	char checked[sizeof(wish->store) + 64];
	struct store_facts facts;
	int error;

	wish->config.own_file = 0;
	error = pager_try(&wish->config, &facts, why);
	if (error)
		return error;
	wish->config.own_file = facts.identity;
	snprintf(checked, sizeof(checked), "%" PRIx64 " %" PRIx64 " %s", facts.identity,
		 os_filter_count(), wish->store);
	if (set(FAR_VARIABLE, wish->store, 1) || set(CHECKED_VARIABLE, checked, 1))
		return give_reason(why, -ENOMEM, "out of memory");
	return 0;
}

void far_settings_clean_up(const struct far_settings *wish)
{
	struct store_facts facts;
	struct far_reason why;

	if (far_is_file(wish) && !access(wish->store + strlen(FILE_PREFIX), F_OK))
		pager_try(&wish->config, &facts, &why);
}
