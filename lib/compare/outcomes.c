/* SPDX-License-Identifier: MIT */
#include "compare/outcomes.h"

#include "render/chart.h"
#include "util/units.h"

#include <inttypes.h>
#include <math.h>

#define SCHEMES_IN_CHART 4
#define MOST_OF_IT 0.8
#define FEW_INTERRUPTS 100
#define LEAST_EQUAL 0.995 /* a lower speedup is printed as under 1.00 */

static const char copies_note[] =
	"More cores than were recorded run more copies of the busy threads, in the same address "
	"space. Each copy does all of the recorded work, so counts and times grow with the cores. "
	"Such figures are unconfirmed: in QEMU guests of 4 and 8 CPUs, their interrupts ranged "
	"from a third of the measured ones to nearly three times as many.";
static const char limits_note[] =
	"A recording cannot know the program's own locks, which cores had cached a page, or what "
	"else would limit a bigger machine, such as memory, disks and clients. Each of these can "
	"change the gain.";

static double coverage_of(const struct recording *recording)
{
	return (double)recording_covered_ns(recording) /
	       (double)max_u64(recording->about.duration_ns, 1);
}

static uint64_t received_in(const struct recording *recording)
{
	uint64_t received = 0;

	vec_each(struct cpu, cpu, &recording->cpus)
		received += cpu->received;
	return received;
}

static const struct outcome *outcome_at(const struct prediction *prediction, uint32_t point,
					unsigned policy)
{
	return vec_at(&prediction->outcomes,
		      1 + (uint64_t)point * prediction->policies.count + policy);
}

static uint32_t point_count(const struct prediction *prediction)
{
	return prediction->outcomes.count / prediction->policies.count;
}

static const char *plural(uint32_t count)
{
	return count == 1 ? "" : "s";
}

/* The check */

static void show_difference(struct document *doc, uint64_t measured, uint64_t replayed)
{
	if (measured)
		document_cell(doc, "%+.0f%%", 100 * ((double)replayed / (double)measured - 1));
	else
		document_cell(doc, "-");
}

static void show_check(struct document *doc, const struct prediction *prediction)
{
	static const struct column columns[] = {
		{ "", -18 }, { "measured", 12 }, { "simulated", 12 }, { "difference", 10 }, { 0 }
	};
	const struct recording *recording = prediction->recording;
	uint64_t measured = prediction->measured.call_ns, replayed = prediction->replayed.call_ns;

	document_heading(doc, "The recording, beside its replay under linux");
	document_table(doc, columns);
	document_cell(doc, "interrupts");
	document_cell(doc, "%" PRIu64, prediction->measured.interrupts);
	document_cell(doc, "%" PRIu64, prediction->replayed.interrupts);
	show_difference(doc, prediction->measured.interrupts, prediction->replayed.interrupts);
	document_cell(doc, "time in calls (ms)");
	document_cell(doc, "%.2f", (double)measured / NS_PER_MS);
	document_cell(doc, "%.2f", (double)replayed / NS_PER_MS);
	show_difference(doc, measured, replayed);
	document_table_end(doc);
	if (prediction_is_trusted(prediction))
		document_paragraph(doc, "The replay is within %.0f%% of the recording.",
				   100 * CHECK_TOLERANCE);
	else
		document_paragraph(doc,
				   "Nothing is predicted: the replay differs from the recording by "
				   "more than %.0f%%.",
				   100 * CHECK_TOLERANCE);
	if (replayed)
		document_paragraph(
			doc,
			"Of the simulated time in calls, %.0f%% is the kernel's other work, "
			"which is taken from the recording. The rest is flushes and waits.",
			100 * (double)prediction->copied_ns / (double)replayed);
	else
		document_paragraph(doc, "No process made a mapping call while it had two threads.");
	document_paragraph(doc,
			   "The replay covers %s, or %.0f%% of the recording, on %u CPU%s. Both "
			   "columns leave out a process while it has one thread.",
			   unit_format(UNIT_TIME, recording_covered_ns(recording)).text,
			   100 * coverage_of(recording), prediction->recorded_cores,
			   plural(prediction->recorded_cores));
	if (coverage_of(recording) < MOST_OF_IT)
		document_paragraph(
			doc,
			"The recorder kept a sample to stay within its limits of size and rate. "
			"The sample has %.0f%% of all the recording's interrupts.",
			100 * (double)prediction->measured.interrupts /
				(double)max_u64(received_in(recording), 1));
	if (prediction->measured.interrupts < FEW_INTERRUPTS)
		document_paragraph(doc, "So few interrupts are a weak check.");
	if (prediction->delivery_is_recorded)
		document_paragraph(doc, "The recorded machine was too busy to calibrate, so the "
					"cost of an interrupt is taken from the recording, and the "
					"times above are no independent check.");
	if (!recording->about.machine)
		document_paragraph(doc,
				   "The recorded machine could not be calibrated, so all of its "
				   "costs are assumed.");
	if (!recording->about.clocked)
		document_paragraph(doc,
				   "Page faults could not be timed, so the gain of reuse leaves "
				   "out those that it would save.");
	if (recording->about.caveat)
		document_paragraph(doc, "On the recorded machine, %s.", recording->about.caveat);
}

