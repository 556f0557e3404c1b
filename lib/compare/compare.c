/* SPDX-License-Identifier: MIT */
#include "compare/compare.h"
#include "compare/figures.h"

#include "compare/machines.h"
#include "emu/config.h"
#include "emu/machine.h"
#include "emu/registry.h"
#include "sys/cpus.h"
#include "sys/log.h"

#include <limits.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each may need 300 MB. */
#define MAX_WORKERS 4

/* For the other mappings of a workload whose footprint needs a larger window. */
#define WINDOW_SPARE 4096

/* How a run differs from its trial. */
struct variation {
	const struct emu_policy *policy; /* either may be NULL */
	const struct emu_workload *workload;
	double assumed_scale;
	uint64_t constant; /* 1 more than that of the workload which is scaled, or 0 */
	double constant_scale;
};

static const struct variation as_published = { .assumed_scale = 1 };

struct run {
	struct trial trial;
	struct variation variation;

	bool done;
	double measures[METRICS];
};

static bool load_costs(const struct comparison *comparison, const struct run *run,
		       struct machine_file *file)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s.json", comparison->machines ?: "", run->trial.machine);
	if (!machine_load(comparison->machines ? path : run->trial.machine, file))
		return false;
	for (int i = COST_CALL; i < EMU_PARAMETERS; i++) {
		if (emu_cost_is_assumed(&file->costs, i))
			file->costs.value[i] *= run->variation.assumed_scale;
	}
	return true;
}

/* Another workload keeps only the trial's machine. */
static struct emu_config config_of(const struct run *run, struct emu_workload *workload)
{
	const struct trial *trial = &run->trial;
	struct emu_config config = {
		.engine = emu_find(emu_engines, "sim"),
		.policy = run->variation.policy ?: emu_find(emu_policies, trial->policy),
		.workload = workload,
		.cores = (uint32_t)trial->cores,
		.sockets = (uint32_t)trial->sockets,
		.slots = (uint32_t)trial->slots ?: PAPERS_SLOTS,
		.kpti = trial->kpti,
		.seed = 1,
	};

	if (run->variation.workload) {
		*workload = *run->variation.workload;
	} else {
		*workload = *(const struct emu_workload *)emu_find(emu_workloads, trial->workload);
		config.pages = (uint32_t)trial->pages;
		config.footprint = (uint32_t)trial->footprint;
		config.ops = trial->ops;
		if (config.footprint > EMU_MAX_FOOTPRINT)
			workload->window_pages = config.footprint + WINDOW_SPARE;
	}
	if (run->variation.constant) {
		uint32_t *value = &workload->constants[run->variation.constant - 1].value;

		*value = (uint32_t)ceil(*value * run->variation.constant_scale);
	}
	workload->body.guest = workload->body.guest && !trial->native;
	return config;
}

static bool simulate(const struct comparison *comparison, struct run *run)
{
	struct emu_workload workload;
	struct emu_config config = config_of(run, &workload);
	const char *policy = config.policy->label.name;
	struct emu_config_error invalid;
	struct machine_file file;
	struct emu_result result;

	if (!load_costs(comparison, run, &file))
		return false;
	config.costs = &file.costs;
	emu_fill_defaults(&config);
	if (!emu_config_is_valid(&config, &invalid)) {
		os_log("machine '%s': %s", file.costs.name, invalid.why);
	} else if (emu_execute(&config, &result)) {
		os_log("%s failed on %s", policy, workload.label.name);
	} else if (result.count[EMU_VIOLATIONS]) {
		os_log("the oracle caught %s in a violation on %s", policy, workload.label.name);
	} else {
		for (int metric = 0; metric < METRICS; metric++)
			run->measures[metric] = metric_measure(metric, &config, &result);
		run->done = true;
		return true;
	}
	return false;
}

static double measure_of(struct comparison *comparison, struct trial trial,
			 struct variation variation, enum metric metric)
{
	struct run *run =
		vec_get(&comparison->runs, &(struct run){ trial, variation, .done = false });

	if (!comparison->failed && !comparison->planning && !run->done)
		comparison->failed = !simulate(comparison, run);
	return run->measures[metric];
}

static double varied_value(struct comparison *comparison, struct trial trial, enum metric metric,
			   const struct trial *baseline, struct variation variation)
{
	double value = measure_of(comparison, trial, variation, metric);

	variation.policy = NULL;
	if (baseline)
		value = metric_against(metric, value,
				       measure_of(comparison, *baseline, variation, metric));
	return isfinite(value) ? value : NAN;
}

double comparison_value(struct comparison *comparison, struct trial trial, enum metric metric,
			const struct trial *baseline)
{
	return varied_value(comparison, trial, metric, baseline, as_published);
}

static bool applies(const struct experiment *experiment, struct variation variation)
{
	return experiment->trial.machine && !(variation.workload && experiment->metric < MEAN_US) &&
	       !(variation.policy && experiment->trial.kpti &&
		 !(variation.policy->hooks->flags & ECOTLB_EMU_PCIDS));
}

static double value_of(struct comparison *comparison, const struct experiment *experiment,
		       struct variation variation)
{
	struct trial baseline = experiment->trial;

	baseline.policy = experiment->baseline;
	baseline.kpti &= !experiment->baseline_without_kpti;
	return applies(experiment, variation)
		       ? varied_value(comparison, experiment->trial, experiment->metric,
				      baseline.policy ? &baseline : NULL, variation)
		       : NAN;
}

unsigned comparison_beside_count(const struct comparison *comparison)
{
	return comparison->policies.count ?: comparison->workload != NULL;
}

