/* SPDX-License-Identifier: MIT */
/*
 * A core's real page table. A page is open in it only if the core's TLB has the entry. It may be
 * closed although the TLB has one, and is then opened again with no miss counted.
 */
#ifndef ECOTLB_CORES_VIEW_H
#define ECOTLB_CORES_VIEW_H

#include "cores/run.h"
#include "util/range.h"

/* `engine` makes the entries of anonymous pages. */
void view_init(const struct emu_engine *engine);
/* In a new core's process, and before that process ends. */
void view_attach(void);
void view_detach(void);

void view_open(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, int prot);
void view_close(uint32_t first, uint32_t pages);
/* For a core that is in a call to Linux. Its next view_catch_up() closes them. */
void view_close_later(const struct ecotlb_emu_core *core, uint32_t first, uint32_t pages);
void view_catch_up(void);
bool view_has_file_page(uint32_t page);

/* The addresses that the TLBs cover. */
static inline struct range view_range(void)
{
	uintptr_t start = (uintptr_t)self->machine->window;

	return (struct range){ start, start + self->machine->pages * PAGE };
}

static inline bool view_covers(uintptr_t address)
{
	return address - view_range().start < range_length(view_range());
}

static inline uint32_t view_page(uintptr_t address)
{
	return (uint32_t)((address - view_range().start) / PAGE);
}

static inline uintptr_t view_address(uint32_t page)
{
	return view_range().start + page * PAGE;
}

#endif
