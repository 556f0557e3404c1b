/* SPDX-License-Identifier: MIT */
#include "intercept/far/start.h"

#include "intercept/far/blocks.h"
#include "intercept/far/holders.h"
#include "intercept/far/hooks.h"
#include "intercept/far/process.h"
#include "sys/log.h"

#include <stdlib.h>
#include <unistd.h>

static int prepare(struct far_settings *far, struct far_reason *why)
{
	int error = far_settings_read(far, why) ?: pager_prepare(far->store, why);

	if (!error && far_has_replicas(far))
		return give_reason(why, -EINVAL,
				   "several stores in " FAR_VARIABLE " need 'ecotlb run'");
	if (!error && !far_is_file(far) && malloc_is_hidden())
		return give_reason(
			why, -ENOTSUP,
			"%.100s has a malloc of its own, which libnbd could deadlock on; "
			"use file:PATH",
			program_invocation_short_name);
	return error ?: far->is_checked ? 0 : far_settings_check(far, why);
}

void far_init(struct far_counters *counters)
{
	static struct far_counters own_counters;
	struct far_settings far;
	struct far_reason why;

	if (!far_store_name())
		return;
	if (prepare(&far, &why)) {
		os_log("%s", why.text);
		_exit(EXIT_FAILURE);
	}
	far_keep_environment();
	far.config.has_lasting_pins = &holders_pin_for_long;
	far.config.counters = counters ?: &own_counters;
	far_blocks_init(far.config.budget);
	far_enable(&far);
	if (!far.is_filtered)
		holders_init();
}
