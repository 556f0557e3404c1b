/* SPDX-License-Identifier: MIT */
/* Two recordings side by side. Call sites are matched by name, since a rebuild moves them. */
#include "profile/report/diff.h"
#include "profile/report/json.h"
#include "profile/report/sections.h"
#include "profile/report/verdict.h"
#include "render/document.h"

#include <inttypes.h>
#include <math.h>

#define TOTALS 9

struct change {
	const char *name;
	const char *cause;

	double values[2]; /* NAN if unavailable */
	bool moved;
};

/* The sites of one function and cause, on each side. */
struct name {
	const char *text;
	uint64_t cause;

	unsigned sites[2];
};

struct diff {
	struct summary *sides[2];
	struct string_table strings;
	struct vec totals, causes, calls, interrupts, costs;
	struct vec names;
};

static const struct {
	const char *key, *words;
} total_names[TOTALS] = {
	{ "requests", "requests for a shootdown" },
	{ "received", "interrupts taken" },
	{ "full_flushes", "full flushes" },
	{ "pages", "pages in other flushes" },
	{ "sender_ns", "senders' time" },
	{ "victims_ns", "victims' time" },
	{ "interrupts", "interrupts sent" },
	{ "refaults", "page faults of churn" },
	{ "cost_ns", "memory churn" },
};

static void add(struct vec *table, const char *name, const char *cause, int side, double value)
{
	((struct change *)vec_get(table, &(struct change){ .name = name, .cause = cause }))
		->values[side] += value;
}

static struct name *name_of(struct diff *diff, int side, const struct call *call)
{
	const struct frame *frame = frame_of(diff->sides[side], call->frame);
	const char *text =
		string_table_format(&diff->strings, "%s: %s", call->process,
				    frame->inlined ?: frame_name(diff->sides[side], frame));

	return vec_get(&diff->names, &(struct name){ .text = text, .cause = call->cause });
}

static void add_side(struct diff *diff, int side)
{
	const struct summary *summary = diff->sides[side];
	const struct counts *total = &summary->total;
	const double totals[TOTALS] = {
		(double)total->requests,
		(double)summary->received,
		(double)total->full,
		(double)total->pages,
		summary->about->joined ? (double)total->sender_ns : NAN,
		(double)summary->handler_ns,
		(double)(summary->about->joined ? total->interrupts : summary->received),
		summary->about->timed ? (double)total->refaults : NAN,
		summary->about->clocked ? (double)cost_ns(&summary->cost) : NAN
	};

	for (int i = 0; i < TOTALS; i++)
		add(&diff->totals, total_names[i].key, NULL, side, totals[i]);
	vec_each(struct call, call, &summary->calls) {
		const struct name *shared = name_of(diff, side, call);
		const char *name = shared->sites[0] > 1 || shared->sites[1] > 1
					   ? string_table_format(&diff->strings, "%s: %s",
								 call->process, call->name)
					   : shared->text;

		if (cost_ns(&call->cost))
			add(&diff->costs, name, cause_names[call->cause], side,
			    (double)cost_ns(&call->cost));
		if (!call->counts.requests)
			continue;
		add(&diff->interrupts, name, cause_names[call->cause], side,
		    summary->about->joined ? (double)call->counts.interrupts : NAN);
		add(&diff->causes, cause_names[call->cause], NULL, side,
		    (double)call->counts.requests);
		add(&diff->calls, name, cause_names[call->cause], side,
		    (double)call->counts.requests);
	}
}

static int by_change(const void *a, const void *b, void *unused)
{
	const double *first = ((const struct change *)a)->values,
		     *second = ((const struct change *)b)->values;
	double order = fabs(second[1] - second[0]) - fabs(first[1] - first[0]);

	(void)unused;
	return (order > 0) - (order < 0);
}

/*
 * A site that has all but gone was not fixed, if most of what went has come up at new sites, or at
 * old ones that have grown by more than a longer recording explains.
 */
