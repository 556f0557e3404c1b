/* SPDX-License-Identifier: MIT */
/* Which figures the simulator reproduces. */
#ifndef ECOTLB_COMPARE_SCORE_H
#define ECOTLB_COMPARE_SCORE_H

#include "compare/figures.h"

#define MOST_ERROR 0.25 /* as a share of the published figure */

enum verdict {
	NO_COUNTERPART,
	WITHIN,
	MISS,
	WRONG_SIGN, /* a miss too */
};

/* A row with no counterpart counts as independent, and as not within range. */
struct score {
	int rows[CHECK + 1]; /* by role */
	int within[CHECK + 1];
	int constant_within; /* the most independent rows that one answer for all would get */
	double constant;
	int wrong_sign; /* these two leave the checks out */
	int no_counterpart;
};

enum verdict verdict_of(const struct figure *figure);
struct score score_of(const struct vec *figures);

#endif
