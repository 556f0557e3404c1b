/* SPDX-License-Identifier: MIT */
/* ecotlb_emu_run() */
#include "emu/config.h"
#include "emu/machine.h"
#include "emu/own.h"
#include "emu/registry.h"
#include "sys/features.h"
#include "sys/log.h"

static const void *find(const struct emu_label *const *list, const char *name, int *error)
{
	const void *found = name ? emu_find(list, name) : NULL;

	if (name && !found) {
		os_log("the emulator has nothing called '%s'", name);
		*error = -EINVAL;
	}
	return found;
}

static int configure(const struct ecotlb_emu_opts *opts, struct emu_config *config,
		     struct own_policy *own, struct emu_workload *workload, struct emu_costs *costs)
{
	const char *wrong = opts->own_scheme ? own_policy_init(own, opts->own_scheme) : NULL;
	struct emu_config_error invalid;
	int error = 0;

	if (!wrong && opts->own_workload)
		wrong = own_workload_init(workload, opts->own_workload);
	if (wrong) {
		os_log("%s", wrong);
		return -EINVAL;
	}
	*config = (struct emu_config){
		.engine = find(emu_engines, opts->engine, &error),
		.policy = opts->own_scheme ? &own->policy
					   : find(emu_policies, opts->policy ?: "pcid", &error),
		.workload =
			opts->own_workload ? workload : find(emu_workloads, opts->workload, &error),
		.cores = opts->cores,
		.pages = opts->pages,
		.slots = opts->slots,
		.ops = opts->ops,
		.tick_ns = opts->tick_ns,
		.slice_ns = opts->slice_ns,
		.seed = opts->seed ?: 1,
		.lock_step = opts->lock_step,
		.returns_shared = true,
	};
	emu_costs_init(costs, "assumed");
	config->costs = costs;
	emu_fill_defaults(config);
	if (error || emu_config_is_valid(config, &invalid))
		return error;
	os_log("%s", invalid.why);
	return -EINVAL;
}

int ecotlb_emu_run(const struct ecotlb_emu_opts *theirs, struct ecotlb_emu_result *result)
{
	struct emu_workload workload;
	struct own_policy policy;
	struct ecotlb_emu_opts opts;
	struct emu_config config;
	struct emu_costs costs;
	struct emu_result all;
	int error = !api_is_sized(result) ? -EINVAL : api_copy_opts(&opts, sizeof(opts), theirs);

	os_features_init();
	error = error ?: configure(&opts, &config, &policy, &workload, &costs);
	if (error)
		return api_result(error);
	if (emu_execute(&config, &all))
		return api_result(-ECANCELED);
	own_copy_result(&all, result);
	return 0;
}
