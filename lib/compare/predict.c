/* SPDX-License-Identifier: MIT */
#include "compare/predict.h"

#include "compare/script.h"
#include "emu/config.h"
#include "emu/registry.h"
#include "sys/log.h"

#include <math.h>

#define RECORDED_MACHINE "recorded"

/*
 * If the copies together have more steps than the first of these, they replay a sample. It has as
 * many steps as the recording, and at least the second.
 */
#define MOST_WHOLE_STEPS 400000
#define LEAST_SAMPLED_STEPS 100000
#define SLICES_IN_SAMPLE 2
#define SHORTEST_SLICE_NS (2 * NS_PER_MS)

/* Fewer of the recording's shootdowns or wakings than this say nothing of its calibration. */
#define LEAST_SAMPLES 10

#define RUN_PROGRESS 1000

/* For the engine's reports of progress, which have no context. */
static const struct prediction *running;

const char *prediction_refusal(const struct recording *recording)
{
	if (!recording->windows.count)
		return "it has no replay; record the program again with 'ecotlb record --replay'";
	if (recording->about.silent)
		return "its machine's flushes fire no event, so it has none to replay";
	return script_check(recording);
}

/* On a busy machine, calibration times the scheduler. The recording's own shootdowns show that. */
static void correct_delivery(struct prediction *prediction)
{
	struct emu_costs *costs = &prediction->recorded.costs;
	struct vec times = vec_new(sizeof(double), 0);
	double typical;

	vec_each(struct step, step, &prediction->recording->steps) {
		if (step_is_call(step) && step->flushes == 1 && step->shootdown_ns)
			vec_put(&times, &(double){ (double)step->shootdown_ns });
	}
	typical = spread_of(vec_at(&times, 1), times.count).p50;
	if (times.count >= LEAST_SAMPLES && costs->value[COST_DELIVERY] > 2 * typical) {
		prediction->delivery_is_recorded = true;
		costs->value[COST_DELIVERY] = typical;
		snprintf(costs->from[COST_DELIVERY], sizeof(*costs->from),
			 "measured: the recording's median shootdown");
	}
	vec_free(&times);
}

/*
 * How long a thread that slept in a call ran after the last call's end, or 0. That depends on how
 * deeply the program's CPUs idle, which a calibration cannot know.
 */
static double recorded_wake_ns(const struct recording *recording)
{
	struct vec times = vec_new(sizeof(double), 0);
	uint64_t slept_at[PROFILE_CPUS] = { 0 }, unlocked_at = 0;
	double typical;

	vec_each(struct step, step, &recording->steps) {
		if (step->kind == STEP_RUN && slept_at[step->cpu] &&
		    slept_at[step->cpu] < unlocked_at)
			vec_put(&times, &(double){ (double)(step->time_ns - unlocked_at) });
		slept_at[step->cpu] = step->kind == STEP_LEAVE && step->ns ? step->time_ns : 0;
		unlocked_at = step_is_call(step) ? step->time_ns : unlocked_at;
	}
	typical = times.count >= LEAST_SAMPLES ? spread_of(vec_at(&times, 1), times.count).p50 : 0;
	vec_free(&times);
	return typical;
}

static void set_wake(struct emu_costs *costs, double ns)
{
	if (!ns)
		return;
	costs->value[COST_WAKE] = fmin(ns, emu_parameter_rules[COST_WAKE].most);
	snprintf(costs->from[COST_WAKE], sizeof(*costs->from), "measured: the recording's median");
}

static bool load_machines(struct prediction *prediction)
{
	const char *text = prediction->recording->about.machine;
	struct emu_costs *costs = &prediction->recorded.costs;
	uint32_t used = script_cpus_used(prediction->recording);
	double wake_ns = recorded_wake_ns(prediction->recording);

	emu_costs_init(costs, RECORDED_MACHINE);
	if (text && !machine_parse(RECORDED_MACHINE, text, strlen(text), &prediction->recorded)) {
		os_log("the recording is damaged: its machine cannot be read");
		return false;
	}
	prediction->recorded_cores = max_u64(used, text ? (uint64_t)costs->value[COST_CORES] : 1);
	costs->value[COST_CORES] = prediction->recorded_cores;
	correct_delivery(prediction);
	prediction->chosen = prediction->recorded;
	if (prediction->machine && !machine_load(prediction->machine, &prediction->chosen))
		return false;
	set_wake(costs, wake_ns);
	set_wake(&prediction->chosen.costs, wake_ns);
	return true;
}

