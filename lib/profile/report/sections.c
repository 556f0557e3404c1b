/* SPDX-License-Identifier: MIT */
/* The parts that the text report and the page share. */
#include "profile/report/sections.h"
#include "profile/report/advice.h"
#include "render/document.h"
#include "util/units.h"

#include <inttypes.h>
#include <time.h>

#define OCTAVES 64

struct cell_text format_count(double count, bool available)
{
	struct cell_text cell = { "unavailable" };

	if (available)
		snprintf(cell.text, sizeof(cell.text), count > 0 && count < 1 ? "%.2f" : "%.0f",
			 count);
	return cell;
}

struct cell_text format_time(uint64_t ns, bool available)
{
	struct cell_text cell = { "unavailable" };

	if (available)
		snprintf(cell.text, sizeof(cell.text), "%.31s", unit_format(UNIT_TIME, ns).text);
	return cell;
}

void show_warnings(struct document *doc, const struct summary *summary)
{
	const struct about *about = summary->about;

	if (about->silent)
		document_paragraph(doc, "Unavailable: every count, because %s.", about->silent);
	else if (!about->joined)
		document_paragraph(
			doc,
			"Unavailable: each sender's interrupts and times, because " WHY_NOT_JOINED
			". Interrupts are counted where they hit a task in scope and fire an "
			"event.");
	if (about->estimated)
		document_paragraph(
			doc, "Note: in a storm, calls and faults were sampled, and scaled up.");
	if (about->caveat)
		document_paragraph(doc, "Note: %s.", about->caveat);
	if (about->left_out)
		document_paragraph(doc, "Left out for lack of disk space: %s.", about->left_out);
	vec_each(struct lost, lost, &summary->recording->losses)
		document_paragraph(doc, "Lost: %" PRIu64 " %s.", lost->count,
				   loss_explanation(lost->what));
}

static void count_row(struct document *doc, const struct summary *summary, const char *what,
		      uint64_t count)
{
	document_cell(doc, "%s", what);
	document_cell(doc, "%" PRIu64, count);
	document_cell(doc, "%s", format_count((double)count / summary->seconds, true).text);
}

static void time_row(struct document *doc, const struct summary *summary, const char *what,
		     uint64_t ns, bool available)
{
	document_cell(doc, "%s", what);
	document_cell(doc, "%s", format_time(ns, available).text);
	document_cell(
		doc, "%s",
		format_time((unsigned __int128)ns * NS_PER_S / (summary->about->duration_ns ?: 1),
			    available)
			.text);
}

bool show_totals(struct document *doc, const struct summary *summary)
{
	static const struct column columns[] = {
		{ "", -14 }, { "total", 12 }, { "a second", 12 }, { 0 }
	};
	const struct about *about = summary->about;
	const time_t started = (time_t)about->started;
	char date[64] = "";
	struct tm parts;

	if (gmtime_r(&started, &parts))
		strftime(date, sizeof(date), "%F %T UTC", &parts);
	document_heading(doc, "Recording");
	document_paragraph(doc, "Measured for %s from %s, on Linux %s with %" PRIu64 " CPUs.",
			   format_time(about->duration_ns, true).text, date,
			   about->kernel ?: UNKNOWN, about->cpus);
	show_warnings(doc, summary);
	if (about->silent)
		return false;
	document_heading(doc, "Totals");
	document_table(doc, columns);
	count_row(doc, summary, "requests", summary->total.requests);
	count_row(doc, summary, "interrupts", summary->received);
	count_row(doc, summary, "full flushes", summary->total.full);
	count_row(doc, summary, "pages", summary->total.pages);
	time_row(doc, summary, "senders' time", summary->total.sender_ns, about->joined);
	time_row(doc, summary, "victims' time", summary->handler_ns, true);
	count_row(doc, summary, "lost", summary->lost);
	document_table_end(doc);
	if (about->stormy)
		document_paragraph(
			doc,
			"In a storm, one request in %d is timed and stands for the others. "
			"Every one is counted.",
			STORM_WEIGHT);
	if (summary->recording->events.count >= about->event_cap)
		document_paragraph(doc,
				   "The timeline stops at its cap of %" PRIu64
				   " events (record --events); the counts are of all.",
				   about->event_cap);
	return summary->total.requests || summary->received || summary->total.calls ||
	       about->touches;
}

