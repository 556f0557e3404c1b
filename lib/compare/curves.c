/* SPDX-License-Identifier: MIT */
#include "compare/curves.h"
#include "emu/registry.h"
#include "render/chart.h"

#define CURVE_OPS 60
#define CURVE_SLOTS 16384
#define SERVER_CORES 12

/* A figure's experiment on fewer cores too. Returns the next free series. */
static struct chart_series *add_gain(struct comparison *comparison, const struct figure *figure,
				     struct chart_series *curve)
{
	struct trial trial = figure->experiment->trial, base;
	uint64_t ops = trial.ops;

	for (trial.cores = 2; trial.cores <= SERVER_CORES; trial.cores += 2) {
		trial.ops = ops * trial.cores / SERVER_CORES;
		base = trial;
		base.policy = figure->experiment->baseline;
		curve->x[curve->count] = (double)trial.cores;
		curve->y[curve->count++] =
			comparison_value(comparison, trial, THROUGHPUT_GAINED, &base);
	}
	curve[1].x[0] = SERVER_CORES;
	curve[1].y[curve[1].count++] = figure->published;
	return curve + 2;
}

static void show_servers(struct document *doc, struct comparison *comparison)
{
	static const char *const servers[][3] = {
		{ "eco.apache.gain", "Apache, simulated", "Apache, published" },
		{ "eco.memcached.gain", "Memcached, simulated", "Memcached, published" },
	};
	struct chart chart = { "cores", "requests gained by ecoTLB (%)", { { 0 } } };
	struct chart_series *next = chart.series;

	for (unsigned i = 0; i < ARRAY_SIZE(servers); i++) {
		vec_each(struct figure, figure, &comparison->figures) {
			if (strcmp(figure->experiment->id, servers[i][0]) != 0)
				continue;
			next[0] = (struct chart_series){ servers[i][1], .colour = 1 + 2 * i };
			next[1] = (struct chart_series){ servers[i][2], 1 + 2 * i, .marks = true };
			next = add_gain(comparison, figure, next);
			break;
		}
	}
	if (next == chart.series)
		return;
	document_heading(doc, "Servers, by cores");
	chart_draw(doc, &chart);
}

/* Each lazy scheme's saving against its own Linux, with the published ones on it. */
static void show_saving(struct document *doc, struct comparison *comparison, const char *machine,
			unsigned most, bool by_pages)
{
	static const char *const pairs[][4] = {
		{ "latr", "ipi", "LATR, simulated", "LATR, published" },
		{ "ecotlb", "pcid", "ecoTLB, simulated", "ecoTLB, published" }
	};
	struct chart chart = { by_pages ? "pages" : "cores", "munmap time saved (%)", { { 0 } } };
	struct chart costs = { chart.x_title, "munmap, simulated (us)", { { 0 } } };

	for (unsigned i = 0; i < ARRAY_SIZE(pairs); i++) {
		struct chart_series *curve = &chart.series[2 * i], *marks = curve + 1,
				    *times = &costs.series[2 * i];

		*curve = (struct chart_series){ pairs[i][2], .colour = 2 + i };
		*marks = (struct chart_series){ pairs[i][3], 2 + i, .marks = true };
		times[0] = (struct chart_series){ pairs[i][1], .colour = i };
		times[1] = (struct chart_series){ pairs[i][0], .colour = 2 + i };
		for (unsigned at = 0; at <= most; at += most / 8) {
			uint64_t x = at ?: 1;
			struct trial lazy = { machine,
					      "munmap",
					      pairs[i][0],
					      by_pages ? 0 : x,
					      by_pages ? x : 1,
					      by_pages ? CURVE_OPS / 4 : CURVE_OPS,
					      .slots = CURVE_SLOTS },
				     base = lazy;

			base.policy = pairs[i][1];
			curve->x[curve->count] = times[0].x[curve->count] =
				times[1].x[curve->count] = (double)x;
			times[0].y[times[0].count++] =
				comparison_value(comparison, base, MEAN_US, NULL);
			times[1].y[times[1].count++] =
				comparison_value(comparison, lazy, MEAN_US, NULL);
			curve->y[curve->count++] =
				comparison_value(comparison, lazy, TIME_SAVED, &base);
		}
		vec_each(struct figure, figure, &comparison->figures) {
			const struct trial *trial = &figure->experiment->trial;

			if (figure->experiment->metric != TIME_SAVED ||
			    strcmp(trial->machine, machine) != 0 ||
			    strcmp(trial->policy, pairs[i][0]) != 0 ||
			    (!by_pages && trial->pages > 1) || marks->count == CHART_POINTS)
				continue;
			marks->x[marks->count] = by_pages ? (double)trial->pages : most;
			marks->y[marks->count++] = figure->published;
		}
	}
	chart_draw(doc, &costs);
	chart_draw(doc, &chart);
}

static void show_schemes(struct document *doc, struct comparison *comparison)
{
	static const struct column columns[] = {
		{ "scheme", -8 }, { "munmap (us)", 12 }, { "", -1 }, { 0 }
	};
	double most = 0;

	document_table(doc, columns);
	for (const struct emu_label *const *policy = emu_policies; *policy; policy++) {
		double us =
			comparison_value(comparison,
					 (struct trial){ "commodity-16", "munmap", (*policy)->name,
							 .ops = CURVE_OPS, .slots = CURVE_SLOTS },
					 MEAN_US, NULL);

		most = most ? most : 1.1 * us;
		document_cell(doc, "%s", (*policy)->name);
		document_cell(doc, "%.2f", us);
		document_bar(doc, us / most);
	}
	document_table_end(doc);
}

void curves_show(struct document *doc, struct comparison *comparison)
{
	show_servers(doc, comparison);
	document_heading(doc, "By cores, on commodity-16");
	show_saving(doc, comparison, "commodity-16", 16, false);
	document_heading(doc, "By cores, on numa-120");
	show_saving(doc, comparison, "numa-120", 120, false);
	document_heading(doc, "By pages, on commodity-16");
	show_saving(doc, comparison, "commodity-16", 512, true);
	document_heading(doc, "Every scheme, simulated on commodity-16");
	show_schemes(doc, comparison);
}
