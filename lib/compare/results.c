/* SPDX-License-Identifier: MIT */
/* A comparison as a table and as JSON. */
#include "compare/results.h"
#include "compare/curves.h"
#include "compare/score.h"
#include "emu/registry.h"
#include "sys/cpus.h"

#include <math.h>

static bool is_check(const struct figure *figure)
{
	return figure->experiment->role == CHECK;
}

static const char *unit_of(const struct figure *figure)
{
	return metric_unit(figure->experiment->metric);
}

static const char *real_basis(const struct figure *figure)
{
	return figure->experiment->real.emulated ? "emulated" : "measured";
}

/* In percent of the published figure. */
static double error_of(const struct figure *figure, double value)
{
	return 100 * (value - figure->published) / fabs(figure->published);
}

static json_t *constants_to_json(const char *name)
{
	const struct emu_workload *workload = name ? emu_find(emu_workloads, name) : NULL;
	json_t *all = json_object();

	for (unsigned i = 0; workload && i < EMU_MAX_CONSTANTS && workload->constants[i].name; i++)
		json_object_set_new(all, workload->constants[i].name,
				    json_pack("{siss}", "value", workload->constants[i].value,
					      "from", workload->constants[i].from));
	return all;
}

static json_t *measured_to_json(const struct figure *figure)
{
	if (isnan(figure->measured) && !figure->why_unmeasured)
		return NULL;
	return json_pack("{so? ss so? ss* ss*}", "ours", json_real(figure->measured), "basis",
			 real_basis(figure), "difference",
			 json_real(figure->measured - figure->published), "why",
			 figure->why_unmeasured, "against", figure->against);
}

static json_t *beside_to_json(const struct comparison *comparison, const struct figure *figure)
{
	const struct trial *trial = &figure->experiment->trial;
	unsigned count = is_check(figure) ? 0 : comparison_beside_count(comparison);
	json_t *all = count ? json_array() : NULL;

	for (unsigned i = 0; i < count; i++) {
		const struct emu_policy *policy = comparison->policies.all[i];

		json_array_append_new(
			all, json_pack("{ss? ss? so?}", "policy",
				       policy ? policy->label.name : trial->policy, "workload",
				       comparison->workload ? comparison->workload->label.name
							    : trial->workload,
				       "ours", json_real(figure->beside[i])));
	}
	return all;
}

static json_t *figure_to_json(const struct comparison *comparison, const struct figure *figure)
{
	const struct experiment *experiment = figure->experiment;
	enum verdict verdict = verdict_of(figure);
	bool none = verdict == NO_COUNTERPART;

	/* clang-format off */
	return json_pack("{ss ss ss ss ss sf so? ss? so? so? sb sb sb ss? so? so? so? so? so? ss? so? so"
		"ss* so* so*}",
		"id", experiment->id,
		"what", experiment->what,
		"paper", figure->paper,
		"place", figure->place,
		"unit", unit_of(figure),
		"published", figure->published,
		"ours", json_real(figure->ours),
		"basis", none ? NULL : "simulated",
		"difference", json_real(figure->ours - figure->published),
		"error_percent", json_real(error_of(figure, figure->ours)),
		"miss", verdict != WITHIN,
		"wrong_sign", verdict == WRONG_SIGN,
		"implied_by_inputs", experiment->role == IMPLIED,
		"machine", experiment->trial.machine,
		"slots", none ? NULL : json_integer((json_int_t)experiment->trial.slots ?: PAPERS_SLOTS),
		"with_cheaper_costs", json_real(figure->cheaper),
		"with_dearer_costs", json_real(figure->dearer),
		"least", json_real(figure->least),
		"most", json_real(figure->most),
		"moved_by", figure->moved_by,
		"with_64_slots", json_real(figure->with_papers_slots),
		"constants", constants_to_json(experiment->trial.workload),
		"why", verdict == WITHIN ? NULL : experiment->note,
		"beside", beside_to_json(comparison, figure),
		real_basis(figure), measured_to_json(figure));
	/* clang-format on */
}

