/* SPDX-License-Identifier: MIT */
/* Every engine, scheme and workload. The first engine and workload are the defaults. */
#include "emu/emu.h"

extern const struct emu_engine emu_engine_mprotect;
extern const struct emu_policy emu_policy_pcid, emu_policy_ecotlb;
extern const struct emu_workload emu_workload_munmap;

const struct emu_part *const emu_engines[] = { &emu_engine_mprotect.part, NULL };
const struct emu_part *const emu_policies[] = { &emu_policy_pcid.part, &emu_policy_ecotlb.part,
						NULL };
const struct emu_part *const emu_workloads[] = { &emu_workload_munmap.part, NULL };