/* The schemes */

/* NULL unless the scheme is slower than the baseline. The caller frees it. */
static char *why_slower(const struct outcome *it, const struct outcome *base)
{
	const struct {
		double more_ns;
		const char *where;
	} parts[] = {
		{ it->call_ns - base->call_ns, "in calls" },
		{ it->asleep_ns - base->asleep_ns, "asleep for the address-space lock, which Linux 4 also takes for a page fault" },
		{ it->fault_ns - base->fault_ns, "in page faults" },
		{ it->sweep_ns - base->sweep_ns, "in sweeps" },
	}, *most = parts;
	double lost_ns = it->duration_ns - base->duration_ns;
	char *text = NULL;

	if (isnan(it->speedup) || it->speedup >= LEAST_EQUAL)
		return NULL;
	for (size_t i = 1; i < ARRAY_SIZE(parts); i++)
		most = parts[i].more_ns > most->more_ns ? &parts[i] : most;
	if (it->memory_waits)
		return must_have(strdup("it waited for addresses that it held, which are fewer in "
					"a replay than in a real process"));
	if (most->more_ns < lost_ns / 2)
		return must_have(strdup("its threads waited longer for each other in the recorded "
					"order, which the real program need not keep"));
	return must_have(asprintf(&text, "it spent %.2f ms more %s", most->more_ns / NS_PER_MS,
				  most->where) < 0
				 ? NULL
				 : text);
}

static void show_speedup(struct document *doc, const struct outcome *it)
{
	if (isnan(it->speedup))
		document_cell(doc, "-");
	else
		document_cell(doc, "%.2f", it->speedup);
}

static void show_point(struct document *doc, const struct prediction *prediction, uint32_t point)
{
	static const struct column columns[] = {
		{ "scheme", -10 },     { "in calls (ms)", 14 }, { "asleep (ms)", 14 },
		{ "faults (ms)", 12 }, { "sweeps (ms)", 12 },	{ "interrupts", 12 },
		{ "held (MiB)", 11 },  { "speedup", 8 },	{ 0 }
	};
	const struct outcome *first = outcome_at(prediction, point, 0);
	char title[96];

	snprintf(title, sizeof(title), "Simulated on %u core%s in %u socket%s%s", first->cores,
		 plural(first->cores), first->sockets, plural(first->sockets),
		 first->extrapolated ? ", extrapolated" : "");
	document_heading(doc, title);
	document_table(doc, columns);
	for (const struct outcome *it = first; it < first + prediction->policies.count; it++) {
		document_cell(doc, "%s", it->policy);
		document_cell(doc, "%.2f", it->call_ns / NS_PER_MS);
		document_cell(doc, "%.2f", it->asleep_ns / NS_PER_MS);
		document_cell(doc, "%.2f", it->fault_ns / NS_PER_MS);
		document_cell(doc, "%.2f", it->sweep_ns / NS_PER_MS);
		document_cell(doc, "%.0f", it->interrupts);
		document_cell(doc, "%.1f", (double)it->peak_held_bytes / MIB);
		show_speedup(doc, it);
	}
	document_table_end(doc);
	for (const struct outcome *it = first; it < first + prediction->policies.count; it++) {
		char *why = why_slower(it, first);

		if (why)
			document_paragraph(doc, "%s is slower than linux: %s.", it->policy, why);
		free(why);
	}
	if (first->sampled < 1 && first->duration_ns > 0)
		document_paragraph(doc, "These are scaled up from %.1f%% of the replay's time.",
				   100 * first->sampled);
}

/* A chart has few colours, and room for only some of the points. */
static void show_charts(struct document *doc, const struct prediction *prediction)
{
	uint32_t points = point_count(prediction), shown = min_u64(points, CHART_POINTS);
	unsigned count = prediction->policies.count;

	for (unsigned first = 1; first < count; first += SCHEMES_IN_CHART) {
		struct chart chart = { "cores", "speedup over linux, simulated", { { 0 } } };

		for (unsigned i = 0; i < SCHEMES_IN_CHART && first + i < count; i++) {
			struct chart_series *series = &chart.series[i];

			*series =
				(struct chart_series){ outcome_at(prediction, 0, first + i)->policy,
						       .colour = i };
			for (uint32_t at = 0; at < shown; at++) {
				const struct outcome *it =
					outcome_at(prediction, at * (points - 1) / (shown - 1 ?: 1),
						   first + i);

				if (isnan(it->speedup))
					continue;
				series->x[series->count] = it->cores;
				series->y[series->count++] = it->speedup;
			}
		}
		chart_draw(doc, &chart);
	}
}