json_t *comparison_to_json(const struct comparison *comparison)
{
	struct score score = score_of(&comparison->figures);
	json_t *rows = json_array(), *checks = json_array();

	vec_each(struct figure, figure, &comparison->figures)
		json_array_append_new(is_check(figure) ? checks : rows,
				      figure_to_json(comparison, figure));
	/* clang-format off */
	return json_pack("{si s{si si si sf si si si si si si} so so}",
		"format", 1,
		"summary",
			"independent", score.rows[INDEPENDENT],
			"independent_within", score.within[INDEPENDENT],
			"constant_within", score.constant_within,
			"constant", score.constant,
			"implied", score.rows[IMPLIED],
			"implied_within", score.within[IMPLIED],
			"wrong_sign", score.wrong_sign,
			"no_counterpart", score.no_counterpart,
			"checks", score.rows[CHECK],
			"checks_within", score.within[CHECK],
		"rows", rows,
		"checks", checks);
	/* clang-format on */
}

static int decimals_of(const struct figure *figure)
{
	return *unit_of(figure) == 'u' ? 2 : *unit_of(figure) != '1';
}

static void show_value(struct document *doc, const struct figure *figure, double value,
		       const char *otherwise)
{
	if (isnan(value))
		document_cell(doc, "%s", otherwise);
	else
		document_cell(doc, "%.*f %s", decimals_of(figure), value, unit_of(figure));
}

/* Two cells: the value, and how far it is from the published one. */
static void show_ours(struct document *doc, const struct figure *figure, double value,
		      const char *otherwise)
{
	show_value(doc, figure, value, otherwise);
	if (isfinite(error_of(figure, value)) && !figure->experiment->at_most)
		document_cell(doc, "%+.0f%%", error_of(figure, value));
	else
		document_cell(doc, "-");
}

static void show_score(struct document *doc, const struct score *score)
{
	document_paragraph(
		doc,
		"Independent results within %.0f%%: %d of %d. The best constant answer, %.1f "
		"for every row, would get %d. Results that cannot be simulated: %d.",
		100 * MOST_ERROR, score->within[INDEPENDENT], score->rows[INDEPENDENT],
		score->constant, score->constant_within, score->no_counterpart);
	document_paragraph(doc,
			   "Implied results within that: %d of %d. Checks within that: %d of %d. "
			   "Results of the wrong sign: %d.",
			   score->within[IMPLIED], score->rows[IMPLIED], score->within[CHECK],
			   score->rows[CHECK], score->wrong_sign);
	document_paragraph(
		doc,
		"No result sets a parameter. \"least\" and \"most\" are the extremes of the "
		"simulated "
		"figure when all assumed costs fall or rise by half, and when each constant of the "
		"workload is halved or doubled in turn. \"moved by\" names what moves it furthest. "
		"Each "
		"ring has the papers' %d slots, unless its row says otherwise.",
		PAPERS_SLOTS);
}

/* `slots` is 0 for the papers'. Only a row's own run has a range, other schemes and a note. */
static void show_row(struct document *doc, const struct figure *figure, unsigned beside,
		     uint64_t slots)
{
	static const char *const verdicts[] = { "none", "within", "MISS", "SIGN" };
	const struct experiment *experiment = figure->experiment;
	bool own = slots == experiment->trial.slots, noted = own && verdict_of(figure) != WITHIN;
	char ring[32] = "";

	if (experiment->trial.slots)
		snprintf(ring, sizeof(ring), " (%u slots)", (unsigned)slots ?: PAPERS_SLOTS);
	document_cell(doc, "%s", own ? experiment->id : "");
	show_value(doc, figure, figure->published, "-");
	show_ours(doc, figure, own ? figure->ours : figure->with_papers_slots, "-");
	document_cell(doc, "%s", own ? verdicts[verdict_of(figure)] : "");
	show_value(doc, figure, own ? figure->least : NAN, "-");
	show_value(doc, figure, own ? figure->most : NAN, "-");
	for (unsigned i = 0; i < beside; i++)
		show_value(doc, figure, own ? figure->beside[i] : NAN, "-");
	document_cell(doc, "%s", own && figure->moved_by ? figure->moved_by : "-");
	document_cell(doc, "%s%s%s", figure->paper, *figure->paper && *figure->place ? ", " : "",
		      figure->place);
	document_cell(doc, "%s%s%s%s", experiment->what, ring, noted ? ". " : "",
		      noted ? experiment->note : "");
}

