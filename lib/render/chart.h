/* SPDX-License-Identifier: MIT */
/* Curves and single points on linear axes that include 0, as SVG in a page. */
#ifndef ECOTLB_RENDER_CHART_H
#define ECOTLB_RENDER_CHART_H

#include "render/document.h"

#define CHART_SERIES 8
#define CHART_POINTS 16
#define CHART_STEPS 4

struct chart {
	const char *x_title;
	const char *y_title;
	struct chart_series {
		const char *name; /* NULL ends the list */
		unsigned colour;  /* 0 to 3 */
		bool marks;	  /* circles, and no line */
		unsigned count;
		double x[CHART_POINTS], y[CHART_POINTS];
	} series[CHART_SERIES + 1];
};

/* A plot's place in its SVG, and the labels of its steps from 0. */
struct chart_axes {
	int left, top, width, height;
	char x_labels[CHART_STEPS + 1][32], y_labels[CHART_STEPS + 1][32];
};

/* The top of an axis that reaches `most`, such that its steps are round numbers. */
double chart_top(double most);
/* The grid lines and their labels, inside an open <svg>. */
void chart_draw_axes(struct document *doc, const struct chart_axes *axes);
void chart_draw(struct document *doc, const struct chart *chart);

#endif
