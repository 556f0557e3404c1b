/* SPDX-License-Identifier: MIT */
/* Most assumed values are round figures for a server of the papers' time, with no mitigations. */
#include "emu/costs.h"

#include <ecotlb/emu.h>
#include <stdio.h>

#define NS(name, assumed, why) \
	{ \
		name "_ns", 0, 1e7, assumed, why \
	}

const struct emu_parameter_rule emu_parameter_rules[EMU_PARAMETERS] = {
	/* clang-format off */
	[COST_CORES] = { "cores", 1, ECOTLB_EMU_MAX_CORES, 16, "a small server" },
	[COST_SOCKETS] = { "sockets", 1, EMU_MAX_SOCKETS, 1, "one" },
	[COST_TLB_ENTRIES] = { "tlb_entries", 4, 8192, 1024, "Haswell's second level" },
	[COST_INVPCID] = { "invpcid", 0, 1, 1, "Haswell and later have it" },

	[COST_CALL] = NS("call", 400, "a system call that finds a mapping and walks its table"),
	[COST_PROTECT] = NS("protect", 400, "mprotect of a whole mapping, as any other call"),
	[COST_MAP] = NS("map", 1000, "mmap makes and links a mapping"),
	[COST_UNMAP] = NS("unmap", 2000, "munmap unlinks one and frees its table"),
	[COST_OLD_UNMAP] = NS("old_unmap", 2000, "the same, before PCIDs"),
	[COST_PAGE] = NS("page", 340, "a page freed, as calibrate measured on an EPYC guest"),
	[COST_ENTRY] = NS("entry", 20, "an entry changed in place, by two atomic operations"),
	[COST_FAULT] = NS("fault", 1740, "a minor fault, as measured there"),
	[COST_COPY] = NS("copy", 460, "a page that is in no cache, as measured there"),
	[COST_WRITE] = NS("write", 5000, "a page to or from remote memory or a fast disk"),
	[COST_SWITCH] = NS("switch", 1000, "a context switch, without its misses"),
	[COST_WAKE] = NS("wake", 3500, "an interrupt, Haswell's 2 us to leave C1, and a switch"),
	[COST_KPTI] = NS("kpti", 200, "two writes of CR3 for each entry to the kernel"),

	[COST_WALK] = NS("walk", 30, "a walk that mostly hits the caches"),
	[COST_GUEST_WALK] = NS("guest_walk", 90, "a nested walk is about three"),
	[COST_ACCESS_BIT] = NS("access_bit", 240, "a walk sets it: ABIS's 600 cycles, at 2.5 GHz"),
	[COST_INVLPG] = NS("invlpg", 100, "Linux's own estimate, behind its limit of 33 pages"),
	[COST_FLUSH] = NS("flush", 200, "a write of CR3; the refills are counted apart"),

	[COST_SEND] = NS("send", 100, "queueing for one target, and its write to the APIC"),
	[COST_OLD_SEND] = NS("old_send", 100, "the same, before PCIDs"),
	[COST_GUEST_SEND] = NS("guest_send", 1000, "the same, with an exit to the host"),
	[COST_DELIVERY] = NS("delivery", 500, "an interrupt within a socket"),
	[COST_DELIVERY_HOP] = NS("delivery_hop", 400, "more for each hop between sockets"),
	[COST_HANDLER] = NS("handler", 400, "entering the handler, without the invalidation"),
	[COST_GUEST_HANDLER] = NS("guest_handler", 1200, "three times that, with an exit"),
	[COST_LINE] = NS("line", 30, "a cache line from another core of the socket"),
	[COST_LINE_HOP] = NS("line_hop", 70, "more for each hop between sockets"),

	[COST_POST] = NS("post", 132.3, "as LATR measured on its server"),
	[COST_SWEEP] = NS("sweep", 158, "as LATR measured on its server"),
	[COST_INSERT] = NS("insert", 220, "ABIS's 550 cycles, at 2.5 GHz"),
	[COST_UPDATE] = NS("update", 125, "ATTC's 500 cycles, at 4 GHz"),
	[COST_ATLB] = NS("atlb", 15, "a set of the ATLB, mostly from the last-level cache"),
	[COST_BROADCAST] = NS("broadcast", 500, "INVLPGB and TLBSYNC take as long as an interrupt"),
	[COST_REUSE] = NS("reuse", 25, "ecotlb run takes or gives back a range"),
	[COST_ZERO] = NS("zero", 60, "ecotlb run zeroes a page that is in the cache"),
	/* clang-format on */
};

void emu_costs_init(struct emu_costs *costs, const char *name)
{
	snprintf(costs->name, sizeof(costs->name), "%s", name);
	for (int i = 0; i < EMU_PARAMETERS; i++) {
		costs->value[i] = emu_parameter_rules[i].assumed;
		snprintf(costs->from[i], sizeof(costs->from[i]), "assumed: %s",
			 emu_parameter_rules[i].why);
	}
}

bool emu_cost_is_assumed(const struct emu_costs *costs, enum emu_parameter which)
{
	return !strncmp(costs->from[which], "assumed", strlen("assumed"));
}
