/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_PROFILE_REPORT_TASKS_H
#define ECOTLB_PROFILE_REPORT_TASKS_H

#include "profile/report/summary.h"
#include "render/document.h"

enum measure {
	BY_TOTAL,
	BY_CALLS,
	BY_FAULTS,
	BY_SENDER,
	BY_VICTIMS,
	BY_REQUESTS,
	BY_INTERRUPTS,
	BY_RECEIVED,
	BY_PAGES,
	BY_FULL,
	MEASURES
};

extern const char *const measure_names[MEASURES];

void sort_tasks(struct summary *summary, enum measure measure);
/* A narrow table leaves out some columns, but never that of `sort`. */
void show_tasks(struct document *doc, const struct summary *summary, enum grouping grouping,
		enum measure sort, unsigned limit);
void show_victims(struct document *doc, struct summary *summary, unsigned limit);
/* With more CPUs than `side`, neighbours share a row. */
void show_cpu_map(struct document *doc, const struct summary *summary, unsigned side);

#endif
