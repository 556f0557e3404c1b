/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_OWN_H
#define ECOTLB_EMU_OWN_H

#include "emu/emu.h"

#include <limits.h>

struct own_policy {
	struct emu_policy policy;
	struct ecotlb_emu_scheme hooks;
	char file[PATH_MAX];
};

/* These copy a caller's sized struct. They return NULL, or what is wrong with it. */
const char *own_policy_init(struct own_policy *own, const struct ecotlb_emu_scheme *theirs);
const char *own_workload_init(struct emu_workload *own, const struct ecotlb_emu_workload *theirs);
void own_copy_result(const struct emu_result *all, struct ecotlb_emu_result *theirs);

#endif
