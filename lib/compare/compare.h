/* SPDX-License-Identifier: MIT */
/* The papers' results beside the simulator's. Nothing here lets the one set the other. */
#ifndef ECOTLB_COMPARE_COMPARE_H
#define ECOTLB_COMPARE_COMPARE_H

#include "compare/figures.h"

#include <jansson.h>

struct comparison {
	const char *machines; /* a folder of machine files to use instead, or NULL */
	void (*progress)(const char *what, uint64_t done, uint64_t total);
	/* Gives a job's figures, or "why". NULL to measure nothing. */
	json_t *(*measure)(const char *job);
	/* Each row is run again with each of these schemes, and this workload, in place of its own.
	 */
	struct emu_policy_list policies;
	const struct emu_workload *workload;

	json_t *measured;
	struct string_table strings;
	struct vec figures;
	struct vec runs;
	bool planning; /* runs are only listed */
	bool failed;   /* which has been logged */
};

/* `figures` is as for figures_parse(). */
void comparison_run(struct comparison *comparison, const char *figures);
void comparison_free(struct comparison *comparison);
/* The number of values in each figure's `beside`. */
unsigned comparison_beside_count(const struct comparison *comparison);
double comparison_value(struct comparison *comparison, struct trial trial, enum metric metric,
			const struct trial *baseline);

#endif
