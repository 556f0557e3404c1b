/* SPDX-License-Identifier: MIT */
/* What the built-in workloads share. */
#ifndef ECOTLB_EMU_WORKLOAD_WORKLOAD_H
#define ECOTLB_EMU_WORKLOAD_WORKLOAD_H

#include "emu/oracle.h"

static inline const struct emu_config *config_of(const struct ecotlb_emu_core *core)
{
	return &core->machine->config;
}

static inline uint32_t constant(const struct ecotlb_emu_core *core, int which)
{
	return config_of(core)->workload->constants[which].value;
}

/* The counts then leave out the workload's preparation. Every core calls it. */
static inline void begin_counting(struct ecotlb_emu_core *core)
{
	ecotlb_emu_barrier(core);
	for (int i = 0; i < EMU_COUNTERS; i++)
		core->initial[i] = core->count[i];
}

static inline uint32_t own_word(const struct ecotlb_emu_core *core)
{
	return core->id % ECOTLB_EMU_WORDS;
}

/* ecotlb_emu_expect(), which also knows the page. */
static inline void expect_in(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
			     uint32_t page, uint64_t found, uint64_t written)
{
	oracle_check_value(core, page_in(core, region->space, region->first + page), found,
			   written);
}

/* Adds 1 to the core's word, which must be `*last` still, unless cores share words. */
static inline void count_up(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
			    uint32_t page, uint32_t *last)
{
	uint64_t found = ecotlb_emu_load(core, region, page, own_word(core));

	if (found != *last && ecotlb_emu_cores(core) <= ECOTLB_EMU_WORDS)
		expect_in(core, region, page, found, *last);
	ecotlb_emu_store(core, region, page, own_word(core), ++*last);
}

/* Core 0 maps it, in `*place`, and every core gets it. */
static inline struct ecotlb_emu_region map_for_all(struct ecotlb_emu_core *core,
						   struct ecotlb_emu_region *place, uint32_t pages,
						   unsigned flags)
{
	if (core->id == 0)
		*place = ecotlb_emu_map(core, pages, flags, 0);
	ecotlb_emu_barrier(core);
	return *place;
}

/* Unevenly, or the cores would fall into step. `ns` is under four seconds. */
static inline void compute_about(struct ecotlb_emu_core *core, uint64_t ns)
{
	ecotlb_emu_pause(core, ns / 2 + ecotlb_emu_random(core, (uint32_t)ns));
}

/* Maps one of so many `files` of `pages` each, and reads it. */
static inline struct ecotlb_emu_region read_a_file(struct ecotlb_emu_core *core, uint32_t files,
						   uint32_t pages)
{
	struct ecotlb_emu_region file = ecotlb_emu_map(core, pages, ECOTLB_EMU_FILE,
						       ecotlb_emu_random(core, files) * pages);

	for (uint32_t page = 0; page < file.pages; page++)
		ecotlb_emu_load(core, &file, page, 0);
	return file;
}

/* Every core switches context so many times, and none runs ahead. */
static inline void switch_together(struct ecotlb_emu_core *core, int times)
{
	for (int i = 0; i < times; i++) {
		ecotlb_emu_barrier(core);
		ecotlb_emu_switch(core, 0);
	}
	ecotlb_emu_barrier(core);
}

#endif
