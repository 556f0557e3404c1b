/* SPDX-License-Identifier: MIT */
/* What `ecotlb try` prints at its end. */
#ifndef ECOTLB_TOOLS_TRY_RANKING_H
#define ECOTLB_TOOLS_TRY_RANKING_H

#include "side.h"
#include "speedup.h"

struct contest {
	struct try_side sides[REMEDIES]; /* stock is the first */
	struct speedup speedups[REMEDIES];
	unsigned count;
	unsigned most_rounds;
	unsigned runs;
	const char *load;
	bool load_needs_no_server;
};

#define NO_SERVER_WARNING \
	"the load also succeeded while the server was stopped, so it may have timed another " \
	"server, or one that was not ready"

void ranking_print(const struct contest *contest);
void ranking_print_json(const struct contest *contest);

#endif
