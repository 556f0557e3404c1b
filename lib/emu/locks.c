/* SPDX-License-Identifier: MIT */
/* The emulated kernel's locks, which wait through the engine. */
#include "emu/locks.h"
#include "emu/core.h"
#include "emu/vtime.h"

#define WRITER 0x80000000U

void spin_lock(struct ecotlb_emu_core *core, _Atomic bool *lock)
{
	while (atomic_exchange_explicit(lock, true, memory_order_acquire))
		engine_of(core)->relax(core);
}

void spin_unlock(_Atomic bool *lock)
{
	atomic_store_explicit(lock, false, memory_order_release); /* pairs with spin_lock() */
}

/* A writer keeps new readers out while the old ones finish. Each update pairs with rw_unlock(). */
void rw_lock(struct ecotlb_emu_core *core, _Atomic uint32_t *lock, bool write)
{
	for (uint32_t seen = *lock;
	     seen & WRITER ||
	     !atomic_compare_exchange_strong(lock, &seen, write ? seen | WRITER : seen + 1);
	     seen = *lock) {
		if (seen & WRITER)
			emu_wait(core, lock);
	}
	if (!write)
		emu_wake(core, lock, false);
	while (write && *lock != WRITER)
		emu_wait(core, (char *)lock + 1);
}

void rw_unlock(struct ecotlb_emu_core *core, _Atomic uint32_t *lock, bool write)
{
	uint32_t mine = write ? WRITER : 1, left = atomic_fetch_sub(lock, mine) - mine;

	if (write || left == WRITER)
		emu_wake(core, (char *)lock + !write, false);
}

void page_lock(struct ecotlb_emu_core *core, uint32_t page)
{
	while (atomic_exchange(&page_at(core, page)->locked, true)) /* pairs with page_unlock() */
		emu_wait(core, page_at(core, page));
}

bool page_try_lock(struct ecotlb_emu_core *core, uint32_t page)
{
	return !atomic_exchange(&page_at(core, page)->locked, true); /* pairs with page_unlock() */
}

void page_unlock(struct ecotlb_emu_core *core, uint32_t page)
{
	atomic_store_explicit(&page_at(core, page)->locked, false, memory_order_release);
	emu_wake(core, page_at(core, page), true);
}
