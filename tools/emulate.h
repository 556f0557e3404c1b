/* SPDX-License-Identifier: MIT */
/* A run of `ecotlb emulate`, between the files that make it and those that print it. */
#ifndef ECOTLB_TOOLS_EMULATE_H
#define ECOTLB_TOOLS_EMULATE_H

#include "child.h"
#include "compare/machines.h"
#include "cores/report.h"

#include <jansson.h>

struct plan {
	struct emu_config config;
	char **command; /* NULL for a workload */
	const char *output;
	bool json;
	const char *trace;
	const char *machine;
	struct machine_file file; /* that one */
	bool csv;
	uint32_t last_cores; /* if a range is swept */
	uint32_t step;
	struct emu_policy_list policies;
	struct emu_result results[EMU_MAX_POLICIES];
	const struct cores_report *reports[EMU_MAX_POLICIES]; /* of a command */
};

json_t *plan_to_json(const struct plan *plan);
void plan_print_csv(FILE *out, const struct plan *plan, bool with_header);
void plan_print(FILE *out, const struct plan *plan);

extern const char *const freeing_call_names[FREEING_CALLS];
/* Of one scheme's result. */
void findings_add(json_t *json, const struct plan *plan, unsigned index);
void findings_print(FILE *out, const struct plan *plan, unsigned index);

/* Exits if the command cannot be emulated. */
void program_check(const struct plan *plan);
/* Runs it under `config.policy`. Returns false, after saying why, if it has left no result. */
bool program_run(struct plan *plan, unsigned index, struct child *child);

#endif
