/* SPDX-License-Identifier: MIT */
#include "profile/report/summary.h"

#include "profile/perf_map.h"

#include <inttypes.h>
#include <stdlib.h>

static int descending(uint64_t a, uint64_t b)
{
	return (a < b) - (a > b);
}

static int by_requests_sent(const void *a, const void *b, void *unused)
{
	const struct task_stats *first = a, *second = b;

	(void)unused;
	return descending(first->sent.requests, second->sent.requests)
		       ?: descending(first->received, second->received);
}

static int by_requests(const void *a, const void *b, void *unused)
{
	(void)unused;
	return descending(((const struct call *)a)->counts.requests,
			  ((const struct call *)b)->counts.requests);
}

static int by_call(const void *a, const void *b, void *unused)
{
	const struct stack *first = a, *second = b;

	(void)unused;
	return descending(second->call, first->call)
		       ?: descending(first->requests, second->requests);
}

static int by_low(const void *a, const void *b, void *unused)
{
	(void)unused;
	return descending(((const struct bucket *)b)->low, ((const struct bucket *)a)->low);
}

static struct task_stats *stats_of(struct summary *summary, const struct task *task,
				   enum grouping grouping)
{
	const char *names[GROUPINGS] = { task->process, task->thread, task->cgroup };

	return vec_get(&summary->tasks[grouping],
		       &(struct task_stats){ .pid = grouping == BY_CGROUP ? 0 : task->pid,
					     .tid = grouping == BY_THREAD ? task->tid : 0,
					     .name = names[grouping] ?: UNKNOWN,
					     .process = task->process ?: UNKNOWN,
					     .cgroup = task->cgroup });
}

static struct call call_of(const struct summary *summary, const struct part *part)
{
	const struct site *site = part->site;
	const struct task *task = vec_at(&summary->recording->tasks, site->task);

	return (struct call){ .cause = site->cause,
			      .call = site->call,
			      .frame = part->callers.own,
			      .via = part->callers.via,
			      .process = task->process ?: UNKNOWN,
			      .foreign = site->traits & TRAIT_FOREIGN };
}

static void add_site(struct summary *summary, const struct site *site)
{
	counts_add(&summary->total, &site->counts);
	counts_add(&summary->causes[site->cause], &site->counts);
	for (int grouping = 0; grouping < GROUPINGS; grouping++) {
		struct task_stats *stats =
			stats_of(summary, vec_at(&summary->recording->tasks, site->task), grouping);

		counts_add(&stats->sent, &site->counts);
		stats->by_cause[site->cause] += site->counts.requests;
	}
}

static void add_task(struct summary *summary, const struct task *task)
{
	for (int grouping = 0; grouping < GROUPINGS; grouping++) {
		struct task_stats *stats = stats_of(summary, task, grouping);

		stats->received += task->received;
		stats->interrupted_ns += task->handler_ns;
		stats->call_ns += task->call_ns;
		stats->fault_ns += task->fault_ns;
	}
}

/* Parts */

static uint64_t take_share(uint64_t *left, uint64_t weight, unsigned __int128 weight_left)
{
	uint64_t share = (unsigned __int128)*left * weight / weight_left;

	*left -= share;
	return share;
}

static struct counts take_shares(struct counts *left, uint64_t weight, unsigned __int128 all)
{
	return (struct counts){
		.requests = take_share(&left->requests, weight, all),
		.full = take_share(&left->full, weight, all),
		.pages = take_share(&left->pages, weight, all),
		.interrupts = take_share(&left->interrupts, weight, all),
		.sender_ns = take_share(&left->sender_ns, weight, all),
		.handler_ns = take_share(&left->handler_ns, weight, all),
		.calls = take_share(&left->calls, weight, all),
		.call_ns = take_share(&left->call_ns, weight, all),
		.freed = take_share(&left->freed, weight, all),
		.refaults = take_share(&left->refaults, weight, all),
		.refault_ns = take_share(&left->refault_ns, weight, all),
		.longest_ns = left->longest_ns,
	};
}

