/* SPDX-License-Identifier: MIT */
/* What top shows: as plain tables, or on the whole terminal. */
#ifndef ECOTLB_TOOLS_SCREEN_H
#define ECOTLB_TOOLS_SCREEN_H

#include "profile/report/tasks.h"

struct view {
	enum measure sort;
	enum grouping grouping;
	bool map;
	unsigned first; /* lines scrolled off the top */
};

/* To standard output. On a terminal, it is cut to fit. */
void view_print(struct summary *summary, const struct view *view);

/* False if the terminal cannot show one. */
bool screen_open(void);
void screen_close(void);
void screen_draw(struct summary *summary, struct view *view);
/* Reads the keys that are waiting. False if one of them quits. */
bool screen_keys(struct view *view);

#endif
