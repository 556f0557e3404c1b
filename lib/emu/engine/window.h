/* SPDX-License-Identifier: MIT */
/* What the real engines share: frames in one file, and each core's window onto them. */
#ifndef ECOTLB_EMU_ENGINE_WINDOW_H
#define ECOTLB_EMU_ENGINE_WINDOW_H

#include "emu/types.h"

/* Maps the frames and the window, and runs the cores. */
int window_run(struct emu_machine *machine);
/* Only the first of those. Returns false with errno. */
bool window_map_frames(struct emu_machine *machine);

/* The rest is for a core's process. */

extern int window_descriptor; /* if the engine has one */

/* What is behind a page, open or closed. */
struct window_page {
	uint32_t frame;
	int prot;
};

struct window_page *window_page_at(uint32_t page);
void window_map(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, int prot, int flags);
void window_protect(struct ecotlb_emu_core *core, uint32_t first, uint32_t pages, int prot);
/* Leaves nothing behind any page. It comes before the other calls. */
void window_clear(struct ecotlb_emu_core *core, int prot);

static inline char *window_address(const struct ecotlb_emu_core *core, uint32_t page)
{
	return core->machine->window + (size_t)page * core->machine->page_size;
}

#endif