/* The clock can miss all of `count` short events, such as calls that mostly slept. */
static struct cell_text format_cost(uint64_t ns, uint64_t count, bool available)
{
	return available && count && !ns ? (struct cell_text){ "under 1 ms" }
					 : format_time(ns, available);
}

void cost_cells(struct document *doc, const struct summary *summary, uint64_t ns, uint64_t count,
		bool available)
{
	document_cell(doc, "%s", format_cost(ns, count, available).text);
	if (available && summary->about->clocked)
		document_cell(doc, "%.1f%%", 100 * share_of_cpu(summary, ns));
	else
		document_cell(doc, "n/a");
}

void show_remedy(struct document *doc, const struct remedy *remedy, const char *after)
{
	document_paragraph(doc, "%s %s", remedy->text, remedy->uses ? "" : after);
	for (unsigned i = 1; i <= remedy->uses; i++)
		document_paragraph(doc, "- %s", remedy[i].text);
	if (remedy->uses && *after)
		document_paragraph(doc, "%s", after);
}

void show_advice(struct document *doc, const struct summary *summary)
{
	struct advice advice = advice_for(summary);

	if (!advice.count)
		return;
	document_heading(doc, "Advice");
	for (const struct tip *tip = advice.tips; tip < advice.tips + advice.count; tip++) {
		const char *trial = remedy_trial(summary, tip->remedy);

		document_paragraph(doc, "[%s] is for a measured cost of %s.", tip->remedy->name,
				   format_time(tip->cost_ns, true).text);
		show_remedy(doc, tip->remedy, "");
		if (tip->remedy->prefix)
			document_paragraph(doc, "Put this before the command: %s",
					   tip->remedy->prefix);
		if (trial)
			document_command(doc, trial);
		if (!doc->html && tip + 1 < advice.tips + advice.count)
			putc('\n', doc->out);
	}
}

void show_call_costs(struct document *doc, const struct summary *summary, unsigned limit)
{
	static const struct column columns[] = { COST_COLUMNS,		{ "shootdowns", 10 },
						 { "calls", 10 },	{ "faults", 11 },
						 { "fault count", 11 }, { "longest", 9 },
						 { "call site", -1 },	{ 0 } };
	struct vec calls = calls_by_cost(summary);

	if (calls.count && summary->about->timed) {
		document_heading(doc, "Call sites, by cost");
		document_table(doc, columns);
		for (uint32_t id = 1; id <= min_u64(limit, calls.count); id++) {
			const struct call *call = *(struct call **)vec_at(&calls, id);

			cost_cells(doc, summary, cost_ns(&call->cost), 0, true);
			document_cell(doc, "%s", format_time(call->cost.shootdown_ns, true).text);
			document_cell(
				doc, "%s",
				format_cost(call->cost.call_ns, call->counts.calls, true).text);
			document_cell(doc, "%s",
				      format_cost(call->cost.refault_ns, call->counts.refaults,
						  summary->about->clocked)
					      .text);
			document_cell(doc, "%" PRIu64, call->counts.refaults);
			document_cell(doc, "%s", format_time(call->counts.longest_ns, true).text);
			document_cell(doc, "%s: %s (%s)", call->process, call->name,
				      cause_names[call->cause]);
		}
		document_table_end(doc);
	}
	vec_free(&calls);
}

#define COUNT_COLUMNS \
	{ "requests", 10 }, { "share", 6 }, { "interrupts", 11 }, { "sender", 11 }, \
	{ \
		"victims", 11 \
	}

static void count_cells(struct document *doc, const struct summary *summary,
			const struct counts *counts)
{
	bool joined = summary->about->joined;

	document_cell(doc, "%" PRIu64, counts->requests);
	document_cell(doc, "%.1f%%", 100 * share_of(counts->requests, summary->total.requests));
	document_cell(doc, "%s", format_count((double)counts->interrupts, joined).text);
	document_cell(doc, "%s", format_time(counts->sender_ns, joined).text);
	document_cell(doc, "%s", format_time(counts->handler_ns, joined).text);
}

