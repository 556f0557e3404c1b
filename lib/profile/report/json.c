/* SPDX-License-Identifier: MIT */
/* What could not be counted is null, and `unavailable` says why. */
#include "profile/report/json.h"
#include "profile/report/verdict.h"

#include <stdlib.h>

static json_t *count_json(uint64_t count, bool available)
{
	return available ? json_integer((json_int_t)min_u64(count, INT64_MAX)) : json_null();
}

static json_t *real_json(double value, bool available)
{
	return available ? json_real(value) : json_null();
}

void print_json(FILE *out, json_t *json, bool one_line)
{
	json_dumpf(must_have(json), out, JSON_INDENT(one_line ? 0 : 1) | JSON_REAL_PRECISION(9));
	putc('\n', out);
	json_decref(json);
}

static json_t *with_counts(json_t *json, const struct summary *summary, const struct counts *counts)
{
	bool seen = !summary->about->silent, joined = seen && summary->about->joined;
	bool timed = summary->about->timed;

	json_object_set_new(json, "requests", count_json(counts->requests, seen));
	json_object_set_new(json, "interrupts", count_json(counts->interrupts, joined));
	json_object_set_new(json, "requests_per_second",
			    real_json((double)counts->requests / summary->seconds, seen));
	json_object_set_new(json, "interrupts_per_second",
			    real_json((double)counts->interrupts / summary->seconds, joined));
	json_object_set_new(json, "full_flushes", count_json(counts->full, seen));
	json_object_set_new(json, "pages", count_json(counts->pages, seen));
	json_object_set_new(json, "sender_ns", count_json(counts->sender_ns, joined));
	json_object_set_new(json, "victims_ns", count_json(counts->handler_ns, joined));
	json_object_set_new(json, "calls", count_json(counts->calls, timed));
	json_object_set_new(json, "call_ns", count_json(counts->call_ns, timed));
	json_object_set_new(json, "longest_call_ns", count_json(counts->longest_ns, timed));
	json_object_set_new(json, "refaults", count_json(counts->refaults, timed));
	json_object_set_new(json, "refault_ns",
			    count_json(counts->refault_ns, timed && summary->about->clocked));
	return json;
}

static json_t *totals_json(const struct summary *summary)
{
	json_t *json = with_counts(json_object(), summary, &summary->total);
	bool seen = !summary->about->silent;

	json_object_set_new(json, "victims_ns", count_json(summary->handler_ns, seen));
	json_object_set_new(json, "received", count_json(summary->received, seen));
	json_object_set_new(json, "lost", count_json(summary->lost, true));
	return json;
}

static json_t *with_samples(json_t *json, const struct summary *summary,
			    const struct task_stats *stats)
{
	bool sampled = summary->about->clocked && summary->about->all_faults;

	json_object_set_new(json, "free_ns", count_json(stats->call_ns, sampled));
	json_object_set_new(json, "fault_ns", count_json(stats->fault_ns, sampled));
	json_object_set_new(json, "total_ns", count_json(task_cost_ns(stats), sampled));
	return json;
}

static json_t *tasks_json(const struct summary *summary, enum grouping grouping)
{
	json_t *list = json_array();

	vec_each(struct task_stats, stats, &summary->tasks[grouping]) {
		json_t *json = grouping == BY_CGROUP
				       ? json_object()
				       : json_pack("{sIss}", "pid", (json_int_t)stats->pid,
						   "command", stats->process);

		json_object_update_new(
			json,
			json_pack("{ss?ss?soso}", "cgroup", stats->cgroup, "leading_cause",
				  stats->sent.requests ? cause_names[leading_cause(stats)] : NULL,
				  "received", count_json(stats->received, true), "received_ns",
				  count_json(stats->interrupted_ns,
					     stats->interrupted_ns || !stats->received)));
		if (grouping == BY_THREAD)
			json_object_update_new(json,
					       json_pack("{sIss}", "tid", (json_int_t)stats->tid,
							 "thread", stats->name));
		json_array_append_new(list, with_samples(with_counts(json, summary, &stats->sent),
							 summary, stats));
	}
	return list;
}

static void add_cpus(json_t *json, const struct summary *summary)
{
	json_t *cpus = json_array(), *map = summary->about->joined && !summary->about->silent
						    ? json_array()
						    : json_null();

	vec_each(struct cpu, cpu, &summary->recording->cpus)
		json_array_append_new(cpus, json_pack("{sIsIsIsI}", "cpu", cpu->cpu, "requests",
						      cpu->requests, "received", cpu->received,
						      "received_ns", cpu->handler_ns));
	vec_each(struct pair, pair, &summary->recording->pairs)
		json_array_append_new(map, json_pack("{sIsIsI}", "sender", pair->sender, "victim",
						     pair->victim, "interrupts", pair->interrupts));
	json_object_set_new(json, "cpus", cpus);
	json_object_set_new(json, "cpu_map", map);
}

