/* SPDX-License-Identifier: MIT */
/* A comparison as a table and as JSON. */
#include "compare/results.h"
#include "compare/curves.h"
#include "compare/score.h"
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

static json_t *measured_to_json(const struct figure *figure)
{
	if (isnan(figure->measured) && !figure->why_unmeasured)
		return NULL;
	return json_pack("{so? ss so? ss* ss*}", "ours", json_real(figure->measured), "basis",
			 "measured", "difference", json_real(figure->measured - figure->published),
			 "why", figure->why_unmeasured, "against", figure->against);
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
	return json_pack("{ss ss ss ss ss sf so? ss? so? sb sb sb ss? so? so? so? ss* so* so*}",
		"id", experiment->id,
		"what", experiment->what,
		"paper", figure->paper,
		"place", figure->place,
		"unit", unit_of(figure),
		"published", figure->published,
		"ours", json_real(figure->ours),
		"basis", none ? NULL : "simulated",
		"difference", json_real(figure->ours - figure->published),
		"miss", verdict >= MISS,
		"wrong_sign", verdict == WRONG_SIGN,
		"implied_by_inputs", experiment->role == IMPLIED,
		"machine", experiment->trial.machine,
		"slots", none ? NULL : json_integer((json_int_t)experiment->trial.slots ?: PAPERS_SLOTS),
		"with_cheaper_costs", json_real(figure->cheaper),
		"with_dearer_costs", json_real(figure->dearer),
		"why", verdict == WITHIN ? NULL : experiment->note,
		"beside", beside_to_json(comparison, figure),
		"measured", measured_to_json(figure));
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
	return json_pack("{si s{si si si si si si si si} so so}",
		"format", 1,
		"summary",
			"independent", score.rows[INDEPENDENT],
			"independent_within", score.within[INDEPENDENT],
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
	return *unit_of(figure) == 'u' ? 2 : 1;
}

static void show_value(struct document *doc, const struct figure *figure, double value,
		       const char *otherwise)
{
	if (isnan(value))
		document_cell(doc, "%s", otherwise);
	else
		document_cell(doc, "%.*f %s", decimals_of(figure), value, unit_of(figure));
}

static void show_change(struct document *doc, const struct figure *figure, double change)
{
	if (isnan(change))
		document_cell(doc, "-");
	else
		document_cell(doc, "%+.*f", decimals_of(figure), change);
}

/* Two cells: the value, and how far it is from the published one. */
static void show_ours(struct document *doc, const struct figure *figure, double value,
		      const char *otherwise)
{
	show_value(doc, figure, value, otherwise);
	show_change(doc, figure, value - figure->published);
}

static void show_score(struct document *doc, const struct score *score)
{
	document_paragraph(
		doc,
		"Independent results within range: %d of %d. Of the rest, %d cannot be simulated.",
		score->within[INDEPENDENT], score->rows[INDEPENDENT], score->no_counterpart);
	document_paragraph(doc,
			   "Results that follow from the inputs, within range: %d of %d. Checks "
			   "within range: %d of %d.",
			   score->within[IMPLIED], score->rows[IMPLIED], score->within[CHECK],
			   score->rows[CHECK]);
	document_paragraph(doc, "Results of the wrong sign: %d.", score->wrong_sign);
	document_paragraph(
		doc,
		"A miss has the wrong sign or no gain, or is over %d points off; a check, or a "
		"figure that is no percentage, may be %.0f%% off. "
		"No result sets a parameter. Under \"cheaper\" and \"dearer\" is how "
		"far ours moves when every "
		"assumed cost falls or rises by half. Each ring has the papers' %d "
		"slots, unless its row says otherwise.",
		MOST_POINTS, 100 * MOST_SHARE, PAPERS_SLOTS);
}

static void show_description(struct document *doc, const struct figure *figure)
{
	const struct experiment *experiment = figure->experiment;
	enum verdict verdict = verdict_of(figure);
	char slots[32] = "";

	if (experiment->trial.slots)
		snprintf(slots, sizeof(slots), " (%u slots)", (unsigned)experiment->trial.slots);
	document_cell(doc, "%s%s%s", figure->paper, *figure->paper && *figure->place ? ", " : "",
		      figure->place);
	document_cell(doc, "%s%s%s%s", experiment->what, slots,
		      verdict == WITHIN		  ? ""
		      : verdict == NO_COUNTERPART ? ": "
						  : "; likely as ",
		      verdict == WITHIN ? "" : experiment->note);
}

static void show_rows(struct document *doc, const struct comparison *comparison, enum role role)
{
	static const char *const verdicts[] = { "none", "within", "MISS", "SIGN" };
	struct column columns[EMU_MAX_POLICIES + 10] = { { "id", -20 },	     { "published", 9 },
							 { "simulated", 9 }, { "difference", 10 },
							 { "", -6 },	     { "cheaper", 7 },
							 { "dearer", 7 } };
	unsigned beside = role == CHECK ? 0 : comparison_beside_count(comparison);
	struct column *next = columns;

	while (next->title)
		next++;
	for (unsigned i = 0; i < beside; i++, next++) {
		next->title = comparison->policies.count ? comparison->policies.all[i]->label.name
							 : comparison->workload->label.name;
		next->width = (int)max_u64(9, strlen(next->title));
	}
	next[0] = (struct column){ "place", -20 };
	next[1] = (struct column){ "what", -1 };
	document_table(doc, columns);
	vec_each(struct figure, figure, &comparison->figures) {
		if (figure->experiment->role != role)
			continue;
		document_cell(doc, "%s", figure->experiment->id);
		show_value(doc, figure, figure->published, "-");
		show_ours(doc, figure, figure->ours, "-");
		document_cell(doc, "%s", verdicts[verdict_of(figure)]);
		show_change(doc, figure, figure->cheaper - figure->ours);
		show_change(doc, figure, figure->dearer - figure->ours);
		for (unsigned i = 0; i < beside; i++)
			show_value(doc, figure, figure->beside[i], "-");
		show_description(doc, figure);
	}
	document_table_end(doc);
}

static void show_measured(struct document *doc, const struct comparison *comparison)
{
	static const struct column columns[] = { { "id", -20 },	     { "published", 9 },
						 { "measured", 11 }, { "difference", 10 },
						 { "what", -1 },     { 0 } };
	struct os_cpus cpus = { 0 };

	os_allowed_cpus(&cpus);
	document_heading(doc, "The real library, on this machine");
	document_paragraph(
		doc,
		"It does the same jobs on a stock kernel by other means, and on %u CPUs, so these "
		"are neither hits nor misses. Medians of short interleaved runs.",
		cpus.count);
	document_table(doc, columns);
	vec_each(struct figure, figure, &comparison->figures) {
		if (!figure->experiment->real.job)
			continue;
		document_cell(doc, "%s", figure->experiment->id);
		show_value(doc, figure, figure->published, "-");
		show_ours(doc, figure, figure->measured, "unavailable");
		document_cell(doc, "%s%s%s",
			      figure->why_unmeasured ?: figure->experiment->real.what,
			      figure->against ? ", against " : "", figure->against ?: "");
	}
	document_table_end(doc);
}

void comparison_show(struct document *doc, struct comparison *comparison)
{
	static const char *const headings[] = {
		[INDEPENDENT] = "Independent results",
		[IMPLIED] = "Results that follow from the inputs or from their workload's shape",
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
		document_paragraph(
			doc, "After \"dearer\", the workload is %s in place of the row's own.",
			comparison->workload->label.name);
	for (int role = 0; role <= CHECK; role++) {
		if (!score.rows[role])
			continue;
		document_heading(doc, headings[role]);
		show_rows(doc, comparison, role);
	}
	if (json_object_size(comparison->measured))
		show_measured(doc, comparison);
	if (doc->html)
		curves_show(doc, comparison);
	document_end(doc);
}
