/* SPDX-License-Identifier: MIT */
#include "profile/report/text.h"
#include "profile/report/sections.h"
#include "profile/report/tasks.h"
#include "profile/report/verdict.h"
#include "render/document.h"

#define STACKS_PER_CALL 3
#define LEAST_STACK_SHARE 0.1
#define MAP_SIDE 16

static void show_stacks(struct document *doc, const struct summary *summary, unsigned limit)
{
	if (!summary->recording->samples.count)
		return;
	document_heading(doc, "Stacks, sampled");
	vec_each(struct stack, stack, &summary->stacks) {
		const struct call *call = vec_at(&summary->calls, stack->call);
		uint32_t rank = vec_id(&summary->stacks, stack) - call->first_stack,
			 frames[MAX_STACK];
		double share = share_of(stack->requests, call->counts.requests);
		unsigned count = stack_frames(summary->recording, stack->node, frames);

		if (stack->call > limit || !count || rank >= STACKS_PER_CALL ||
		    (rank && share < LEAST_STACK_SHARE))
			continue;
		document_paragraph(doc, "%.0f%% of call site %u:", 100 * share,
				   (unsigned)stack->call);
		for (unsigned i = 0; i < count; i++)
			fprintf(doc->out, "      %s\n",
				frame_description(summary, frame_of(summary, frames[i])));
	}
}

void report_text(FILE *out, struct summary *summary, unsigned limit)
{
	(void)limit;
	fprintf(out, "TLB shootdowns of %s\n", summary->about->scope ?: UNKNOWN);
	show_verdict(&(struct document){ .out = out }, summary);
}

void report_full_text(FILE *out, struct summary *summary, unsigned limit)
{
	struct document doc = { .out = out };

	report_text(out, summary, limit);
	if (!show_totals(&doc, summary))
		return;
	show_advice(&doc, summary);
	show_call_costs(&doc, summary, limit);
	show_causes(&doc, summary);
	show_calls(&doc, summary, limit);
	document_heading(&doc, "Processes");
	show_tasks(&doc, summary, BY_PROCESS, BY_REQUESTS, limit);
	document_heading(&doc, "Victims: what was running when an interrupt came");
	show_victims(&doc, summary, limit);
	show_cpu_map(&doc, summary, MAP_SIDE);
	show_histograms(&doc, summary);
	show_stacks(&doc, summary, limit);
}