static double widen_range(struct comparison *comparison, struct figure *figure,
			  struct variation variation, const char *name)
{
	double value = value_of(comparison, figure->experiment, variation);

	if (fabs(value - figure->ours) >
	    fmax(figure->most - figure->ours, figure->ours - figure->least))
		figure->moved_by = name;
	figure->least = fmin(figure->least, value);
	figure->most = fmax(figure->most, value);
	return value;
}

static void find_range(struct comparison *comparison, struct figure *figure)
{
	const char *name = figure->experiment->trial.workload;
	const struct emu_workload *workload = name ? emu_find(emu_workloads, name) : NULL;
	struct variation variation = { .assumed_scale = 0.5 };

	figure->moved_by = NULL;
	figure->least = figure->most = figure->ours;
	figure->cheaper = widen_range(comparison, figure, variation, "costs");
	variation.assumed_scale = 1.5;
	figure->dearer = widen_range(comparison, figure, variation, "costs");
	for (unsigned i = 0; workload && i < EMU_MAX_CONSTANTS && workload->constants[i].name;
	     i++) {
		variation = (struct variation){ .assumed_scale = 1, 1 + i, 0.5 };
		widen_range(comparison, figure, variation, workload->constants[i].name);
		variation.constant_scale = 2;
		widen_range(comparison, figure, variation, workload->constants[i].name);
	}
}

/* Ten times as long, so that the calls which find the ring empty at the start hardly count. */
static double value_with_papers_slots(struct comparison *comparison, struct experiment experiment)
{
	if (!experiment.trial.slots)
		return NAN;
	experiment.trial.slots = 0;
	experiment.trial.ops *= 10;
	return value_of(comparison, &experiment, as_published);
}

static void simulate_figure(struct comparison *comparison, struct figure *figure)
{
	const struct experiment *experiment = figure->experiment;

	figure->ours = value_of(comparison, experiment, as_published);
	figure->with_papers_slots = value_with_papers_slots(comparison, *experiment);
	find_range(comparison, figure);
}

static void simulate_beside(struct comparison *comparison, struct figure *figure)
{
	const struct experiment *experiment = figure->experiment;

	for (unsigned i = 0; experiment->role != CHECK && i < comparison_beside_count(comparison);
	     i++)
		figure->beside[i] =
			value_of(comparison, experiment,
				 (struct variation){ comparison->policies.all[i],
						     comparison->workload, .assumed_scale = 1 });
}

static void measure(struct comparison *comparison, struct figure *figure)
{
	const struct real_job *real = &figure->experiment->real;
	json_t *figures, *value;

	figure->measured = NAN;
	if (!real->job || !comparison->measure || comparison->failed)
		return;
	if (!json_object_get(comparison->measured, real->job))
		json_object_set_new(comparison->measured, real->job,
				    comparison->measure(real->job));
	figures = json_object_get(comparison->measured, real->job);
	value = json_object_get(figures, real->figure);
	figure->against = json_string_value(json_object_get(figures, "against"));
	if (json_is_number(value))
		figure->measured = json_number_value(value);
	else
		figure->why_unmeasured = json_string_value(json_object_get(figures, "why"));
}

struct jobs {
	_Atomic uint32_t taken;
	struct run runs[];
};

static void ignore(const char *message)
{
	(void)message;
}

static void take_jobs(const struct comparison *comparison, struct jobs *jobs, bool shows_progress)
{
	for (uint32_t id; (id = jobs->taken++) < comparison->runs.count;) {
		if (shows_progress)
			comparison->progress("simulating", id, comparison->runs.count);
		if (!simulate(comparison, &jobs->runs[id]))
			jobs->taken = comparison->runs.count;
	}
}

/* Makes the planned runs on several CPUs. One that fails here is made again later, and logged then.
 */
static void run_planned(struct comparison *comparison)
{
	size_t size = comparison->runs.count * sizeof(struct run);
	struct jobs *jobs = mmap(NULL, sizeof(*jobs) + size, PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct os_cpus cpus = { 0 };
	pid_t workers[MAX_WORKERS];
	unsigned count = 0;

	if (jobs == MAP_FAILED)
		return;
	memcpy(jobs->runs, vec_at(&comparison->runs, 1), size);
	os_allowed_cpus(&cpus);
	for (; count < min_u64(cpus.count, MAX_WORKERS) && (workers[count] = fork()) >= 0;
	     count++) {
		if (workers[count])
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		ecotlb_set_log(ignore);
		take_jobs(comparison, jobs, !count);
		_exit(0);
	}
	while (count--)
		waitpid(workers[count], NULL, 0);
	memcpy(vec_at(&comparison->runs, 1), jobs->runs, size);
	munmap(jobs, sizeof(*jobs) + size);
}

void comparison_run(struct comparison *comparison, const char *figures)
{
	comparison->runs = VEC_OF(struct run, done);
	comparison->strings = string_table_new();
	comparison->measured = json_object();
	comparison->failed = !figures_parse(figures, &comparison->figures, &comparison->strings);
	comparison->planning = true;
	vec_each(struct figure, figure, &comparison->figures)
		simulate_figure(comparison, figure);
	comparison->planning = false;
	run_planned(comparison);
	vec_each(struct figure, figure, &comparison->figures) {
		comparison->progress("comparing", vec_id(&comparison->figures, figure) - 1,
				     comparison->figures.count);
		simulate_figure(comparison, figure);
		simulate_beside(comparison, figure);
		measure(comparison, figure);
	}
}

void comparison_free(struct comparison *comparison)
{
	vec_free(&comparison->figures);
	vec_free(&comparison->runs);
	string_table_free(&comparison->strings);
	json_decref(comparison->measured);
}
