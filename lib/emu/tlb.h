/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_TLB_H
#define ECOTLB_EMU_TLB_H

#include "emu/types.h"

#include <sys/mman.h>

struct tlb_entry *tlb_find(const struct ecotlb_emu_core *core, uint32_t page);
void tlb_drop(struct ecotlb_emu_core *core, struct tlb_entry *entry);
/* Walks the page table. Returns false if the access needs a page fault first. */
bool tlb_fill(struct ecotlb_emu_core *core, uint32_t page, bool store, bool after_fault);
/* Of a page that is present and locked. It sets no bit in the entry. */
void tlb_insert(struct ecotlb_emu_core *core, uint32_t page);

static inline int tlb_protection(const struct tlb_entry *entry)
{
	return PROT_READ | (entry->writable ? PROT_WRITE : 0) | (entry->executable ? PROT_EXEC : 0);
}

#endif
