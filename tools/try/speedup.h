/* SPDX-License-Identifier: MIT */
/* Speedups over the first of several sides that run in the same rounds, and when to stop. */
#ifndef ECOTLB_TOOLS_TRY_SPEEDUP_H
#define ECOTLB_TOOLS_TRY_SPEEDUP_H

#include <stdbool.h>

/* The chance that every side's interval has its true speedup, after every round. */
#define CONFIDENCE 0.95
/* A side wins only if the whole of its interval is above this. */
#define LEAST_WIN 1.02

struct speedup {
	const double *times; /* by round */
	bool stopped;	     /* by the caller or by speedups_update(), which then leaves it alone */
	unsigned rounds;     /* 0 if the caller has stopped it */
	double mean;	     /* geometric, over the rounds */
	double low;
	double high;
};

/*
 * Call it after each round from the second. It stops the sides that are not likely to win in `most`
 * rounds, and returns false when there is a clear winner or no side is left.
 */
bool speedups_update(struct speedup *speedups, unsigned sides, unsigned rounds, unsigned most);
/* The fastest of the sides that win, or 0. */
unsigned speedups_winner(const struct speedup *speedups, unsigned sides);

/* Student's t lies within plus and minus the result, with that chance. */
double student_t(double chance, unsigned degrees);

#endif
