/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_ORACLE_H
#define ECOTLB_EMU_ORACLE_H

#include "emu/types.h"

#define FILE_IDENTITY (1ULL << 16)
#define IDENTITY_PAGE_BITS 16
#define NO_VIOLATION VIOLATION_KINDS

uint64_t oracle_new_stamp(struct ecotlb_emu_core *core, uint64_t identity);
void oracle_frame_taken(struct ecotlb_emu_core *core, uint32_t frame, uint64_t stamp);
void oracle_frame_freed(struct ecotlb_emu_core *core, uint32_t frame);
void oracle_shot_down(struct ecotlb_emu_core *core, uint32_t page);
/* An access has read `stamp` from its frame. `entry` is the TLB's for that page now, or NULL. */
void oracle_check_access(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
			 uint32_t index, uint64_t stamp, const struct tlb_entry *entry);
void oracle_check_value(struct ecotlb_emu_core *core, uint32_t page, uint64_t found,
			uint64_t written);
/* An entry is about to go; or all are, out of the program's reach. */
void oracle_check_entry(struct ecotlb_emu_core *core, const struct tlb_entry *entry);
void oracle_suspend(struct ecotlb_emu_core *core);
/* What would be wrong with using the entry now, or NO_VIOLATION. It counts nothing. */
enum emu_violation_kind oracle_judge_entry(const struct ecotlb_emu_core *core,
					   const struct tlb_entry *entry);
/* Each word of a cached page of the file must be on the disk. */
void oracle_check_written(struct ecotlb_emu_core *core, uint32_t index);
/* At the end: each write to the file must have reached the disk, or be behind a dirty entry. */
void oracle_audit(struct ecotlb_emu_core *core);

#endif
