/* SPDX-License-Identifier: MIT */
/* Senders and receivers of interrupts: by process, by thread and by CPU. */
#include "profile/report/tasks.h"
#include "profile/report/sections.h"
#include "render/document.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#define LABEL_BYTES 24

/* In top's table, which leaves a whole name of 15 bytes room in 80 columns. */
#define TIGHT_CAUSE 9
#define TIGHT_NAME_AT 65
#define TIGHT_MEASURES BY_RECEIVED /* the others are shown where there is room */
#define WIDE 110

const char *const measure_names[MEASURES] = {
	[BY_TOTAL] = "total",		[BY_CALLS] = "frees",
	[BY_FAULTS] = "faults",		[BY_SENDER] = "sender",
	[BY_VICTIMS] = "victims",	[BY_REQUESTS] = "requests",
	[BY_INTERRUPTS] = "interrupts", [BY_RECEIVED] = "received",
	[BY_PAGES] = "pages",		[BY_FULL] = "full",
};

static const struct column measure_columns[MEASURES] = {
	[BY_TOTAL] = { "SUM%", 5 },	   [BY_CALLS] = { "FREE%", 5 },
	[BY_FAULTS] = { "FAULT%", 6 },	   [BY_SENDER] = { "SEND%", 5 },
	[BY_VICTIMS] = { "VICT%", 5 },	   [BY_REQUESTS] = { "REQ/s", 6 },
	[BY_INTERRUPTS] = { "INTR/s", 6 }, [BY_RECEIVED] = { "RECV/s", 6 },
	[BY_PAGES] = { "PAGES/s", 7 },	   [BY_FULL] = { "FULL%", 5 },
};

static double measure_of(const struct task_stats *stats, enum measure measure)
{
	const double values[MEASURES] = {
		[BY_TOTAL] = (double)task_cost_ns(stats) * 100 / NS_PER_S,
		[BY_CALLS] = (double)stats->call_ns * 100 / NS_PER_S,
		[BY_FAULTS] = (double)stats->fault_ns * 100 / NS_PER_S,
		[BY_SENDER] = (double)stats->sent.sender_ns * 100 / NS_PER_S,
		[BY_VICTIMS] = (double)stats->sent.handler_ns * 100 / NS_PER_S,
		[BY_REQUESTS] = (double)stats->sent.requests,
		[BY_INTERRUPTS] = (double)stats->sent.interrupts,
		[BY_RECEIVED] = (double)stats->received,
		[BY_PAGES] = (double)stats->sent.pages,
		[BY_FULL] = 100 * share_of(stats->sent.full, stats->sent.requests),
	};

	return values[measure];
}

static int by_measure(const void *a, const void *b, void *measure)
{
	double first = measure_of(a, *(enum measure *)measure),
	       second = measure_of(b, *(enum measure *)measure);

	return (first < second) - (first > second);
}

void sort_tasks(struct summary *summary, enum measure measure)
{
	for (int grouping = 0; grouping < GROUPINGS; grouping++)
		vec_sort(&summary->tasks[grouping], by_measure, &measure);
}

static void name_cell(struct document *doc, const struct task_stats *stats)
{
	size_t both = strlen(stats->name) + strlen(" ()") + strlen(stats->process);

	if (stats->name == stats->process || (doc->tight && TIGHT_NAME_AT + both > doc->width))
		document_cell(doc, "%s", stats->name);
	else
		document_cell(doc, "%s (%s)", stats->name, stats->process);
}

static void measure_cell(struct document *doc, const struct summary *summary,
			 const struct task_stats *stats, enum measure measure)
{
	const struct about *about = summary->about;
	double value = measure_of(stats, measure) / (measure == BY_FULL ? 1 : summary->seconds);
	bool needs_join = measure == BY_SENDER || measure == BY_VICTIMS || measure == BY_INTERRUPTS;

	if (measure <= BY_FAULTS ? !about->clocked || !about->all_faults
				 : needs_join && !about->joined)
		document_cell(doc, "n/a");
	else if (measure <= BY_VICTIMS)
		document_cell(doc, "%.*f", (value < 9.995) + (value < 999), value);
	else if (doc->tight && value > 999999)
		document_cell(doc, "%.*fM", value < 1e8, value / 1e6);
	else
		document_cell(doc, "%s", format_count(value, true).text);
}

void show_tasks(struct document *doc, const struct summary *summary, enum grouping grouping,
		enum measure sort, unsigned limit)
{
	static const char *const titles[GROUPINGS] = { "COMMAND", "THREAD", "CGROUP" };
	struct column columns[MEASURES + 4] = { { grouping == BY_THREAD ? "TID" : "PID", 7 } };
	struct column *column = columns + (grouping != BY_CGROUP);
	const struct vec *tasks = &summary->tasks[grouping];
	unsigned count = doc->tight && doc->width < WIDE ? TIGHT_MEASURES : MEASURES;
	enum measure measures[MEASURES];

