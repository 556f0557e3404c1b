/* SPDX-License-Identifier: MIT */
#include "cores/snapshot.h"
#include "cores/files.h"
#include "cores/view.h"
#include "emu/mapping.h"

static uint64_t pte_of(uint32_t page)
{
	return page_at(self, page)->pte;
}

static bool continues(uint32_t page)
{
	uint64_t before = page_at(self, page - 1)->identity,
		 identity = page_at(self, page)->identity;

	return !((pte_of(page) ^ pte_of(page - 1)) & (PTE_MAPPING | PTE_KEPT)) &&
	       (pte_of(page) & PTE_FILE ? identity == before + 1
					: !((identity ^ before) & FORK_ADVICE));
}

static void copy_mapping(uint32_t first, uint32_t end)
{
	uint64_t pte = pte_of(first), identity = page_at(self, first)->identity;
	size_t length = (end - first) * PAGE;
	int prot = pte & PTE_NO_ACCESS ? PROT_NONE
				       : PROT_READ | (pte & PTE_MAY_WRITE ? PROT_WRITE : 0) |
						 (pte & PTE_EXECUTABLE ? PROT_EXEC : 0);

	if (pte & PTE_KEPT || identity & OMIT_ON_FORK)
		return;
	if (os_failed(os_syscall(SYS_mmap, view_address(first), length,
				 is_shared_file(pte) ? prot : PROT_READ | PROT_WRITE,
				 MAP_FIXED | MAP_NORESERVE |
					 (is_shared_file(pte) ? MAP_SHARED : MAP_PRIVATE) |
					 (pte & PTE_FILE ? 0 : MAP_ANONYMOUS),
				 files_descriptor(identity), files_offset(identity))))
		run_fail("cannot emulate fork, for want of memory");
	for (uint32_t page = first; page < end && !(identity & WIPE_ON_FORK); page++) {
		if (pte_of(page) & PTE_OWN)
			memcpy((void *)view_address(page),
			       (void *)guest_frame(self->machine, pte_frame(pte_of(page))), PAGE);
	}
	os_syscall(SYS_mprotect, view_address(first), length, prot);
	if (identity & WIPE_ON_FORK)
		os_syscall(SYS_madvise, view_address(first), length, MADV_WIPEONFORK);
}

void snapshot_take(uint32_t highest, uintptr_t heap_end)
{
	const uint64_t *taken = self->machine->pools.addresses;

	os_syscall(SYS_munmap, view_range().start, range_length(view_range()));
	os_syscall(SYS_brk, heap_end);
	for (uint32_t page = 0, end; page < highest; page = end) {
		end = taken[page / 64] ? page + 1 : (page | 63) + 1;
		if (!taken[page / 64] || !(pte_of(page) & PTE_MAPPED))
			continue;
		while (end < highest && continues(end))
			end++;
		copy_mapping(page, end);
	}
}