static void mark_moves(const struct diff *diff, struct vec *changes)
{
	double gone = 0, new = 0,
	       longer = fmax(1, diff->sides[1]->seconds / diff->sides[0]->seconds);

	vec_each(struct change, change, changes) {
		const double *values = change->values;

		gone += values[1] < values[0] / 2 ? values[0] - values[1] : 0;
		new += values[0] < values[1] / 2 ? values[1] - values[0]
						 : fmax(0, values[1] - longer * values[0]);
	}
	vec_each(struct change, change, changes)
		change->moved = change->values[1] < change->values[0] / 2 && new >= gone / 2;
}

static struct diff diff_of(struct summary *before, struct summary *after)
{
	struct diff diff = { { before, after },
			     string_table_new(),
			     VEC_OF(struct change, values),
			     VEC_OF(struct change, values),
			     VEC_OF(struct change, values),
			     VEC_OF(struct change, values),
			     VEC_OF(struct change, values),
			     VEC_OF(struct name, sites) };

	for (int side = 0; side < 2; side++) {
		vec_each(struct call, call, &diff.sides[side]->calls)
			name_of(&diff, side, call)->sites[side]++;
	}
	add_side(&diff, 0);
	add_side(&diff, 1);
	vec_sort(&diff.causes, by_change, NULL);
	vec_sort(&diff.calls, by_change, NULL);
	vec_sort(&diff.interrupts, by_change, NULL);
	vec_sort(&diff.costs, by_change, NULL);
	mark_moves(&diff, &diff.costs);
	mark_moves(&diff, &diff.calls);
	mark_moves(&diff, &diff.interrupts);
	return diff;
}

static void diff_free(struct diff *diff)
{
	string_table_free(&diff->strings);
	vec_free(&diff->totals);
	vec_free(&diff->causes);
	vec_free(&diff->calls);
	vec_free(&diff->interrupts);
	vec_free(&diff->costs);
	vec_free(&diff->names);
}

static double value_of(const struct diff *diff, const struct change *change, int side)
{
	return diff->sides[side]->about->silent ? NAN : change->values[side];
}

static struct cell_text format_value(double value, bool is_time)
{
	return is_time && value < 0x1p63 ? format_time((uint64_t)value, true)
					 : format_count(value, !isnan(value));
}

static void show_pair(struct document *doc, double before, double after, bool is_time, bool moved)
{
	document_cell(doc, "%s", format_value(before, is_time).text);
	document_cell(doc, "%s", format_value(after, is_time).text);
	if (moved)
		document_cell(doc, "moved");
	else if (before > 0 && !isnan(after))
		document_cell(doc, "%+.2f%%", 100 * (after / before - 1));
	else
		document_cell(doc, "%s", before == 0 && after > 0 ? "new" : "-");
}

static void show_changes(struct document *doc, const struct diff *diff, const char *title,
			 const struct vec *changes, unsigned limit)
{
	static const struct column columns[] = { { "before", 11 },  { "after", 11 },
						 { "change", 9 },   { "before/s", 11 },
						 { "after/s", 11 }, { "change", 9 },
						 { "of", -1 },	    { 0 } };

	if (!changes->count)
		return;
	document_heading(doc, title);
	document_table(doc, columns);
	for (uint32_t id = 1; id <= min_u64(limit, changes->count); id++) {
		const struct change *change = vec_at(changes, id);
		double before = value_of(diff, change, 0), after = value_of(diff, change, 1);
		bool is_total = changes == &diff->totals;
		bool is_time =
			is_total ? strstr(change->name, "_ns") != NULL : changes == &diff->costs;

		show_pair(doc, before, after, is_time, change->moved);
		show_pair(doc, before / diff->sides[0]->seconds, after / diff->sides[1]->seconds,
			  is_time, change->moved);
		document_cell(doc, "%s%s%s", is_total ? total_names[id - 1].words : change->name,
			      change->cause ? ", " : "", change->cause ?: "");
	}
	document_table_end(doc);
}