bool did_harm(const struct summary *summary, const struct counts *counts)
{
	return counts->refaults || (summary->about->joined ? counts->interrupts
							   : counts->requests && summary->received);
}

static struct cost cost_of(const struct summary *summary, const struct part *part)
{
	const struct counts *counts = &part->counts;
	uint64_t wait = counts->sender_ns, victims = counts->handler_ns;

	if (site_calls(part->site, EXIT_CALL) ||
	    !(part->site->counts.calls || did_harm(summary, &part->site->counts)))
		return (struct cost){ 0 };
	if (part->site->traits & TRAIT_FOREIGN)
		return (struct cost){ .shootdown_ns = victims };
	/* A wait is by the clock on the wall, and a call's time is CPU time. */
	if (part->site->counts.calls)
		wait = min_u64(wait, counts->call_ns);
	if (!summary->about->joined && summary->total.requests)
		victims = (unsigned __int128)summary->handler_ns * counts->requests /
			  summary->total.requests;
	return (struct cost){ counts->call_ns - min_u64(wait, counts->call_ns), wait + victims,
			      counts->refault_ns };
}

static void cost_add(struct cost *sum, const struct cost *more)
{
	sum->call_ns += more->call_ns;
	sum->shootdown_ns += more->shootdown_ns;
	sum->refault_ns += more->refault_ns;
}

static void add_part(struct summary *summary, const struct frame_role *roles, struct part part)
{
	struct call key, *call;

	part.callers = callers_of(summary->recording, roles, part.site, part.node);
	part.cost = cost_of(summary, &part);
	key = call_of(summary, &part);
	call = vec_get(&summary->calls, &key);
	counts_add(&call->counts, &part.counts);
	cost_add(&call->cost, &part.cost);
	cost_add(&summary->cost, &part.cost);
	if (part.site->cause == CAUSE_FORK)
		cost_add(&summary->fork_cost, &part.cost);
	vec_put(&summary->parts, &part);
}

/* Each sample takes its share of what is left, so the shares add up to the counts. */
static void share_out(struct summary *summary)
{
	const struct recording *recording = summary->recording;
	struct frame_role *roles = frame_roles(recording);
	struct {
		unsigned __int128 weight;
		struct counts counts;
	} *left = must_have(calloc(recording->sites.count + 1, sizeof(*left)));

	vec_each(struct sampled, sample, &recording->samples)
		left[sample->site].weight += sample->weight;
	vec_each(struct site, site, &recording->sites) {
		typeof(left) mine = &left[vec_id(&recording->sites, site)];

		mine->counts = site->counts;
		if (!mine->weight)
			add_part(summary, roles,
				 (struct part){ .site = site, .counts = site->counts });
	}
	vec_each(struct sampled, sample, &recording->samples) {
		typeof(left) mine = &left[sample->site];

		if (!sample->weight || !sample->site)
			continue;
		add_part(summary, roles,
			 (struct part){ .site = vec_at(&recording->sites, sample->site),
					.node = sample->stack,
					.counts = take_shares(&mine->counts, sample->weight,
							      mine->weight) });
		mine->weight -= sample->weight;
	}
	free(left);
	free(roles);
}

/* A process that has a perf map needs no hint, even for a stack with no generated code. */
static void add_hints(struct summary *summary)
{
	struct recording *recording = summary->recording;
	struct vec maps = vec_new(sizeof(char *), sizeof(char *));

	vec_each(struct frame, frame, &recording->frames) {
		if (frame_is_generated(frame) && frame->function)
			vec_put(&maps, &frame->module);
	}
	vec_each(struct part, part, &summary->parts) {
		const struct task *task = vec_at(&recording->tasks, part->site->task);
		struct call key = call_of(summary, part);
		const char *map;

		if (!part->callers.perf_map_hint)
			continue;
		map = string_table_format(&recording->strings, PERF_MAP_PATH, (int)task->pid);
		if (!vec_find(&maps, &map))
			((struct call *)vec_get(&summary->calls, &key))->perf_map_hint =
				part->callers.perf_map_hint;
	}
	vec_free(&maps);
}