static const struct emu_policy *baseline(void)
{
	return emu_find(emu_policies, "linux");
}

/* The baseline comes first, whether or not it was asked for. */
static void choose_policies(struct emu_policy_list *policies)
{
	const struct emu_policy_list asked = *policies;

	*policies = (struct emu_policy_list){ 1, { baseline() } };
	for (unsigned i = 0; asked.count ? i < asked.count : emu_policies[i] != NULL; i++) {
		const struct emu_policy *policy =
			asked.count ? asked.all[i] : (const void *)emu_policies[i];
		unsigned at = 0;

		while (at < policies->count && policies->all[at] != policy)
			at++;
		if (at == policies->count)
			policies->all[policies->count++] = policy;
	}
}

static void show_progress(const struct emu_config *config, uint64_t ops_done)
{
	uint64_t points = (running->last_cores - running->cores) / running->step + 1;
	double done = running->runs +
		      running->run_share * fmin((double)ops_done / (double)config->ops, 1);

	if (running->progress)
		running->progress((uint64_t)(done * RUN_PROGRESS),
				  (1 + points * running->policies.count) * RUN_PROGRESS);
}

static bool replay(struct prediction *prediction, struct emu_config config,
		   struct replay_script *const scripts[2], struct replay_result *result)
{
	running = prediction;
	config.progress = show_progress;
	config.seed = 1;
	show_progress(&(struct emu_config){ .ops = 1 }, 0);
	if (replay_run(config, scripts[0], scripts[1], result))
		return false;
	prediction->runs += prediction->run_share;
	if (result->emu.count[EMU_VIOLATIONS])
		os_log("the oracle caught %s in a violation", config.policy->label.name);
	return !result->emu.count[EMU_VIOLATIONS];
}

static bool check(struct prediction *prediction, struct replay_script *whole)
{
	const struct recording *recording = prediction->recording;
	struct emu_config config = { .policy = baseline(),
				     .cores = prediction->recorded_cores,
				     .costs = &prediction->recorded.costs };
	struct replay_script *const scripts[] = { whole, NULL };
	struct replay_result result, reused;

	vec_each(struct window, window, &recording->windows)
		prediction->measured.interrupts += window->interrupts;
	vec_each(struct step, step, &recording->steps)
		prediction->measured.call_ns += step_is_call(step) ? step->ns : 0;
	prediction->run_share = 0.5;
	if (!replay(prediction, config, scripts, &result))
		return false;
	config.policy = emu_find(emu_policies, "reuse");
	if (!replay(prediction, config, scripts, &reused))
		return false;
	prediction->probes_hide_reuse =
		(double)result.duration_ns > MOST_REUSE_SPEEDUP * (double)reused.duration_ns;
	prediction->replayed.interrupts = result.emu.count[EMU_INTERRUPTS];
	prediction->replayed.call_ns = result.call_ns;
	prediction->copied_ns = result.work_ns;
	return true;
}

static double ratio(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : 1;
}

/* A core's tick costs the simulator about as much as an operation. */
static uint32_t stride_for(const struct replay_script *whole, uint32_t cores)
{
	uint64_t size = whole->op_count + whole->ns / NS_PER_MS * whole->cpus,
		 all = size * cores / whole->cpus, sampled = max_u64(size, LEAST_SAMPLED_STEPS);

	return all <= MOST_WHOLE_STEPS ? 1 : (uint32_t)((all + sampled - 1) / sampled);
}

/* Adds a sample's share to the outcome of each scheme. */
static bool add_sample(struct prediction *prediction, struct emu_config config,
		       const struct replay_script *whole, struct sample_of_slices sample,
		       struct outcome *outcomes)
{
	struct replay_script *scripts[] = {
		script_new(prediction->recording, &sample.slices, whole->cpus),
		script_new(prediction->recording, &sample.slices, config.cores % whole->cpus),
	};
	bool good = true;