static const char *outcome_of(struct diff *diff)
{
	struct advice before = advice_for(diff->sides[0]), after = advice_for(diff->sides[1]);

	return string_table_format(&diff->strings, "Verdict: %s before, and %s after",
				   verdict_words(&before), verdict_words(&after));
}

static void show_outcome(struct document *doc, const struct summary *summary, const char *when)
{
	const struct about *about = summary->about;
	uint64_t cost = cost_ns(&summary->cost);

	if (advice_for(summary).decided)
		document_paragraph(doc, "%s, memory churn took %s, or %.1f%% of %s of CPU time.",
				   when, format_time(cost, true).text,
				   100 * share_of_cpu(summary, cost),
				   format_time(cpu_time_ns(summary), true).text);
	else
		document_paragraph(doc, "%s, %s.", when, missing_costs(summary));
	if (about->all_faults && about->clocked)
		document_paragraph(doc, "First touches took a further %s.",
				   format_time(about->touch_ns, true).text);
}

static void show_diff(struct document *doc, struct summary *before, struct summary *after,
		      unsigned limit)
{
	struct diff diff = diff_of(before, after);

	document_begin(doc, "Memory churn before and after, measured");
	document_heading(doc, outcome_of(&diff));
	show_outcome(doc, before, "Before");
	show_outcome(doc, after, "After");
	if (before->about->all_faults != after->about->all_faults)
		document_paragraph(doc, "The older recording counted fewer kinds of cost.");
	show_changes(doc, &diff, "Cost by call site", &diff.costs, limit);
	document_heading(doc, "Recordings");
	for (int side = 0; side < 2; side++) {
		const struct about *about = diff.sides[side]->about;

		document_paragraph(doc, "%s: %s, for %s.", side ? "After" : "Before",
				   about->scope ?: UNKNOWN,
				   format_time(about->duration_ns, true).text);
		show_warnings(doc, diff.sides[side]);
	}
	show_changes(doc, &diff, "Totals", &diff.totals, TOTALS);
	show_changes(doc, &diff, "Requests by cause", &diff.causes, CAUSES);
	show_changes(doc, &diff, "Requests by call site", &diff.calls, limit);
	if (before->about->joined && after->about->joined)
		show_changes(doc, &diff, "Interrupts by call site", &diff.interrupts, limit);
	document_end(doc);
	diff_free(&diff);
}

void diff_text(FILE *out, struct summary *before, struct summary *after, unsigned limit)
{
	show_diff(&(struct document){ .out = out }, before, after, limit);
}

void diff_html(FILE *out, struct summary *before, struct summary *after, unsigned limit)
{
	show_diff(&(struct document){ .out = out, .html = true }, before, after, limit);
}

static json_t *whole_json(double value)
{
	return fabs(value) < 0x1p63 ? json_integer((json_int_t)value) : json_null();
}

static json_t *changes_json(const struct diff *diff, const struct vec *changes)
{
	json_t *list = json_array();

	vec_each(struct change, change, changes) {
		double before = value_of(diff, change, 0), after = value_of(diff, change, 1);

		json_array_append_new(
			list, json_pack("{ss ss* so so so sb}", "name", change->name, "cause",
					change->cause, "before", whole_json(before), "after",
					whole_json(after), "change", whole_json(after - before),
					"moved", change->moved));
	}
	return list;
}

void diff_json(FILE *out, struct summary *before, struct summary *after, unsigned limit)
{
	struct diff diff = diff_of(before, after);

	(void)limit;
	print_json(out,
		   json_pack("{si ss ss so so so so so so so}", "format", 1, "basis", "measured",
			     "outcome", outcome_of(&diff), "site_costs",
			     changes_json(&diff, &diff.costs), "totals",
			     changes_json(&diff, &diff.totals), "causes",
			     changes_json(&diff, &diff.causes), "sites",
			     changes_json(&diff, &diff.calls), "site_interrupts",
			     changes_json(&diff, &diff.interrupts), "before", overview_json(before),
			     "after", overview_json(after)),
		   false);
	diff_free(&diff);
}