json_t *overview_json(const struct summary *summary)
{
	const struct about *about = summary->about;
	json_t *causes = json_object(), *lost = json_array(), *json;

	for (int cause = 0; cause < CAUSES; cause++)
		json_object_set_new(causes, cause_names[cause],
				    with_counts(json_object(), summary, &summary->causes[cause]));
	vec_each(struct lost, row, &summary->recording->losses)
		json_array_append_new(lost, json_pack("{sssIss}", "what", loss_names[row->what],
						      "count", row->count, "meaning",
						      loss_explanation(row->what)));
	json = json_pack("{si ss ss? ss? sI sI ss? ss? so so sI so so so}", "format", 1, "basis",
			 "measured", "scope", about->scope, "kernel", about->kernel, "started",
			 about->started, "duration_ns", about->duration_ns, "unavailable",
			 about->silent
				 ?: about->joined ? NULL
						  : WHY_NOT_JOINED,
			 "caveat", about->caveat, "totals", totals_json(summary), "lost", lost,
			 "nested_events", about->nested, "causes", causes, "processes",
			 tasks_json(summary, BY_PROCESS), "threads",
			 tasks_json(summary, BY_THREAD));
	json_object_set_new(json, "cgroups", tasks_json(summary, BY_CGROUP));
	json_object_set_new(json, "times_sampled", json_boolean(about->stormy));
	add_cpus(json, summary);
	return json;
}

static json_t *frame_json(const struct frame *frame)
{
	if (frame->kernel)
		return json_pack("{sssb}", "function", frame->kernel, "kernel", true);
	return json_pack("{ss? ss* ss? so ss? so ss?}", "function", frame->function, "inlined",
			 frame->inlined, "file", frame->file, "line",
			 count_json(frame->line, frame->file), "module", frame->module, "offset",
			 count_json(frame->offset, frame->module), "build_id", frame->build_id);
}

/* `made` keeps each frame's object, to be shared between stacks. */
static json_t *stacks_json(const struct summary *summary, const struct call *call, json_t **made,
			   unsigned limit)
{
	json_t *list = json_array();

	for (uint32_t id = call->first_stack; id && id <= summary->stacks.count && limit--; id++) {
		const struct stack *stack = vec_at(&summary->stacks, id);
		uint32_t frames[MAX_STACK];
		unsigned count = stack_frames(summary->recording, stack->node, frames);
		json_t *named;

		if (stack->call != vec_id(&summary->calls, call))
			break;
		named = json_array();
		for (unsigned i = 0; i < count; i++) {
			made[frames[i]] =
				made[frames[i]] ?: frame_json(frame_of(summary, frames[i]));
			json_array_append(named, made[frames[i]]);
		}
		json_array_append_new(list, json_pack("{soso}", "estimated_requests",
						      count_json(stack->requests, true), "frames",
						      named));
	}
	return list;
}

static json_t *call_json(const struct summary *summary, const struct call *call)
{
	uint64_t cost = cost_ns(&call->cost);
	json_t *json =
		json_pack("{ss ss? ss ss? sb so so}", "cause", cause_names[call->cause], "call",
			  call->call, "command", call->process, "via", call->via, "foreign",
			  call->foreign != 0, "cost_ns", count_json(cost, true), "share_of_cpu",
			  real_json(share_of_cpu(summary, cost), summary->about->clocked));

	json_object_update_new(json, frame_json(frame_of(summary, call->frame)));
	return with_counts(json, summary, &call->counts);
}

static json_t *calls_json(const struct summary *summary, unsigned limit)
{
	uint32_t frames = summary->recording->frames.count + 1;
	json_t *list = json_array(), **made = must_have(calloc(frames, sizeof(void *)));

	vec_each(struct call, call, &summary->calls) {
		json_t *json = call_json(summary, call);

		json_object_set_new(json, "stacks", stacks_json(summary, call, made, limit));
		json_array_append_new(list, json);
	}
	while (frames--)
		json_decref(made[frames]);
	free(made);
	return list;
}

