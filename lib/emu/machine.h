/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_MACHINE_H
#define ECOTLB_EMU_MACHINE_H

#include "emu/emu.h"

/* Returns 0, or -1 after logging the cause. Violations are a result, not a failure. */
int emu_execute(const struct emu_config *config, struct emu_result *result);
/* Builds one in a shared mapping of `size` bytes, with no frames yet. Returns NULL with errno. */
struct emu_machine *emu_create(const struct emu_config *config, size_t *size);

/* For a handler of SIGSEGV: what a scheme or workload has done wrong, or NULL if that is unknown.
 */
const char *emu_explain_fault(const void *address);

#endif
