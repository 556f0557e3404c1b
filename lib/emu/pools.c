/* SPDX-License-Identifier: MIT */
/* Free addresses and frames, and the file. A guest's frame always has one of the host's behind it.
 */
#include "emu/pools.h"
#include "emu/core.h"
#include "emu/locks.h"
#include "emu/oracle.h"
#include "emu/vtime.h"

static struct pools *lock_pools(struct ecotlb_emu_core *core)
{
	spin_lock(core, &core->machine->pools.locked);
	return &core->machine->pools;
}

static void await_release(struct ecotlb_emu_core *core, bool first, bool anything_held,
			  const char *what)
{
	if (!anything_held && program_of(core))
		emu_fail(core,
			 "the program has used up the %s: mmap can give it %lu GiB, and it can "
			 "touch %lu GiB",
			 what,
			 (uint64_t)(core->machine->pages - core->machine->spaces->lowest) *
				 core->machine->page_size / GIB,
			 (uint64_t)MAX_FRAMES * core->machine->page_size / GIB);
	if (!anything_held)
		emu_fail(core, "the workload has used up the %s; try fewer cores or pages", what);
	core->count[EMU_MEMORY_WAITS] += first;
	core->awaits_memory = true;
	emu_wait(core, &core->machine->pools);
	core->awaits_memory = false;
}

/* Addresses */

static void mark(uint64_t *bits, uint32_t first, uint32_t pages, bool taken)
{
	for (uint32_t page = first; page < first + pages; page++)
		bits[page / 64] = (bits[page / 64] & ~(1ULL << page % 64)) | (uint64_t)taken
										     << page % 64;
}

/* Returns the end of a free run in [from, to), or 0. */
static uint32_t find_run(const uint64_t *bits, uint32_t from, uint32_t to, uint32_t pages)
{
	for (uint32_t page = from, run = 0; page < to; page++) {
		if (!~bits[page / 64])
			page |= 63;
		run = bits[page / 64] >> page % 64 & 1 ? 0 : run + 1;
		if (run == pages)
			return page + 1;
	}
	return 0;
}

/* Onwards from the last, so that a frame comes back at another address; but soon round again. */
static uint32_t find_addresses(struct emu_machine *machine, uint32_t index, uint32_t pages)
{
	struct space *space = &machine->spaces[index];
	uint64_t *bits =
		machine->pools.addresses + (index * machine->space_pages + space->lowest) / 64;
	uint32_t size = machine->space_pages - space->lowest, end;

	space->search_limit = min_u64(max_u64(space->search_limit, 2 * pages), size);
	while (!(end = find_run(bits, space->cursor, space->search_limit, pages)
			       ?: find_run(bits, 0, space->search_limit, pages)) &&
	       space->search_limit < size)
		space->search_limit = min_u64(2 * space->search_limit, size);
	if (!end)
		return 0;
	mark(bits, end - pages, pages, true);
	space->cursor = end;
	return space->lowest + end;
}

uint32_t pools_take_addresses(struct ecotlb_emu_core *core, uint32_t space, uint32_t pages)
{
	for (bool first = true;; first = false) {
		struct pools *pools = lock_pools(core);
		bool held = pools->held_states;
		uint32_t end = find_addresses(core->machine, space, pages);

		spin_unlock(&pools->locked);
		if (end)
			return end - pages;
		await_release(core, first, held, "addresses");
	}
}

bool pools_claim_addresses(struct ecotlb_emu_core *core, uint32_t page, uint32_t pages, bool wait)
{
	for (bool first = true;; first = false) {
		struct pools *pools = lock_pools(core);
		bool held = pools->held_states,
		     is_free = find_run(pools->addresses, page, page + pages, pages);

		if (is_free)
			mark(pools->addresses, page, pages, true);
		spin_unlock(&pools->locked);
		if (is_free || !wait)
			return is_free;
		await_release(core, first, held, "addresses");
	}
}

void pools_free_addresses(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	struct pools *pools = lock_pools(core);

	mark(pools->addresses, page_in(core, change->space, change->first), change->pages, false);
	spin_unlock(&pools->locked);
}

/* Frames */

static uint32_t pop(struct frame_pool *pool, const uint32_t *next, uint32_t base, uint32_t count)
{
	uint32_t frame = pool->top;

	if (frame)
		pool->top = next[frame];
	else if (pool->used + 1 < count)
		frame = base + ++pool->used;
	return frame;
}

static void push(struct frame_pool *pool, uint32_t *next, uint32_t frame)
{
	next[frame] = pool->top;
	pool->top = frame;
}