	for (unsigned i = 0; good && sample.slices.count && i < prediction->policies.count; i++) {
		struct outcome *it = &outcomes[i];
		struct replay_result result;

		config.policy = prediction->policies.all[i];
		good = replay(prediction, config, scripts, &result);
		it->calls += sample.count_scale * (double)result.calls;
		it->call_ns += sample.count_scale * (double)result.call_ns;
		it->asleep_ns += sample.count_scale * (double)result.emu.count[EMU_ASLEEP_NS];
		it->fault_ns += sample.count_scale * (double)result.touch_ns;
		it->sweep_ns += sample.count_scale * (double)result.emu.count[EMU_SWEEP_NS];
		it->memory_waits += result.emu.count[EMU_MEMORY_WAITS];
		it->interrupts += sample.count_scale * (double)result.emu.count[EMU_INTERRUPTS];
		it->duration_ns += sample.time_scale * (double)result.duration_ns;
		it->peak_held_bytes = max_u64(it->peak_held_bytes, result.emu.peak_held_bytes);
		it->sampled += ratio(scripts[0]->ns, whole->ns);
	}
	script_free(scripts[0]);
	script_free(scripts[1]);
	vec_free(&sample.slices);
	return good;
}

static bool predict_for(struct prediction *prediction, const struct replay_script *whole,
			uint32_t cores)
{
	const struct recording *recording = prediction->recording;
	const struct emu_config config = { .engine = emu_find(emu_engines, "sim"),
					   .cores = cores,
					   .sockets = prediction->sockets,
					   .costs = &prediction->chosen.costs };
	uint32_t stride = stride_for(whole, cores), strata = stride > 1 ? STRATA : 1;
	uint64_t slice_ns = max_u64(whole->ns / stride / SLICES_IN_SAMPLE, SHORTEST_SLICE_NS);
	struct outcome outcomes[EMU_MAX_POLICIES] = { 0 };
	double runs_before = prediction->runs;

	prediction->run_share = 1.0 / strata;
	for (unsigned i = 0; i < strata; i++) {
		if (!add_sample(prediction, config, whole,
				stride > 1 ? slices_sample(recording, slice_ns, i, stride)
					   : slices_all(recording),
				outcomes))
			return false;
	}
	prediction->runs = runs_before + prediction->policies.count;
	for (unsigned i = 0; i < prediction->policies.count; i++) {
		struct outcome *it = &outcomes[i];

		it->policy = prediction->policies.all[i]->label.name;
		it->cores = cores;
		it->extrapolated = cores > prediction->recorded_cores;
		it->sockets = emu_socket_of(emu_topology_of(&config), cores - 1) + 1;
		it->speedup = it->duration_ns > 0 ? outcomes->duration_ns / it->duration_ns : 1;
		if (prediction->policies.all[i]->keep_mapping && prediction->probes_hide_reuse)
			it->speedup = NAN;
		vec_put(&prediction->outcomes, it);
	}
	return true;
}

bool prediction_run(struct prediction *prediction)
{
	struct sample_of_slices all;
	struct replay_script *whole;
	bool good;

	prediction->outcomes = vec_new(sizeof(struct outcome), 0);
	if (!load_machines(prediction))
		return false;
	choose_policies(&prediction->policies);
	if (!prediction->cores) {
		prediction->cores = prediction->last_cores =
			(uint32_t)prediction->chosen.costs.value[COST_CORES];
		prediction->step = 1;
	}
	prediction->last_cores -= (prediction->last_cores - prediction->cores) % prediction->step;
	/* The recording cannot check such figures, and `bench replay-cores` finds them far off. */
	if (prediction->last_cores > prediction->recorded_cores && !prediction->extrapolate) {
		os_log("cannot predict %u cores from a recording of %u: record on that many, or "
		       "give "
		       "--extrapolate for the model's unconfirmed figures",
		       prediction->last_cores, prediction->recorded_cores);
		return false;
	}
	all = slices_all(prediction->recording);
	whole = script_new(prediction->recording, &all.slices, prediction->recorded_cores);
	vec_free(&all.slices);
	good = check(prediction, whole);
	for (uint32_t cores = prediction->cores;
	     good && prediction_is_trusted(prediction) && cores <= prediction->last_cores;
	     cores += prediction->step)
		good = predict_for(prediction, whole, cores);
	script_free(whole);
	return good;
}

void prediction_free(struct prediction *prediction)
{
	vec_free(&prediction->outcomes);
}

static bool is_close(uint64_t replayed, uint64_t measured)
{
	return fabs((double)replayed - (double)measured) <= CHECK_TOLERANCE * (double)measured;
}

bool prediction_is_trusted(const struct prediction *prediction)
{
	return is_close(prediction->replayed.interrupts, prediction->measured.interrupts) &&
	       is_close(prediction->replayed.call_ns, prediction->measured.call_ns);
}