static const char *call_description(const struct summary *summary, const struct call *call)
{
	struct string_table *strings = &summary->recording->strings;
	const struct frame *frame = frame_of(summary, call->frame);
	const char *name = frame_name(summary, frame);

	if (!call->frame)
		return call->call ?: cause_names[call->cause];
	if (frame->file)
		name = string_table_format(strings, "%s at %s:%" PRIu64, frame->inlined ?: name,
					   basename(frame->file), frame->line);
	else if (frame->function && frame->module && !frame_is_generated(frame))
		name = string_table_format(strings, "%s in %s", name, basename(frame->module));
	return call->via ? string_table_format(strings, "%s, via %s", name, call->via) : name;
}

struct namesakes {
	const char *process, *name;
	uint64_t cause;

	unsigned count;
};

static struct namesakes *namesakes_of(struct vec *all, const struct call *call)
{
	return vec_get(all, &(struct namesakes){ call->process, call->name, call->cause, 0 });
}

/* Two calls from a function with no lines have one description, as may two files' functions. */
static void name_calls(struct summary *summary)
{
	struct vec all = VEC_OF(struct namesakes, count);

	vec_each(struct call, call, &summary->calls) {
		call->name = call_description(summary, call);
		namesakes_of(&all, call)->count++;
	}
	vec_each(struct call, call, &summary->calls) {
		if (call->frame && namesakes_of(&all, call)->count > 1)
			call->name = string_table_format(&summary->recording->strings,
							 "%s, by %s at 0x%" PRIx64, call->name,
							 call->call ?: cause_names[call->cause],
							 frame_of(summary, call->frame)->offset);
	}
	vec_free(&all);
}

static void list_stacks(struct summary *summary)
{
	vec_each(struct part, part, &summary->parts) {
		struct call call = call_of(summary, part);
		struct stack stack = { vec_find(&summary->calls, &call), part->node, 0 };

		if (part->counts.requests)
			((struct stack *)vec_get(&summary->stacks, &stack))->requests +=
				part->counts.requests;
	}
	vec_sort(&summary->stacks, by_call, NULL);
	for (uint32_t id = summary->stacks.count; id; id--) {
		const struct stack *stack = vec_at(&summary->stacks, id);

		((struct call *)vec_at(&summary->calls, stack->call))->first_stack = id;
	}
}

struct summary summary_of(struct recording *recording)
{
	struct summary summary = {
		.recording = recording,
		.about = &recording->about,
		.seconds = (double)(recording->about.duration_ns ?: 1) / NS_PER_S,
		.calls = VEC_OF(struct call, counts),
		.parts = vec_new(sizeof(struct part), 0),
		.stacks = VEC_OF(struct stack, requests),
	};

	for (int grouping = 0; grouping < GROUPINGS; grouping++)
		summary.tasks[grouping] = VEC_OF(struct task_stats, process);
	vec_each(struct site, site, &recording->sites)
		add_site(&summary, site);
	vec_each(struct task, task, &recording->tasks) {
		if (task->received || task->call_ns || task->fault_ns)
			add_task(&summary, task);
	}
	vec_each(struct cpu, cpu, &recording->cpus) {
		summary.received += cpu->received;
		summary.handler_ns += cpu->handler_ns;
	}
	vec_each(struct lost, lost, &recording->losses)
		summary.lost += lost->count;
	share_out(&summary);
	add_hints(&summary);
	name_calls(&summary);
	for (int grouping = 0; grouping < GROUPINGS; grouping++)
		vec_sort(&summary.tasks[grouping], by_requests_sent, NULL);
	vec_sort(&summary.calls, by_requests, NULL);
	vec_sort(&recording->buckets, by_low, NULL);
	list_stacks(&summary);
	return summary;
}

void summary_free(struct summary *summary)
{
	for (int grouping = 0; grouping < GROUPINGS; grouping++)
		vec_free(&summary->tasks[grouping]);
	vec_free(&summary->calls);
	vec_free(&summary->parts);
	vec_free(&summary->stacks);
}

