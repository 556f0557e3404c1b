/* SPDX-License-Identifier: MIT */
#include "render/chart.h"

#include <math.h>

#define LEFT 60
#define TOP 30
#define WIDTH 700
#define HEIGHT 260
#define LEGEND 220

static const char *const colours[] = { "#7a7f87", "#2f7fd0", "#2e9e5b", "#e66e28" };

double chart_top(double most)
{
	double unit = CHART_STEPS * pow(10, floor(log10(most / CHART_STEPS)));

	return ceil(most / unit) * unit;
}

static void label(struct document *doc, double x, double y, const char *anchor, const char *text)
{
	fprintf(doc->out, "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"%s\">", x, y, anchor);
	document_text(doc, text);
	fputs("</text>\n", doc->out);
}

static void circle(FILE *out, double x, double y, const char *colour, bool hollow)
{
	fprintf(out,
		"<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%d\" fill=\"%s\" stroke=\"%s\" "
		"stroke-width=\"2\"/>\n",
		x, y, hollow ? 6 : 2, hollow ? "none" : colour, colour);
}

/* The values at the edges of the plot. The left one is 0. */
struct scale {
	double right, bottom, top;
};

/* The smallest round step that has room for both, with 0 on a grid line. */
static struct scale scale_for(double right, double least, double most)
{
	struct scale best = { right, 0, least < 0 ? INFINITY : chart_top(most) };

	for (int below = 1; least < 0 && below < CHART_STEPS; below++) {
		double span =
			chart_top(CHART_STEPS * fmax(most / (CHART_STEPS - below), -least / below));
		double bottom = -span * below / CHART_STEPS;

		if (span < best.top - best.bottom)
			best = (struct scale){ right, bottom, bottom + span };
	}
	return best;
}

static double y_of(struct scale scale, double value)
{
	return TOP + HEIGHT * (scale.top - value) / (scale.top - scale.bottom);
}

static void draw_series(struct document *doc, const struct chart_series *series, int row,
			struct scale scale)
{
	const char *colour = colours[series->colour % ARRAY_SIZE(colours)];

	if (!series->marks) {
		fprintf(doc->out, "<polyline fill=\"none\" stroke=\"%s\" points=\"", colour);
		for (unsigned i = 0; i < series->count; i++)
			fprintf(doc->out, "%.1f,%.1f ", LEFT + WIDTH * series->x[i] / scale.right,
				y_of(scale, series->y[i]));
		fputs("\"/>\n", doc->out);
	}
	for (unsigned i = 0; i < series->count; i++)
		circle(doc->out, LEFT + WIDTH * series->x[i] / scale.right,
		       y_of(scale, series->y[i]), colour, series->marks);
	circle(doc->out, LEFT + WIDTH + 30, TOP + 22 * row, colour, series->marks);
	label(doc, LEFT + WIDTH + 45, TOP + 22 * row + 4, "start", series->name);
}

void chart_draw_axes(struct document *doc, const struct chart_axes *axes)
{
	int bottom = axes->top + axes->height;

	for (int i = 0; i <= CHART_STEPS; i++) {
		int x = axes->left + i * axes->width / CHART_STEPS;
		int y = bottom - i * axes->height / CHART_STEPS;

		fprintf(doc->out, "<line x1=\"%d\" x2=\"%d\" y1=\"%d\" y2=\"%d\"/>\n", axes->left,
			axes->left + axes->width, y, y);
		label(doc, axes->left - 8, y + 4, "end", axes->y_labels[i]);
		label(doc, x, bottom + 20, "middle", axes->x_labels[i]);
	}
}

void chart_draw(struct document *doc, const struct chart *chart)
{
	struct chart_axes axes = { .left = LEFT, .top = TOP, .width = WIDTH, .height = HEIGHT };
	double right = 1, least = 0, top = 1;
	struct scale scale;

	for (const struct chart_series *series = chart->series; series->name; series++) {
		for (unsigned i = 0; i < series->count; i++) {
			right = fmax(right, series->x[i]);
			least = fmin(least, series->y[i]);
			top = fmax(top, series->y[i]);
		}
	}
	scale = scale_for(right, least, top);
	fprintf(doc->out, "<svg viewBox=\"0 0 %d %d\" role=\"img\">\n", LEFT + WIDTH + LEGEND,
		TOP + HEIGHT + 45);
	for (int i = 0; i <= CHART_STEPS; i++) {
		snprintf(axes.x_labels[i], sizeof(*axes.x_labels), "%g", right * i / CHART_STEPS);
		snprintf(axes.y_labels[i], sizeof(*axes.y_labels), "%g",
			 (scale.bottom * (CHART_STEPS - i) + scale.top * i) / CHART_STEPS);
	}
	chart_draw_axes(doc, &axes);
	if (least < 0)
		fprintf(doc->out, "<path stroke=\"%s\" d=\"M%d %.1fh%d\"/>\n", *colours, LEFT,
			y_of(scale, 0), WIDTH);
	label(doc, LEFT, TOP - 14, "start", chart->y_title);
	label(doc, LEFT + WIDTH / 2.0, TOP + HEIGHT + 40, "middle", chart->x_title);
	for (int i = 0; chart->series[i].name; i++)
		draw_series(doc, &chart->series[i], i, scale);
	fputs("</svg>\n", doc->out);
}
