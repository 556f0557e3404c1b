/* SPDX-License-Identifier: MIT */
#include "profile/report/verdict.h"

#include "profile/report/sections.h"
#include "util/shell.h"

#include <inttypes.h>
#include <stdlib.h>

#define TEXT_WIDTH 80
#define MAX_NOTE 200
#define MAX_SITE 160
#define LEAST_SITE_SHARE 0.01 /* of the cost */

const char *missing_costs(const struct summary *summary)
{
	const struct about *about = summary->about;

	if (about->silent)
		return about->silent;
	if (!about->timed)
		return "this recording is from a release that measured only shootdowns, so it "
		       "lacks "
		       "the time in calls, the page faults and the CPU time";
	if (!about->clocked)
		return "perf_event_open was unavailable, so this recording lacks the page faults' "
		       "time and the CPU time";
	if (!about->joined)
		return "the kernel has no csd events (Linux 6.5), so a sender's wait is counted "
		       "only "
		       "as part of its call or fault";
	return about->all_faults ? NULL
				 : "this recording is from a release that counted no forks, first "
				   "touches, or memory that came back at a new address";
}

const char *verdict_words(const struct advice *advice)
{
	if (!advice->decided)
		return "unavailable";
	return advice->worth_fixing ? "worth fixing" : "nothing worth fixing";
}

const char *next_step(const struct summary *summary, const struct advice *advice)
{
	struct string_table *strings = &summary->recording->strings;
	const char *file = summary->path && *summary->path != '-'
				   ? shell_quote(strings, (const char *[]){ summary->path, NULL })
				   : NULL;
	const char *trial = advice->count ? remedy_trial(summary, advice->tips->remedy) : NULL;

	if (!advice->count && !(advice->decided && advice->worth_fixing))
		return NULL;
	return trial ?: string_table_format(strings, "ecotlb report --full %s", file ?: "FILE");
}

static void show_headline(struct document *doc, const struct summary *summary,
			  const struct advice *advice)
{
	struct cell_text cost = format_time(cost_ns(&summary->cost), true);

	if (advice->decided)
		document_paragraph(doc,
				   "Measured: memory churn took %s, or %.1f%% of %s of CPU time.",
				   cost.text, 100 * advice->share_of_cpu,
				   format_time(cpu_time_ns(summary), true).text);
	else
		document_paragraph(doc, "Measured: the costs below add up to %s, in a run of %s.",
				   cost.text, format_time(summary->about->duration_ns, true).text);
}

static void cost_row(struct document *doc, const struct summary *summary, const char *what,
		     uint64_t count, bool counted, uint64_t ns, bool timed)
{
	cost_cells(doc, summary, ns, count, timed);
	document_cell(doc, "%s", format_count((double)count, counted).text);
	document_cell(doc, "%s", what);
}

static void show_costs(struct document *doc, const struct summary *summary)
{
	static const struct column columns[] = {
		COST_COLUMNS, { "count", 11 }, { "of", -1 }, { 0 }
	};
	const struct about *about = summary->about;
	const struct counts *total = &summary->total, *forks = &summary->causes[CAUSE_FORK];
	const struct cost *cost = &summary->cost, *fork_cost = &summary->fork_cost;

	document_table(doc, columns);
	cost_row(doc, summary, "shootdown interrupts", summary->received, true, cost->shootdown_ns,
		 true);
	cost_row(doc, summary, "calls that free or protect memory", total->calls - forks->calls,
		 about->timed, cost->call_ns - fork_cost->call_ns, about->timed);
	cost_row(doc, summary, "page faults that bring it back", total->refaults - forks->refaults,
		 about->timed, cost->refault_ns - fork_cost->refault_ns, about->clocked);
	if (forks->calls)
		cost_row(doc, summary, "forks and their copy-on-write faults",
			 forks->calls + forks->refaults, true,
			 fork_cost->call_ns + fork_cost->refault_ns, true);
	if (about->all_faults)
		cost_row(doc, summary, "first touches, which are not churn", about->touches, true,
			 about->touch_ns, about->clocked);
	document_table_end(doc);
}

static void show_findings(struct document *doc, const struct summary *summary,
			  const struct advice *advice)
{
	uint64_t touch_ns = summary->about->anonymous_touch_ns;

	if (summary->total.calls)
		document_paragraph(doc, "The worst single stall was a call of %s, with its waits.",
				   format_time(summary->total.longest_ns, true).text);
	if (advice->worth_fixing && advice->touches_lead)
		document_paragraph(doc, "First touches of new memory are the larger cost.");
	if (advice->worth_fixing || !advice->decided)
		return;
	if (advice->share_of_cpu >= WORTH_FIXING_SHARE &&
	    advice->avoidable_ns < cost_ns(&summary->cost) / 2)
		document_paragraph(doc, "Most of that is for memory which was used only once.");
	if (advice->touches_lead && touch_ns >= WORTH_HUGE_PAGES_NS / 10 &&
	    share_of_cpu(summary, touch_ns) >= WORTH_FIXING_SHARE)
		document_paragraph(doc,
				   "First touches of new memory are the larger cost. 'ecotlb try "
				   "--sides use-huge-pages' measures what huge pages would gain.");
}