/* A node has room for every frame of the guest, and for one more on each core. */
uint32_t pools_take_host_frame(struct ecotlb_emu_core *core, uint32_t node, uint64_t stamp)
{
	uint32_t count = core->machine->frame_count, frame;
	struct pools *pools = lock_pools(core);

	frame = pop(&pools->nodes[node], pools->next_host, node * count, count);
	spin_unlock(&pools->locked);
	oracle_frame_taken(core, frame, stamp);
	return frame;
}

/* Frames that lazy moves hold count as free, so they are wanted before a node takes new ones. */
static bool wants_moved_frames(struct ecotlb_emu_core *core, uint32_t node)
{
	struct pools *pools = lock_pools(core);
	bool wanted = !pools->nodes[node].top && pools->nodes[node].moved;

	spin_unlock(&pools->locked);
	return wanted;
}

uint32_t pools_take_frame(struct ecotlb_emu_core *core, uint32_t node, uint64_t identity)
{
	struct emu_machine *machine = core->machine;

	for (bool first = true;; first = false) {
		struct pools *pools;
		uint32_t frame;
		bool held;

		if (hooks_of(core)->move_lazily && (!first || wants_moved_frames(core, node)))
			hooks_of(core)->flush_moved(core);
		pools = lock_pools(core);
		held = pools->held_states;
		frame = pop(&pools->guest, pools->next_guest, 0,
			    machine->frame_count - machine->config.cores);
		spin_unlock(&pools->locked);
		if (frame) {
			machine->host_table[frame] =
				pools_take_host_frame(core, node, oracle_new_stamp(core, identity));
			pools->resident++;
			return frame;
		}
		await_release(core, first, held, "frames");
	}
}

void pools_free_host_frame(struct ecotlb_emu_core *core, uint32_t frame)
{
	struct pools *pools;

	oracle_frame_freed(core, frame);
	pools = lock_pools(core);
	push(&pools->nodes[node_of_frame(core->machine, frame)], pools->next_host, frame);
	spin_unlock(&pools->locked);
}

void pools_free_frame(struct ecotlb_emu_core *core, uint32_t frame)
{
	struct pools *pools;

	pools_free_host_frame(core, core->machine->host_table[frame]);
	pools = lock_pools(core);
	push(&pools->guest, pools->next_guest, frame);
	pools->resident--;
	spin_unlock(&pools->locked);
}

void pools_update_peak(struct ecotlb_emu_core *core)
{
	struct pools *pools = lock_pools(core);
	uint32_t held = pools->held_pages;

	pools->peak_held_pages = max_u64(pools->peak_held_pages, held);
	spin_unlock(&pools->locked);
}

/*
 * The file. A page is cached only while it is mapped, so that these frames are reused too. Linux
 * does all of this for a real program's files.
 */

uint32_t pools_get_file_frame(struct ecotlb_emu_core *core, uint32_t index)
{
	struct emu_machine *machine = core->machine;
	uint32_t spare = NO_FRAME, frame;

	if (program_of(core))
		return FILE_FRAME;
	for (;; spare = pools_take_frame(core, core->node, FILE_IDENTITY + index)) {
		struct file_page *page = &machine->file[index];
		struct pools *pools = lock_pools(core);

		if (!page->frame && spare) {
			copy_words(machine, guest_frame(machine, spare),
				   machine->disk + (size_t)index * machine->words);
			page->frame = spare;
		}
		frame = page->frame;
		page->users += frame != NO_FRAME;
		spin_unlock(&pools->locked);
		if (frame)
			break;
	}
	if (spare && spare != frame)
		pools_free_frame(core, spare);
	return frame;
}

void pools_put_file_frame(struct ecotlb_emu_core *core, uint32_t index)
{
	struct file_page *page;
	struct pools *pools;
	uint32_t frame;

	if (program_of(core))
		return;
	page = &core->machine->file[index];
	pools = lock_pools(core);
	frame = --page->users ? NO_FRAME : page->frame;
	if (frame) {
		oracle_check_written(core, index);
		page->frame = NO_FRAME;
	}
	spin_unlock(&pools->locked);
	if (frame)
		pools_free_frame(core, frame);
}

/* Under the lock, so that an older copy cannot land after a newer one. */
void pools_write_back(struct ecotlb_emu_core *core, uint32_t index)
{
	struct emu_machine *machine = core->machine;
	struct pools *pools;

	core->count[EMU_WRITTEN_BACK]++;
	if (program_of(core))
		return;
	pools = lock_pools(core);
	copy_words(machine, machine->disk + (size_t)index * machine->words,
		   guest_frame(machine, machine->file[index].frame));
	spin_unlock(&pools->locked);
	charge(core, COST_WRITE, 1);
}
