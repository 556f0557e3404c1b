/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_CONFIG_H
#define ECOTLB_EMU_CONFIG_H

#include "emu/emu.h"

struct emu_config_error {
	char why[160];
};

/* Gives each zero field its default. The scheme may be left for later. */
void emu_fill_defaults(struct emu_config *config);
/* False if the configuration cannot be run. */
bool emu_config_is_valid(const struct emu_config *config, struct emu_config_error *invalid);
/*
 * Cores fill one socket after another. With more cores than the machine has, its sockets grow,
 * since a machine file says nothing of the hops to sockets that it lacks.
 */
struct emu_topology emu_topology_of(const struct emu_config *config);
/* NULL, or why the times of a run with that many operations mean nothing. */
const char *emu_why_untimed(const struct emu_config *config, uint64_t ops);

#endif
