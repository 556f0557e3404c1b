/* SPDX-License-Identifier: MIT */
/* The user's command under one remedy, or stock, and what its runs measured. */
#ifndef ECOTLB_TOOLS_TRY_SIDE_H
#define ECOTLB_TOOLS_TRY_SIDE_H

#include "trial.h"
#include "util/string_table.h"

#define MAX_TRY_ROUNDS 200

struct try_side {
	const char *name;
	const struct remedy *remedy; /* NULL for stock */
	const char *line;	     /* to paste */
	struct vec command, variables;

	const char *dropped; /* why, if it was */
	bool output_differs; /* from the first stock run's */
	uint64_t idle_rss;   /* of a server, or 0 */
	double figures[FIGURES][MAX_TRY_ROUNDS];
};

void side_init(struct try_side *side, enum remedy_id id, char **command,
	       struct string_table *strings);
void side_free(struct try_side *side);

double side_median(const struct try_side *side, enum figure figure, unsigned rounds);

#endif
