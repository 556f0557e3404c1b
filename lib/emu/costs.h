/* SPDX-License-Identifier: MIT */
/* What things cost on a machine, for the simulator. Each parameter knows where it came from. */
#ifndef ECOTLB_EMU_COSTS_H
#define ECOTLB_EMU_COSTS_H

#include "util/base.h"

#define EMU_MAX_SOCKETS 64

enum emu_parameter {
	COST_CORES,
	COST_SOCKETS,
	COST_TLB_ENTRIES,
	COST_INVPCID,

	COST_CALL,
	COST_PROTECT,
	COST_MAP,
	COST_UNMAP,
	COST_OLD_UNMAP,
	COST_PAGE,
	COST_ENTRY,
	COST_FAULT,
	COST_COPY,
	COST_WRITE,
	COST_SWITCH,
	COST_WAKE,
	COST_KPTI,

	COST_WALK,
	COST_GUEST_WALK,
	COST_ACCESS_BIT,
	COST_INVLPG,
	COST_FLUSH,

	COST_SEND,
	COST_OLD_SEND,
	COST_GUEST_SEND,
	COST_DELIVERY,
	COST_DELIVERY_HOP,
	COST_HANDLER,
	COST_GUEST_HANDLER,
	COST_LINE,
	COST_LINE_HOP,

	COST_POST,
	COST_SWEEP,
	COST_INSERT,
	COST_UPDATE,
	COST_ATLB,
	COST_BROADCAST,
	COST_REUSE,
	COST_ZERO,
	EMU_PARAMETERS
};

struct emu_costs {
	char name[256];
	double value[EMU_PARAMETERS];
	char from[EMU_PARAMETERS]
		 [160]; /* "measured", "input: " and a row, or "assumed: " and why */
};

struct emu_parameter_rule {
	const char *key;
	double least, most;
	double assumed;
	const char *why;
};

extern const struct emu_parameter_rule emu_parameter_rules[EMU_PARAMETERS];

/* Every parameter as assumed. */
void emu_costs_init(struct emu_costs *costs, const char *name);
bool emu_cost_is_assumed(const struct emu_costs *costs, enum emu_parameter which);

#endif
