/* SPDX-License-Identifier: MIT */
/* One page that loads nothing else. It reads without its script, which only zooms and searches. */
#include "profile/report/html.h"
#include "profile/report/folded.h"
#include "profile/report/sections.h"
#include "profile/report/tasks.h"
#include "profile/report/verdict.h"
#include "render/chart.h"
#include "render/document.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define MAP_SIDE 32
#define ROW_PIXELS 18
#define NARROWEST 0.0005

#define CHART_LEFT 70
#define CHART_WIDTH 1000
#define CHART_TOP 30
#define CHART_HEIGHT 180

EMBED(flame_script, "lib/profile/report/flame.js");

static void show_flame(struct document *doc, const struct flame *flame, double left, double width)
{
	static const char *const classes[] = {
		[FLAME_USER] = "user", [FLAME_KERNEL] = "kernel", [FLAME_LABEL] = "label"
	};

	fprintf(doc->out,
		"<div class=\"%s\" style=\"top:%" PRIu64 "px;left:%.5f%%;width:%.5f%%\" title=\"",
		classes[flame->kind], (flame->depth - 1) * ROW_PIXELS, 100 * left, 100 * width);
	document_text(doc, flame->name);
	fprintf(doc->out, ": %" PRIu64 " requests, %.1f%%\">", flame->requests, 100 * width);
	document_text(doc, flame->name);
	fputs("</div>\n", doc->out);
}

static void show_flames(struct document *doc, const struct summary *summary)
{
	struct vec flames = flames_of(summary);
	/* Where the next child of each begins. A parent comes before its children. */
	uint64_t *next = must_have(calloc(flames.count + 1, sizeof(*next))), deepest = 0;
	uint64_t total = summary->total.requests;

	vec_each(struct flame, flame, &flames) {
		if (share_of(flame->requests, total) >= NARROWEST)
			deepest = max_u64(deepest, flame->depth);
	}
	document_heading(doc, "Flame graph");
	document_paragraph(doc,
			   "Width is requests: exact for each call site, and shared between its "
			   "stacks by samples. The kernel is blue. Click to zoom.");
	fprintf(doc->out,
		"<p><input id=\"search\" type=\"search\" placeholder=\"Search\" "
		"aria-label=\"Search\"> <button id=\"reset\">Show all</button></p>\n"
		"<div id=\"flame\" style=\"height:%" PRIu64 "px\">\n",
		deepest * ROW_PIXELS);
	vec_each(struct flame, flame, &flames) {
		uint64_t left = next[vec_id(&flames, flame)] = next[flame->parent];

		next[flame->parent] += flame->requests;
		if (share_of(flame->requests, total) >= NARROWEST)
			show_flame(doc, flame, share_of(left, total),
				   share_of(flame->requests, total));
	}
	fprintf(doc->out, "</div>\n<script>\n%s</script>\n", flame_script);
	free(next);
	vec_free(&flames);
}

static double rate_of(const struct rate *rate, bool received)
{
	return share_of(received ? rate->received : rate->requests, rate->ns) * NS_PER_S;
}

static void show_line(FILE *out, const struct summary *summary, double top, bool received)
{
	const char *colour = received ? "second" : "first";

	fprintf(out,
		"<text x=\"%d\" y=\"15\" style=\"fill:var(--%s)\">%s a second</text>\n<polyline "
		"style=\"stroke:var(--%s)\"%s points=\"",
		CHART_LEFT + received * 150, colour, received ? "interrupts" : "requests", colour,
		received ? " stroke-dasharray=\"5 3\"" : "");
	vec_each(struct rate, rate, &summary->recording->rates) {
		for (int end = 0; end < 2; end++)
			fprintf(out, "%.1f,%.1f ",
				CHART_LEFT + CHART_WIDTH * share_of(rate->start_ns + end * rate->ns,
								    summary->about->duration_ns),
				CHART_TOP + CHART_HEIGHT * (1 - rate_of(rate, received) / top));
	}
	fputs("\"/>\n", out);
}

static void show_rates(struct document *doc, const struct summary *summary)
{
	struct chart_axes axes = {
		.left = CHART_LEFT, .top = CHART_TOP, .width = CHART_WIDTH, .height = CHART_HEIGHT
	};
	double top = CHART_STEPS;

	vec_each(struct rate, rate, &summary->recording->rates)
		top = fmax(top, fmax(rate_of(rate, false), rate_of(rate, true)));
	top = chart_top(top);
	document_heading(doc, "Over time");
	fprintf(doc->out,
		"<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Requests and interrupts a "
		"second\">\n",
		CHART_LEFT + CHART_WIDTH + 40, CHART_TOP + CHART_HEIGHT + 25);
	for (int i = 0; i <= CHART_STEPS; i++) {
		snprintf(axes.x_labels[i], sizeof(*axes.x_labels), "%s",
			 format_time(summary->about->duration_ns / CHART_STEPS * i, true).text);
		snprintf(axes.y_labels[i], sizeof(*axes.y_labels), "%.0f", top * i / CHART_STEPS);
	}
	chart_draw_axes(doc, &axes);
	show_line(doc->out, summary, top, false);
	show_line(doc->out, summary, top, true);
	fputs("</svg>\n", doc->out);
}

void report_html(FILE *out, struct summary *summary, unsigned limit)
{
	struct document doc = { .out = out, .html = true };

	document_begin(&doc,
		       string_table_format(&summary->recording->strings, "TLB shootdowns of %s",
					   summary->about->scope ?: UNKNOWN));
	show_verdict(&doc, summary);
	if (show_totals(&doc, summary)) {
		show_advice(&doc, summary);
		show_call_costs(&doc, summary, limit);
		show_rates(&doc, summary);
		show_flames(&doc, summary);
		show_calls(&doc, summary, limit);
		show_causes(&doc, summary);
		show_cpu_map(&doc, summary, MAP_SIDE);
		document_heading(&doc, "Processes");
		show_tasks(&doc, summary, BY_PROCESS, BY_REQUESTS, limit);
		document_heading(&doc, "Victims: what was running when an interrupt came");
		show_victims(&doc, summary, limit);
		show_histograms(&doc, summary);
	}
	document_end(&doc);
}