static int by_cost(const void *a, const void *b, void *unused)
{
	(void)unused;
	return descending(cost_ns(&(*(const struct call *const *)a)->cost),
			  cost_ns(&(*(const struct call *const *)b)->cost));
}

struct vec calls_by_cost(const struct summary *summary)
{
	struct vec calls = vec_new(sizeof(struct call *), 0);

	vec_each(struct call, call, &summary->calls) {
		if (cost_ns(&call->cost))
			vec_put(&calls, &call);
	}
	vec_sort(&calls, by_cost, NULL);
	return calls;
}

enum cause leading_cause(const struct task_stats *stats)
{
	int leader = 0;

	for (int cause = 0; cause < CAUSES; cause++) {
		if (stats->by_cause[cause] > stats->by_cause[leader])
			leader = cause;
	}
	return leader;
}

const char *frame_name(const struct summary *summary, const struct frame *frame)
{
	if (frame->kernel || frame->function || !frame->module || frame_is_generated(frame))
		return frame->kernel ?: frame->function ?: UNKNOWN;
	return string_table_format(&summary->recording->strings, "%s+0x%" PRIx64,
				   basename(frame->module), frame->offset);
}

const char *frame_description(const struct summary *summary, const struct frame *frame)
{
	struct string_table *strings = &summary->recording->strings;
	const char *name = frame_name(summary, frame);

	if (frame->kernel)
		return string_table_format(strings, "%s [kernel]", name);
	if (frame->inlined)
		name = string_table_format(strings, "%s, inlined in %s", frame->inlined, name);
	if (frame->file)
		return string_table_format(strings, "%s at %s:%" PRIu64, name, frame->file,
					   frame->line);
	if (frame->function && frame->module && !frame_is_generated(frame))
		return string_table_format(strings, "%s in %s+0x%" PRIx64, name,
					   basename(frame->module), frame->offset);
	return frame->build_id
		       ? string_table_format(strings, "%s, build id %s", name, frame->build_id)
		       : name;
}

uint64_t histogram_count(const struct summary *summary, enum histogram histogram)
{
	uint64_t count = 0;

	vec_each(struct bucket, bucket, &summary->recording->buckets)
		count += bucket->histogram == histogram ? bucket->count : 0;
	return count;
}

uint64_t histogram_percentile(const struct summary *summary, enum histogram histogram, double share)
{
	double left = share * (double)histogram_count(summary, histogram);

	vec_each(struct bucket, bucket, &summary->recording->buckets) {
		if (bucket->histogram == histogram && (left -= (double)bucket->count) <= 0)
			return (bucket->low + bucket->high) / 2;
	}
	return 0;
}

bool histogram_is_available(const struct summary *summary, enum histogram histogram)
{
	return !summary->about->silent &&
	       (summary->about->joined || histogram == HISTOGRAM_HANDLER ||
		histogram == HISTOGRAM_PAGES);
}

const char *loss_explanation(enum loss loss)
{
	static const char *const explanations[LOSSES] = {
		[LOSS_SLOTS] = "events found the kernel's map of threads and call sites full; they "
			       "are in the totals, as " OTHERS ". Follow fewer processes",
		[LOSS_REQUESTS] = "requests had their sender preempted; their pages, times or call "
				  "site may be missing",
		[LOSS_INTERRUPTS] = "interrupts found the kernel's map of CPU pairs full; they are "
				    "not in the totals. Choose CPUs with --cpu",
		[LOSS_RING] = "stack samples or timeline events found the buffer full; the counts "
			      "are whole",
		[LOSS_NESTED] = "events came while the profiler was handling another on that CPU; "
				"they are not in the totals",
		[LOSS_MAPPINGS] = "records of new mappings were dropped, so some frames may be "
				  "unknown; the counts are whole",
		[LOSS_ROWS] = "threads, call sites or stacks found a table full and were merged "
			      "with others; the totals are whole. Follow fewer processes",
	};

	return explanations[loss];
}