static json_t *verdict_json(const struct summary *summary, const struct advice *advice)
{
	const struct about *about = summary->about;
	struct vec calls = calls_by_cost(summary);
	const struct call *dearest = *(struct call **)vec_at(&calls, calls.count != 0);
	json_t *sites = json_array(), *json;

	for (uint32_t id = 1; id <= min_u64(calls.count, VERDICT_SITES); id++)
		json_array_append_new(sites,
				      call_json(summary, *(struct call **)vec_at(&calls, id)));
	vec_free(&calls);
	json = json_pack("{so so ss? so so so so ss? ss? ss?}", "share_of_cpu",
			 real_json(advice->share_of_cpu, advice->decided), "worth_fixing",
			 advice->decided ? json_boolean(advice->worth_fixing) : json_null(), "site",
			 dearest ? dearest->name : NULL, "sites", sites, "cost_ns",
			 count_json(cost_ns(&summary->cost), !about->silent), "cpu_ns",
			 count_json(about->cpu_ns, about->clocked), "worst_stall_ns",
			 count_json(summary->total.longest_ns, about->timed), "next_step",
			 next_step(summary, advice), "hint",
			 dearest ? dearest->perf_map_hint : NULL, "missing",
			 missing_costs(summary));
	json_object_set_new(json, "first_touches", count_json(about->touches, about->all_faults));
	json_object_set_new(json, "first_touch_ns",
			    count_json(about->touch_ns, about->all_faults && about->clocked));
	return json;
}

static json_t *tip_json(const struct summary *summary, const struct tip *tip)
{
	const struct remedy *remedy = tip->remedy;
	json_t *uses = json_array();

	for (unsigned i = 1; i <= remedy->uses; i++)
		json_array_append_new(
			uses, json_pack("{ssss}", "topic", remedy[i].name, "text", remedy[i].text));
	return json_pack("{ss sf so so ss so ss? ss?}", "topic", remedy->name, "share",
			 share_of(tip->requests, summary->total.requests), "cost_ns",
			 count_json(tip->cost_ns, true), "share_of_cost",
			 real_json(share_of(tip->cost_ns, cost_ns(&summary->cost)),
				   remedy != &remedies[REMEDY_USE_HUGE_PAGES]),
			 "text", remedy->text, "uses", uses, "command",
			 remedy_command(summary, remedy), "try", remedy_trial(summary, remedy));
}

static json_t *histogram_json(const struct summary *summary, enum histogram histogram)
{
	uint64_t count = histogram_count(summary, histogram);
	json_t *buckets;

	if (!histogram_is_available(summary, histogram))
		return json_null();
	buckets = json_array();
	vec_each(struct bucket, bucket, &summary->recording->buckets) {
		if (bucket->histogram == histogram)
			json_array_append_new(buckets,
					      json_pack("{sIsIsI}", "from", bucket->low, "below",
							bucket->high, "count", bucket->count));
	}
	return json_pack("{sosososo}", "count", count_json(count, true), "p50",
			 count_json(histogram_percentile(summary, histogram, 0.5), count), "p99",
			 count_json(histogram_percentile(summary, histogram, 0.99), count),
			 "buckets", buckets);
}

void report_json(FILE *out, struct summary *summary, unsigned limit)
{
	json_t *json = overview_json(summary), *histograms = json_object(), *rates = json_array(),
	       *tips = json_array();
	const struct recording *recording = summary->recording;
	struct advice advice = advice_for(summary);

	for (int histogram = 0; histogram < HISTOGRAMS; histogram++)
		json_object_set_new(histograms, histogram_names[histogram],
				    histogram_json(summary, histogram));
	vec_each(struct rate, rate, &recording->rates) {
		if (!summary->about->silent)
			json_array_append_new(rates, json_pack("{sIsIsIsI}", "start_ns",
							       rate->start_ns, "duration_ns",
							       rate->ns, "requests", rate->requests,
							       "received", rate->received));
	}
	for (const struct tip *tip = advice.tips; tip < advice.tips + advice.count; tip++)
		json_array_append_new(tips, tip_json(summary, tip));
	json_object_set_new(json, "costs_sampled", json_boolean(summary->about->estimated));
	json_object_set_new(json, "verdict", verdict_json(summary, &advice));
	json_object_update_new(
		json,
		json_pack("{ss? so so so so s{sIsIsb}}", "left_out", summary->about->left_out,
			  "advice", tips, "sites", calls_json(summary, limit), "histograms",
			  histograms, "over_time", rates, "timeline", "events",
			  (json_int_t)recording->events.count, "cap", summary->about->event_cap,
			  "capped", recording->events.count >= summary->about->event_cap));
	print_json(out, json, false);
}
