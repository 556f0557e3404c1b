/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_COMPARE_FIGURES_H
#define ECOTLB_COMPARE_FIGURES_H

#include "compare/experiments.h"
#include "emu/emu.h"
#include "util/string_table.h"

struct figure {
	const struct experiment *experiment;
	const char *paper, *place; /* may be "" */
	double published;	   /* in the unit of the experiment's metric */
	/* Simulated; NAN if there is none. */
	double ours;
	double cheaper, dearer; /* with the assumed costs moved by half */
	double least, most;	/* over those two, and each constant halved or doubled */
	const char
		*moved_by; /* "costs", or the constant that moves it most; NULL if nothing does */
	double with_papers_slots;
	double beside[EMU_MAX_POLICIES];
	double measured;	    /* or emulated; NAN if there is none */
	const char *against;	    /* its baseline, if that depends on the machine */
	const char *why_unmeasured; /* if it was tried */
};

/* `text` is CSV, or NULL for the papers' own. A bad table is logged. */
bool figures_parse(const char *text, struct vec *figures, struct string_table *strings);

#endif
