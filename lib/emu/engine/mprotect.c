/* SPDX-License-Identifier: MIT */
/*
 * A TLB made of page protections. An entry is an open page of the core's window, a miss is a
 * SIGSEGV, and an invalidation closes pages with mprotect(). A hit is a plain access.
 */
#include "emu/engine/process.h"
#include "emu/engine/window.h"

#include <sys/mman.h>

static void open_page(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, int prot)
{
	if (window_page_at(page)->frame == frame)
		window_protect(core, page, 1, prot);
	else
		window_map(core, page, frame, prot, MAP_POPULATE);
}

static void close_pages(struct ecotlb_emu_core *core, uint32_t first, uint32_t pages)
{
	window_protect(core, first, pages, PROT_NONE);
}

static void clear(struct ecotlb_emu_core *core)
{
	window_clear(core, PROT_NONE);
}

const struct emu_engine emu_engine_mprotect = {
	.label = { "mprotect", "a process per core; a miss is a real protection fault" },
	PROCESS_ENGINE,
	.run = window_run,
	.open = open_page,
	.close = close_pages,
	.clear = clear,
};