static void show_rows(struct document *doc, const struct comparison *comparison, enum role role)
{
	struct column columns[EMU_MAX_POLICIES + 11] = { { "id", -20 },	      { "published", 10 },
							 { "simulated", 10 }, { "error", 6 },
							 { "", -6 },	      { "least", 10 },
							 { "most", 10 } };
	unsigned beside = role == CHECK ? 0 : comparison_beside_count(comparison);
	struct column *next = columns;

	while (next->title)
		next++;
	for (unsigned i = 0; i < beside; i++, next++) {
		next->title = comparison->policies.count ? comparison->policies.all[i]->label.name
							 : comparison->workload->label.name;
		next->width = (int)max_u64(10, strlen(next->title));
	}
	next[0] = (struct column){ "moved by", -12 };
	next[1] = (struct column){ "place", -20 };
	next[2] = (struct column){ "what", -1 };
	document_table(doc, columns);
	vec_each(struct figure, figure, &comparison->figures) {
		if (figure->experiment->role != role)
			continue;
		show_row(doc, figure, beside, figure->experiment->trial.slots);
		if (figure->experiment->trial.slots)
			show_row(doc, figure, beside, 0);
	}
	document_table_end(doc);
}

static void show_real(struct document *doc, const struct comparison *comparison, bool emulated)
{
	const struct column columns[] = {
		{ "id", -20 },	{ "published", 10 }, { emulated ? "emulated" : "measured", 11 },
		{ "error", 6 }, { "what", -1 },	     { 0 }
	};
	struct os_cpus cpus = { 0 };
	bool any = false;

	os_allowed_cpus(&cpus);
	vec_each(struct figure, figure, &comparison->figures) {
		const struct real_job *real = &figure->experiment->real;

		if (!real->job || real->emulated != emulated)
			continue;
		if (!any) {
			document_heading(doc, emulated ? "Real programs on software TLBs"
						       : "The real library, on this machine");
			document_paragraph(
				doc, "%s, on %u CPUs, so these are neither hits nor misses.",
				emulated ? "Each thread is a core, and these are counts from one "
					   "short run"
					 : "It does the same jobs on a stock kernel by other "
					   "means. These are medians of short interleaved runs",
				cpus.count);
			document_table(doc, columns);
		}
		any = true;
		document_cell(doc, "%s", figure->experiment->id);
		show_value(doc, figure, figure->published, "-");
		show_ours(doc, figure, figure->measured, "unavailable");
		document_cell(doc, "%s%s%s", figure->why_unmeasured ?: real->what,
			      figure->against ? ", against " : "", figure->against ?: "");
	}
	if (any)
		document_table_end(doc);
}

void comparison_show(struct document *doc, struct comparison *comparison)
{
	static const char *const headings[] = {
		[INDEPENDENT] = "Independent results",
		[IMPLIED] = "Implied results: they follow from an input and an assumption",
		[CHECK] = "Checks: the papers' figures for Linux that set no parameter",
	};
	struct score score = score_of(&comparison->figures);

	document_begin(doc, "The papers' results, and the simulator's");
	show_score(doc, &score);
	if (comparison->policies.count)
		document_paragraph(doc,
				   "A scheme's column is the row's experiment with that scheme in "
				   "place of the paper's, against the same baseline.");
	if (comparison->workload)
		document_paragraph(doc,
				   "After \"most\", the workload is %s in place of the row's own.",
				   comparison->workload->label.name);
	for (int role = 0; role <= CHECK; role++) {
		if (!score.rows[role])
			continue;
		document_heading(doc, headings[role]);
		show_rows(doc, comparison, role);
	}
	for (int emulated = 0; comparison->measure && emulated < 2; emulated++)
		show_real(doc, comparison, emulated);
	if (doc->html)
		curves_show(doc, comparison);
	document_end(doc);
}