static const char *clipped(const struct summary *summary, const char *text, size_t most)
{
	if (strlen(text) <= most)
		return text;
	/* Its end says where it is. */
	return string_table_format(&summary->recording->strings, "%.*s...%s", (int)most / 2, text,
				   text + strlen(text) - most / 2);
}

static void show_notes(struct document *doc, const struct summary *summary)
{
	const struct about *about = summary->about;
	const char *missing = missing_costs(summary);

	if (missing)
		document_paragraph(doc, "Note: %s.", missing);
	if (about->caveat || summary->lost || about->left_out)
		document_paragraph(doc, "Note: some events may be missing; --full says which.");
	else if (about->estimated)
		document_paragraph(
			doc, "Note: in a storm, calls and faults were sampled, and scaled up.");
}

static void show_sites(struct document *doc, const struct summary *summary, const struct vec *calls,
		       unsigned most)
{
	static const struct column columns[] = { COST_COLUMNS, { "call site", -1 }, { 0 } };
	const char *hint = NULL;

	document_heading(doc, "Where");
	document_table(doc, columns);
	for (uint32_t id = 1; id <= min_u64(calls->count, most); id++) {
		const struct call *call = *(struct call **)vec_at(calls, id);

		if (id > 1 &&
		    share_of(cost_ns(&call->cost), cost_ns(&summary->cost)) < LEAST_SITE_SHARE)
			break;
		cost_cells(doc, summary, cost_ns(&call->cost), 0, true);
		document_cell(doc, "%s: %s (%s)", clipped(summary, call->process, NAME_BYTES),
			      clipped(summary, call->name, MAX_SITE), cause_names[call->cause]);
		hint = hint ?: call->perf_map_hint;
	}
	document_table_end(doc);
	if (hint)
		document_paragraph(doc, "%s.", hint);
}

/* Their own time is not the program's, so they would seldom be among the dearest. */
static void show_foreign_sender(struct document *doc, const struct summary *summary)
{
	const struct call *leader = NULL;
	uint64_t interrupts = 0;

	vec_each(struct call, call, &summary->calls) {
		if (!call->foreign)
			continue;
		interrupts += call->counts.interrupts;
		leader = leader ?: call;
	}
	if (leader && interrupts)
		document_paragraph(doc,
				   "Other tasks sent %" PRIu64
				   " of the interrupts. The leading sender was %s, for %s.",
				   interrupts, clipped(summary, leader->process, NAME_BYTES),
				   cause_names[leader->cause]);
}

static void show_next_step(struct document *doc, const struct summary *summary,
			   const struct advice *advice)
{
	const struct remedy *remedy = advice->tips->remedy;

	document_heading(doc, "Next step");
	if (!advice->count) {
		document_paragraph(doc, "No remedy that ecotlb knows fits these calls. The full "
					"report has their stacks:");
	} else {
		show_remedy(doc, remedy,
			    remedy_trial(summary, remedy) ? "This measures the gain:"
							  : "This shows the stacks:");
	}
	document_command(doc, next_step(summary, advice));
}

static void show_with_sites(struct document *doc, const struct summary *summary,
			    const struct advice *advice, unsigned sites)
{
	struct vec calls = calls_by_cost(summary);

	document_heading(doc, string_table_format(&summary->recording->strings, "Verdict: %s",
						  verdict_words(advice)));
	if (summary->about->silent) {
		document_paragraph(doc, "Unavailable: every count, because %s.",
				   clipped(summary, summary->about->silent, MAX_NOTE));
	} else {
		show_headline(doc, summary, advice);
		show_costs(doc, summary);
		show_findings(doc, summary, advice);
		show_foreign_sender(doc, summary);
		show_notes(doc, summary);
		if (sites && calls.count && (advice->worth_fixing || !advice->decided))
			show_sites(doc, summary, &calls, sites);
		if (next_step(summary, advice))
			show_next_step(doc, summary, advice);
	}
	vec_free(&calls);
}

static unsigned lines_with_sites(const struct summary *summary, const struct advice *advice,
				 unsigned sites)
{
	char *text = NULL;
	size_t size = 0;
	struct document doc = { .out = must_have(open_memstream(&text, &size)),
				.width = TEXT_WIDTH };
	unsigned lines = 0;

	show_with_sites(&doc, summary, advice, sites);
	fclose(doc.out);
	while (size--)
		lines += text[size] == '\n';
	free(text);
	return lines;
}

void show_verdict(struct document *doc, const struct summary *summary)
{
	struct advice advice = advice_for(summary);
	unsigned width = doc->width, sites = VERDICT_SITES;

	while (sites && !doc->html && lines_with_sites(summary, &advice, sites) > VERDICT_LINES)
		sites--;
	doc->width = TEXT_WIDTH;
	show_with_sites(doc, summary, &advice, sites);
	doc->width = width;
}
