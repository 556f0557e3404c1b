/* SPDX-License-Identifier: MIT */
/* Linux 4.14: versions per address space and per core, and an interrupt for every change. */
#include "emu/machine.h"

const struct emu_policy emu_policy_pcid = {
	.part = { "pcid", "Linux 4.14: interrupt the other cores and wait" },
	.unmap = emu_free_now,
};
