/* SPDX-License-Identifier: MIT */
/* The parts that the text and HTML reports share. */
#ifndef ECOTLB_PROFILE_REPORT_SECTIONS_H
#define ECOTLB_PROFILE_REPORT_SECTIONS_H

#include "advice/remedies.h"
#include "profile/report/summary.h"
#include "render/document.h"

struct cell_text {
	char text[32];
};

/* "unavailable" if it is not. */
struct cell_text format_count(double count, bool available);
struct cell_text format_time(uint64_t ns, bool available);

#define COST_COLUMNS \
	{ "time", 11 }, \
	{ \
		"of CPU", 6 \
	}
void cost_cells(struct document *doc, const struct summary *summary, uint64_t ns, uint64_t count,
		bool available);

/* What is missing or lost, if anything. */
void show_warnings(struct document *doc, const struct summary *summary);
/* False if there is nothing more to show. */
bool show_totals(struct document *doc, const struct summary *summary);
/* Its text and any uses, and then `after`. */
void show_remedy(struct document *doc, const struct remedy *remedy, const char *after);
void show_advice(struct document *doc, const struct summary *summary);
void show_call_costs(struct document *doc, const struct summary *summary, unsigned limit);
void show_causes(struct document *doc, const struct summary *summary);
void show_calls(struct document *doc, const struct summary *summary, unsigned limit);
void show_histograms(struct document *doc, const struct summary *summary);

#endif