void show_causes(struct document *doc, const struct summary *summary)
{
	static const struct column columns[] = { COUNT_COLUMNS, { "cause", -1 }, { 0 } };

	document_heading(doc, "Causes");
	document_table(doc, columns);
	for (int cause = 0; cause < CAUSES; cause++) {
		if (!summary->causes[cause].requests)
			continue;
		count_cells(doc, summary, &summary->causes[cause]);
		document_cell(doc, "%s", cause_names[cause]);
	}
	document_table_end(doc);
}

void show_calls(struct document *doc, const struct summary *summary, unsigned limit)
{
	static const struct column columns[] = {
		{ "#", 3 }, COUNT_COLUMNS, { "cause", -13 }, { "call site", -1 }, { 0 }
	};

	document_heading(doc, "Call sites, by requests");
	document_table(doc, columns);
	for (uint32_t id = 1; id <= min_u64(limit, summary->calls.count); id++) {
		const struct call *call = vec_at(&summary->calls, id);
		bool telling = call->call && strcmp(call->call, cause_names[call->cause]) != 0;

		document_cell(doc, "%u", id);
		count_cells(doc, summary, &call->counts);
		document_cell(doc, "%s", cause_names[call->cause]);
		document_cell(doc, "%s%s: %s%s%s%s%s", call->process,
			      call->foreign ? ", from outside" : "",
			      frame_description(summary, frame_of(summary, call->frame)),
			      call->via ? ", via " : "", call->via ?: "", telling ? ", by " : "",
			      telling ? call->call : "");
	}
	document_table_end(doc);
	if (summary->calls.count > limit)
		document_paragraph(doc, "%u more; see --limit.", summary->calls.count - limit);
}

static struct cell_text value_of(enum histogram histogram, uint64_t value)
{
	return histogram == HISTOGRAM_PAGES ? format_count((double)value, true)
					    : format_time(value, true);
}

/* By powers of two. The file has eight buckets to each. */
static void show_histogram(struct document *doc, const struct summary *summary,
			   enum histogram histogram)
{
	static const struct column columns[] = {
		{ "from", 10 }, { "count", 10 }, { "", -1 }, { 0 }
	};
	uint64_t counts[OCTAVES] = { 0 }, most = 0;
	int first = OCTAVES, last = -1;

	vec_each(struct bucket, bucket, &summary->recording->buckets) {
		int octave = bucket->low ? 64 - __builtin_clzll(bucket->low) : 0;

		if (bucket->histogram != histogram)
			continue;
		most = max_u64(most, counts[octave] += bucket->count);
		first = octave < first ? octave : first;
		last = octave;
	}
	if (!most) {
		document_paragraph(doc, "None.");
		return;
	}
	document_paragraph(
		doc, "Median %s, 99th percentile %s.",
		value_of(histogram, histogram_percentile(summary, histogram, 0.5)).text,
		value_of(histogram, histogram_percentile(summary, histogram, 0.99)).text);
	document_table(doc, columns);
	for (int octave = first; octave <= last && octave < OCTAVES; octave++) {
		document_cell(doc, "%s",
			      value_of(histogram, octave ? 1ULL << (octave - 1) : 0).text);
		document_cell(doc, "%" PRIu64, counts[octave]);
		document_bar(doc, share_of(counts[octave], most));
	}
	document_table_end(doc);
}

void show_histograms(struct document *doc, const struct summary *summary)
{
	static const char *const titles[HISTOGRAMS] = {
		[HISTOGRAM_DELIVERY] = "Delivery, from the request to the victim's handler",
		[HISTOGRAM_HANDLER] = "The victim's handler",
		[HISTOGRAM_SENDER] = "The sender's time, until its last victim is done",
		[HISTOGRAM_PAGES] = "Pages in a request that is no full flush",
	};

	for (int histogram = 0; histogram < HISTOGRAMS; histogram++) {
		document_heading(doc, titles[histogram]);
		if (histogram_is_available(summary, histogram))
			show_histogram(doc, summary, histogram);
		else
			document_paragraph(doc, "Unavailable.");
	}
}