static void show_curve(struct document *doc, const struct prediction *prediction)
{
	struct column columns[EMU_MAX_POLICIES + 2] = { { "cores", 5 } };

	for (unsigned i = 1; i < prediction->policies.count; i++) {
		const char *name = outcome_at(prediction, 0, i)->policy;

		columns[i] = (struct column){ name, (int)max_u64(strlen(name), 5) };
	}
	document_heading(doc, "Speedup over linux by cores, simulated");
	if (doc->html)
		show_charts(doc, prediction);
	doc->tight = true;
	document_table(doc, columns);
	for (uint32_t point = 0; point < point_count(prediction); point++) {
		document_cell(doc, "%u", outcome_at(prediction, point, 0)->cores);
		for (unsigned i = 1; i < prediction->policies.count; i++)
			show_speedup(doc, outcome_at(prediction, point, i));
	}
	document_table_end(doc);
	doc->tight = false;
}

static void show_notes(struct document *doc, const struct prediction *prediction)
{
	const struct emu_costs *costs = &prediction->chosen.costs;

	document_heading(doc, "How to read this");
	document_paragraph(
		doc,
		"Speedup is the program's simulated speed over its speed under linux. "
		"Times are sums over the cores. Asleep is the time that calls and faults slept "
		"for the address-space lock. Held is the most memory that had been "
		"freed and could not yet be used again. reuse is 'ecotlb run --files'.");
	if (prediction->probes_hide_reuse)
		document_paragraph(doc,
				   "The speedup of reuse is over %.1f on the recorded machine, "
				   "which is too large to predict: time in the recorder's probes "
				   "counts as the program's own. 'ecotlb try' measures it.",
				   MOST_REUSE_SPEEDUP);
	document_paragraph(doc,
			   "The machine is %s%s. It sets the costs of flushes, and all other "
			   "work takes as long as it did in the recording.%s",
			   prediction->machine ? "" : "the one that was ", costs->name,
			   emu_cost_is_assumed(costs, COST_SEND)
				   ? " The cost of interrupting one more core is assumed."
				   : "");
	if (prediction->last_cores > prediction->recorded_cores)
		document_paragraph(doc, "%s", copies_note);
	if (prediction->cores < prediction->recorded_cores)
		document_paragraph(doc, "Fewer cores than were recorded do only the work of the "
					"busiest CPUs.");
	document_paragraph(doc, "%s", limits_note);
}

/* In text, a range has every figure only for its most cores. */
void outcomes_show(struct document *doc, const struct prediction *prediction)
{
	uint32_t points = point_count(prediction);
	bool has_curve = prediction->policies.count > 1 && points > !doc->html;

	document_begin(doc, "ecotlb predict");
	show_check(doc, prediction);
	if (has_curve)
		show_curve(doc, prediction);
	for (uint32_t point = doc->html || !has_curve ? 0 : points - 1; point < points; point++)
		show_point(doc, prediction, point);
	if (points)
		show_notes(doc, prediction);
	document_end(doc);
}

static json_t *outcome_to_json(const struct outcome *it, const struct outcome *base)
{
	char *why = why_slower(it, base);
	/* clang-format off */
	json_t *json = json_pack("{ss si si ss sb sI sI sI sI sI sI sI so? sf ss*}",
		"policy", it->policy,
		"cores", it->cores,
		"sockets", it->sockets,
		"basis", "simulated",
		"extrapolated", it->extrapolated,
		"calls", llround(it->calls),
		"call_ns", llround(it->call_ns),
		"asleep_ns", llround(it->asleep_ns),
		"fault_ns", llround(it->fault_ns),
		"sweep_ns", llround(it->sweep_ns),
		"interrupts", llround(it->interrupts),
		"peak_held_bytes", (json_int_t)it->peak_held_bytes,
		"speedup", json_real(it->speedup),
		"sampled", it->sampled,
		"why_slower", why);
	/* clang-format on */

	free(why);
	return json;
}

json_t *outcomes_to_json(const struct prediction *prediction)
{
	json_t *results = json_array();

	for (uint32_t point = 0; point < point_count(prediction); point++) {
		for (unsigned i = 0; i < prediction->policies.count; i++)
			json_array_append_new(results,
					      outcome_to_json(outcome_at(prediction, point, i),
							      outcome_at(prediction, point, 0)));
	}
	/* clang-format off */
	return json_pack("{si s{sI sI sI sI sI sb} si sI sf ss so s[ss] so}",
		"format", 1,
		"check",
			"measured_interrupts", (json_int_t)prediction->measured.interrupts,
			"replayed_interrupts", (json_int_t)prediction->replayed.interrupts,
			"measured_call_ns", (json_int_t)prediction->measured.call_ns,
			"replayed_call_ns", (json_int_t)prediction->replayed.call_ns,
			"copied_call_ns", (json_int_t)prediction->copied_ns,
			"trusted", prediction_is_trusted(prediction),
		"recorded_cores", prediction->recorded_cores,
		"covered_ns", (json_int_t)recording_covered_ns(prediction->recording),
		"coverage", coverage_of(prediction->recording),
		"machine", prediction->chosen.costs.name,
		"parameters", costs_to_json(&prediction->chosen.costs),
		"notes", copies_note, limits_note,
		"results", results);
	/* clang-format on */
}
