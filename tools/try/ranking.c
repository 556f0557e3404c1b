/* SPDX-License-Identifier: MIT */
#include "ranking.h"

#include "profile/report/json.h"
#include "profile/report/sections.h"
#include "sys/cpus.h"
#include "util/units.h"

#define TEXT_WIDTH 80
/* Past this width of an interval, a gain worth having could hide in it. */
#define WIDE_INTERVAL 1.1

/* Of the sides that were not dropped. */
struct ranking {
	const struct try_side *sides[REMEDIES];
	struct speedup speedups[REMEDIES];
	unsigned count, winner;
};

static struct ranking rank(const struct contest *contest)
{
	struct ranking ranking = { .count = 0 };

	for (unsigned i = 0; i < contest->count; i++) {
		if (contest->sides[i].dropped)
			continue;
		ranking.speedups[ranking.count] = contest->speedups[i];
		ranking.sides[ranking.count++] = &contest->sides[i];
	}
	ranking.winner = speedups_winner(ranking.speedups, ranking.count);
	return ranking;
}

static double median(const struct ranking *ranking, unsigned side, enum figure figure)
{
	return side_median(ranking->sides[side], figure, ranking->speedups[side].rounds);
}

static void show_table(struct document *doc, const struct ranking *ranking, bool is_server)
{
	const struct column columns[] = { { "side", -14 },
					  { "runs", 4 },
					  { "speedup", 7 },
					  { "interval", 10 },
					  { "wall", 8 },
					  { "CPU", 8 },
					  { "faults", 7 },
					  { "IPIs", 5 },
					  { "peak RSS", 9 },
					  { is_server ? "idle RSS" : NULL, 9 },
					  { 0 } };

	document_table(doc, columns);
	for (unsigned i = 0; i < ranking->count; i++) {
		const struct speedup *speedup = &ranking->speedups[i];
		double interrupts = median(ranking, i, INTERRUPTS);

		document_cell(doc, "%s", ranking->sides[i]->name);
		document_cell(doc, "%u", speedup->rounds);
		document_cell(doc, "%.2f", speedup->mean);
		if (i)
			document_cell(doc, "%.2f-%.2f", speedup->low, speedup->high);
		else
			document_cell(doc, "-");
		document_cell(doc, "%s", format_time(median(ranking, i, WALL_NS), true).text);
		document_cell(doc, "%s", format_time(median(ranking, i, CPU_NS), true).text);
		document_cell(doc, "%.0f", median(ranking, i, FAULTS));
		document_cell(doc, "%s", format_count(interrupts, interrupts >= 0).text);
		document_cell(doc, "%s", unit_format(UNIT_SIZE, median(ranking, i, PEAK_RSS)).text);
		if (is_server)
			document_cell(
				doc, "%s",
				ranking->sides[i]->idle_rss
					? unit_format(UNIT_SIZE, ranking->sides[i]->idle_rss).text
					: "n/a");
	}
	document_table_end(doc);
}

static void show_no_winner(struct document *doc, const struct ranking *ranking)
{
	bool wide = false;

	for (unsigned i = 1; i < ranking->count; i++)
		wide |= ranking->speedups[i].high > WIDE_INTERVAL;
	document_heading(doc, "No winner: nothing beat the noise.");
	if (wide)
		document_paragraph(doc,
				   "A gain could still hide in these intervals. More --rounds, or "
				   "a quieter machine, would narrow them.");
}

static void show_winner(struct document *doc, const struct ranking *ranking)
{
	const struct try_side *winner = ranking->sides[ranking->winner];
	const struct speedup *best = &ranking->speedups[ranking->winner];
	char close[REMEDIES * 20] = "";
	size_t used = 0;

	fprintf(doc->out, "\nWinner: %s, %.2f times as fast as stock.\n", winner->name, best->mean);
	document_paragraph(doc, "%s", winner->remedy->text);
	for (unsigned i = 1; i < ranking->count; i++) {
		const struct speedup *speedup = &ranking->speedups[i];

		if (speedup != best && speedup->low > LEAST_WIN && speedup->mean >= best->low)
			used += (size_t)snprintf(close + used, sizeof(close) - used, "%s%s",
						 used ? ", " : "", ranking->sides[i]->name);
	}
	if (used)
		document_paragraph(doc, "Within the noise of it: %s.", close);
	document_command(doc, winner->line);
}