	for (unsigned i = 0; i < count; i++) {
		measures[i] = i == count - 1 && sort > i ? sort : i;
		*column++ = measure_columns[measures[i]];
	}
	*column++ = (struct column){ "CAUSE", doc->tight ? -TIGHT_CAUSE : -13 };
	*column = (struct column){ titles[grouping], -1 };
	document_table(doc, columns);
	for (uint32_t id = 1; id <= min_u64(limit, tasks->count); id++) {
		const struct task_stats *stats = vec_at(tasks, id);

		if (grouping != BY_CGROUP)
			document_cell(doc, "%" PRIu64, stats->tid ?: stats->pid);
		for (unsigned i = 0; i < count; i++)
			measure_cell(doc, summary, stats, measures[i]);
		document_cell(doc, "%.*s", doc->tight ? TIGHT_CAUSE : INT_MAX,
			      stats->sent.requests ? cause_names[leading_cause(stats)] : "-");
		if (grouping == BY_THREAD)
			name_cell(doc, stats);
		else
			document_cell(doc, "%s", stats->name);
	}
	document_table_end(doc);
	if (!doc->tight)
		document_paragraph(doc,
				   "SUM adds the time in freeing calls, in faults, in waiting for "
				   "victims, and in the victims. Each is in percent of one CPU.");
}

void show_victims(struct document *doc, struct summary *summary, unsigned limit)
{
	static const struct column columns[] = {
		{ "TID", 7 }, { "interrupts", 11 }, { "time", 11 }, { "thread", -1 }, { 0 }
	};

	sort_tasks(summary, BY_RECEIVED);
	document_table(doc, columns);
	vec_each(struct task_stats, stats, &summary->tasks[BY_THREAD]) {
		if (!stats->received || !limit--)
			break;
		document_cell(doc, "%" PRIu64, stats->tid);
		document_cell(doc, "%" PRIu64, stats->received);
		document_cell(doc, "%s",
			      format_time(stats->interrupted_ns, stats->interrupted_ns).text);
		name_cell(doc, stats);
	}
	document_table_end(doc);
}

static void show_cpu_list(struct document *doc, const struct summary *summary)
{
	static const struct column columns[] = {
		{ "CPU", 7 }, { "REQ/s", 9 }, { "RECV/s", 9 }, { 0 }
	};

	document_paragraph(doc, "Which CPU interrupted which is unavailable.");
	document_table(doc, columns);
	vec_each(struct cpu, cpu, &summary->recording->cpus) {
		document_cell(doc, "%" PRIu64, cpu->cpu);
		document_cell(doc, "%s",
			      format_count((double)cpu->requests / summary->seconds, true).text);
		document_cell(doc, "%s",
			      format_count((double)cpu->received / summary->seconds, true).text);
	}
	document_table_end(doc);
}

static void show_grid(struct document *doc, const struct summary *summary, unsigned side,
		      unsigned step)
{
	struct column *columns = must_have(calloc(side + 2, sizeof(*columns)));
	uint64_t *cells = must_have(calloc((size_t)side * side, sizeof(*cells))), most = 0;
	char(*labels)[LABEL_BYTES] = must_have(calloc(side, sizeof(*labels)));

	columns[0] = (struct column){ "from \\ to", 9 };
	for (unsigned i = 0; i < side; i++) {
		unsigned last = min_u64((i + 1ULL) * step, summary->about->cpus) - 1;

		snprintf(labels[i], LABEL_BYTES, last == i * step ? "%u" : "%u-%u", i * step, last);
		columns[i + 1] = (struct column){ labels[i], 7 };
	}
	vec_each(struct pair, pair, &summary->recording->pairs)
		most = max_u64(most, cells[pair->sender / step * side + pair->victim / step] +=
				     pair->interrupts);
	document_table(doc, columns);
	for (unsigned row = 0; row < side; row++) {
		document_cell(doc, "%s", labels[row]);
		for (unsigned i = row * side; i < (row + 1) * side; i++)
			document_shaded(
				doc, share_of(cells[i], most),
				cells[i] ? format_count((double)cells[i] / summary->seconds, true)
						   .text
					 : ".");
	}
	document_table_end(doc);
	free(labels);
	free(cells);
	free(columns);
}

void show_cpu_map(struct document *doc, const struct summary *summary, unsigned side)
{
	unsigned cpus = (unsigned)summary->about->cpus, step = 1 + (cpus - 1) / side;

	document_heading(doc, "Interrupts a second, by the sender's CPU and the victim's");
	if (summary->about->joined)
		show_grid(doc, summary, (cpus + step - 1) / step, step);
	else
		show_cpu_list(doc, summary);
}
