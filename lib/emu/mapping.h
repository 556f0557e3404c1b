/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_MAPPING_H
#define ECOTLB_EMU_MAPPING_H

#include "emu/types.h"

/* The bits of an entry that come from its mapping. */
#define UNMAP_BATCH 256

/* The kernel's part of ecotlb_emu_map() and ecotlb_emu_unmap(), which no scheme can spare. */
struct ecotlb_emu_region mapping_map(struct ecotlb_emu_core *core, uint32_t pages, unsigned flags,
				     uint32_t offset);
void mapping_unmap(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);
/* Unmaps up to UNMAP_BATCH regions of the core's space, with one flush for all. */
void mapping_unmap_batch(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *regions,
			 uint32_t count);

/* Pages of the core's space. */
struct ecotlb_emu_region mapping_region(struct ecotlb_emu_core *core, uint32_t first,
					uint32_t pages, uint64_t identity);
/* In the kernel: maps addresses that the caller has taken, with those PTE_MAPPING bits. */
void mapping_install(struct ecotlb_emu_core *core, struct ecotlb_emu_region region, uint64_t bits);
/*
 * For a real program: maps over what is there, which cannot be lazy. The caller has taken the
 * addresses that were not mapped. With no bits, it unmaps the region and frees its addresses.
 */
void mapping_replace(struct ecotlb_emu_core *core, struct ecotlb_emu_region region, uint64_t bits);
void mapping_protect(struct ecotlb_emu_core *core, struct ecotlb_emu_region region,
		     uint64_t rights);
/* Moves the pages to addresses that the caller has taken, or with NO_PAGE to any. */
struct ecotlb_emu_region mapping_move(struct ecotlb_emu_core *core, struct ecotlb_emu_region region,
				      uint32_t first);

#endif