void ranking_print(const struct contest *contest)
{
	struct document doc = { .out = stdout, .tight = true, .width = TEXT_WIDTH };
	struct ranking ranking = rank(contest);

	show_table(&doc, &ranking, contest->load);
	putchar('\n');
	document_paragraph(
		&doc,
		"Measured: medians, from %u runs in all. The speedup is in %s, with a %.0f%% "
		"confidence interval. IPIs are %s.",
		contest->runs, contest->load ? "the load's wall time" : "wall time",
		100 * CONFIDENCE,
		median(&ranking, 0, INTERRUPTS) < 0 ? "unavailable: " OS_NO_TLB_ROW
						    : "the whole machine's shootdowns");
	if (contest->load_needs_no_server)
		document_paragraph(&doc, "Warning: " NO_SERVER_WARNING ".");
	if (contest->sides->output_differs)
		document_paragraph(&doc, "The output differs between stock runs, so the sides' "
					 "outputs were not compared.");
	for (unsigned i = 1; i < contest->count; i++) {
		if (contest->sides[i].dropped)
			document_paragraph(&doc, "Dropped %s: %s.", contest->sides[i].name,
					   contest->sides[i].dropped);
	}
	if (ranking.winner)
		show_winner(&doc, &ranking);
	else
		show_no_winner(&doc, &ranking);
}

static json_t *side_json(const struct ranking *ranking, unsigned i)
{
	static const char *const keys[FIGURES] = {
		[WALL_NS] = "wall_ns",	     [CPU_NS] = "cpu_ns",	    [FAULTS] = "faults",
		[INTERRUPTS] = "interrupts", [PEAK_RSS] = "peak_rss_bytes",
	};
	const struct speedup *speedup = &ranking->speedups[i];
	json_int_t idle_rss = (json_int_t)ranking->sides[i]->idle_rss;
	json_t *json = json_pack("{ss si sf sf sf ss}", "name", ranking->sides[i]->name, "rounds",
				 speedup->rounds, "speedup", speedup->mean, "low", speedup->low,
				 "high", speedup->high, "command", ranking->sides[i]->line);

	for (int figure = 0; figure < FIGURES; figure++) {
		double value = median(ranking, i, figure);

		json_object_set_new(json, keys[figure],
				    value < 0 ? json_null() : json_integer((json_int_t)value));
	}
	json_object_set_new(json, "idle_rss_bytes",
			    idle_rss ? json_integer(idle_rss) : json_null());
	return json;
}

void ranking_print_json(const struct contest *contest)
{
	struct ranking ranking = rank(contest);
	json_t *sides = json_array(), *dropped = json_array();

	for (unsigned i = 0; i < ranking.count; i++)
		json_array_append_new(sides, side_json(&ranking, i));
	for (unsigned i = 1; i < contest->count; i++) {
		if (contest->sides[i].dropped)
			json_array_append_new(dropped,
					      json_pack("{ssss}", "name", contest->sides[i].name,
							"why", contest->sides[i].dropped));
	}
	print_json(stdout,
		   json_pack("{si ss si si sf sb so ss? so so}", "format", 1, "basis", "measured",
			     "rounds", ranking.speedups->rounds, "runs", contest->runs,
			     "confidence", CONFIDENCE, "outputs_compared",
			     !contest->sides->output_differs, "load_needs_server",
			     contest->load ? json_boolean(!contest->load_needs_no_server)
					   : json_null(),
			     "best", ranking.winner ? ranking.sides[ranking.winner]->name : NULL,
			     "sides", sides, "dropped", dropped),
		   false);
}
