/* SPDX-License-Identifier: MIT */
/* Takes pages from a program, for migration and for reclaim. */
#include "emu/batch.h"
#include "emu/oracle.h"
#include "emu/pages.h"
#include "emu/pools.h"

bool may_move_lazily(const struct ecotlb_emu_core *core, uint32_t page)
{
	return hooks_of(core)->move_lazily && !(page_at(core, page)->pte & PTE_MAY_WRITE);
}

static bool is_batched(const struct ecotlb_emu_core *core, const struct batch *batch)
{
	return hooks_of(core)->flags &
	       (ECOTLB_EMU_BATCHED | (batch->kind == CHANGE_SWAP ? ECOTLB_EMU_BATCHED_RECLAIM : 0));
}

void batch_add(struct ecotlb_emu_core *core, struct batch *batch, uint32_t page)
{
	pte_change(core, page, PTE_PRESENT | PTE_TO_HINT, 0);
	batch->pages[batch->count++] = page;
	if (!is_batched(core, batch) || batch->count == BATCH_PAGES)
		batch_finish(core, batch);
}

/* Nobody can write to these pages, so they can be copied before the flush. */
static void move_lazily(struct ecotlb_emu_core *core, const struct batch *batch, uint32_t space)
{
	struct ecotlb_emu_change change = change_of_space(core, space, CHANGE_MOVED);

	for (const uint32_t *page = batch->pages; page < batch->pages + batch->count; page++) {
		struct page *it = page_at(core, *page);

		it->moved = pte_serial(it->pte);
		pages_hold_frame(core, &change, batch->copy_out(core, *page, batch->node));
	}
	core->machine->pools.held_states++;
	if (hooks_of(core)->move_lazily(core, &change)) {
		pools_update_peak(core);
		return;
	}
	core->count[EMU_FALLBACKS]++;
	pages_shoot(core, &change);
	ecotlb_emu_release(core, &change);
}

/* Linux's batch remembers its CPUs and no addresses, so it flushes everything. */
static void move_now(struct ecotlb_emu_core *core, const struct batch *batch, uint32_t space)
{
	struct ecotlb_emu_change change =
		is_batched(core, batch) ? change_of_space(core, space, batch->kind)
					: change_of_page(core, *batch->pages, batch->kind);

	if (is_batched(core, batch))
		core->machine->spaces[space].batched = true;
	pages_shoot(core, &change);
	for (const uint32_t *page = batch->pages; page < batch->pages + batch->count; page++) {
		oracle_shot_down(core, *page);
		pools_free_frame(core, batch->copy_out(core, *page, batch->node));
	}
}

void batch_finish(struct ecotlb_emu_core *core, struct batch *batch)
{
	bool lazily = true;

	if (!batch->count)
		return;
	for (uint32_t i = 0; i < batch->count; i++)
		lazily &= may_move_lazily(core, batch->pages[i]);
	(lazily ? move_lazily : move_now)(core, batch, *batch->pages / core->machine->space_pages);
	batch->count = 0;
}
