/* SPDX-License-Identifier: MIT */
/*
 * One lock covers each whole call, since the program's ranges need not be those of one mapping.
 * Only munmap and madvise can be lazy: after the others, the addresses are in use at once.
 */
#include "cores/memory.h"
#include "cores/files.h"
#include "cores/snapshot.h"
#include "cores/startup.h"
#include "cores/thread.h"
#include "cores/user.h"
#include "cores/view.h"
#include "emu/core.h"
#include "emu/locks.h"
#include "emu/mapping.h"
#include "emu/pages.h"
#include "emu/pools.h"
#include "sys/clock.h"

#include <sys/sysmacros.h>

#define MAP_DROPPED_ON_FORK 0x08 /* MAP_DROPPABLE, of Linux 6.11 */

/* Pages of the window, with `end` exclusive. */
struct span {
	uint32_t first, end;
};

static struct {
	_Atomic uint32_t lock;
	uintptr_t lowest_break, current_break;
	uint32_t highest; /* no page from here on was ever mapped */
} * shared;

#define each_run(run, span, mapped) \
	for (struct span run = next_run((span).first, (span).end, mapped); \
	     (run).first < (run).end; (run) = next_run((run).end, (span).end, mapped))

void memory_init(uintptr_t initial_break)
{
	shared = run_map_shared(sizeof(*shared));
	shared->lowest_break = shared->current_break = initial_break;
	self->machine->spaces->lowest = HEAP_SIZE / PAGE;
}

static uint64_t pte_of(uint32_t page)
{
	return page < shared->highest ? page_at(self, page)->pte : 0;
}

static struct span next_run(uint32_t page, uint32_t end, bool mapped)
{
	struct span run;

	while (page < end && !(pte_of(page) & PTE_MAPPED) == mapped)
		page++;
	for (run.first = page; page < end && !(pte_of(page) & PTE_MAPPED) != mapped;)
		page++;
	run.end = page;
	return run;
}

static bool is_mapped(struct span span)
{
	return next_run(span.first, span.end, false).first == span.end;
}

static struct ecotlb_emu_region region_of(struct span span, uint64_t identity)
{
	return mapping_region(self, span.first, span.end - span.first, identity);
}

/* The part of a range that the TLBs cover. No page of it is one that the scheme has kept. */
static struct span span_of(struct range range)
{
	struct range part = range_overlap(range, view_range());
	struct span span = { 0 };

	if (range_length(part))
		span = (struct span){ view_page(part.start), view_page(part.end) };
	for (uint32_t page = span.first; policy_of(self)->unmap_kept && page < span.end; page++) {
		if (pte_of(page) & PTE_KEPT)
			policy_of(self)->unmap_kept(self);
	}
	return span;
}

static uint64_t rights_of(uint64_t prot)
{
	return (prot & PROT_WRITE ? PTE_MAY_WRITE : 0) | (prot & PROT_EXEC ? PTE_EXECUTABLE : 0) |
	       (prot & (PROT_READ | PROT_WRITE | PROT_EXEC) ? 0 : PTE_NO_ACCESS);
}

/* A call that frees or protects pages, while it is timed. */
struct timing {
	struct span span;
	uint64_t resident, shots, began;
};

static struct timing begin_call(struct span span)
{
	uint64_t resident = 0;

	for (uint32_t page = span.first; page < span.end; page++)
		resident += pte_of(page) & PTE_PRESENT;
	return (struct timing){ span, resident, self->shots, os_now_ns() };
}

/* It counts the calls that `ecotlb record` does. What follows the timing is the emulator's work. */
static void end_call(enum freeing_call call, const struct timing *timing)
{
	uint32_t pages = timing->span.end - timing->span.first;

	if (call == BY_MUNMAP || call == BY_MADVISE || call == BY_BRK ||
	    self->shots != timing->shots) {
		report->calls[call].ns += os_now_ns() - timing->began;
		ecotlb_emu_done(self, timing->began);
		report->calls[call].count++;
		report->calls[call].pages += timing->resident;
		report->calls[call].range_pages +=
			timing->resident && pages <= ECOTLB_EMU_RANGE_LIMIT ? pages : 0;
	}
	thread_mark_stale(timing->span.first, pages, call);
}

/* Mapping and unmapping */

static bool claim(struct span span, bool wait)
{
	bool claimed;

	emu_enter_kernel(self);
	claimed = pools_claim_addresses(self, span.first, span.end - span.first, wait);
	emu_leave_kernel(self);
	return claimed;
}

static struct span take_addresses(uint64_t pages)
{
	uint32_t first;

	emu_enter_kernel(self);
	first = pools_take_addresses(self, 0, min_u64(pages, self->machine->pages));
	emu_leave_kernel(self);
	return (struct span){ first, first + (uint32_t)pages };
}

static void install(struct span span, uint64_t bits, uint64_t identity)
{
	files_add_pages(identity, span.end - span.first);
	shared->highest = max_u64(shared->highest, span.end);
	emu_enter_kernel(self);
	mapping_install(self, region_of(span, identity), bits);
	emu_leave_kernel(self);
}

static void unmap_now(struct span span)
{
	each_run(run, span, true)
		mapping_replace(self, region_of(run, 0), 0);
}

/* An address that a lazy free still holds cannot be given out, so this waits for the sweeps. */
static void map_fixed(struct span span, uint64_t bits, uint64_t identity)
{
	struct timing timing = begin_call(span);

	each_run(hole, span, false)
		claim(hole, true);
	if (next_run(span.first, span.end, true).first == span.end) {
		install(span, bits, identity);
		return;
	}
	files_add_pages(identity, span.end - span.first);
	shared->highest = max_u64(shared->highest, span.end);
	mapping_replace(self, region_of(span, identity), bits);
	end_call(BY_MMAP, &timing);
}

/* Adds what a mapping's file decides to `bits`, and returns the identity of its first page. */
static uint64_t find_backing(const struct call *call, uint64_t *bits)
{
	int flags = (int)call->arg[3], type = flags & MAP_TYPE, fd = (int)call->arg[4];
	bool is_shared = type == MAP_SHARED || type == MAP_SHARED_VALIDATE;
	struct stat file = { .st_mode = 0 };
	uint64_t identity;

	if (!(flags & MAP_ANONYMOUS))
		os_syscall(SYS_fstat, fd, &file);
	if (S_ISREG(file.st_mode)) {
		*bits |= PTE_FILE | (is_shared ? 0 : PTE_PRIVATE);
		return files_find(call, fd, &file, is_shared) + call->arg[5] / PAGE;
	}
	if (!(flags & MAP_ANONYMOUS) && !(S_ISCHR(file.st_mode) && file.st_rdev == makedev(1, 5)))
		run_refuse(call, "of anything but a regular file or /dev/zero");
	if (!is_shared)
		return type == MAP_DROPPED_ON_FORK ? WIPE_ON_FORK : 0;
	fd = (int)os_syscall(SYS_memfd_create, "ecotlb-shared", MFD_CLOEXEC);
	if (fd < 0 || os_syscall(SYS_ftruncate, fd, round_up(call->arg[1], PAGE)) ||
	    os_syscall(SYS_fstat, fd, &file))
		run_refuse(call, "of shared memory, since no file can be made for it");
	*bits |= PTE_FILE;
	identity = files_find(call, fd, &file, true);
	os_syscall(SYS_close, fd);
	return identity;
}

static long do_mmap(const struct call *call, struct range range)
{
	const int placing = MAP_FIXED | MAP_FIXED_NOREPLACE;
	uint64_t pages = round_up(call->arg[1], PAGE) / PAGE,
		 bits = PTE_MAPPED | rights_of(call->arg[2]), identity;
	int flags = (int)call->arg[3];
	struct span span = call->arg[0] ? span_of(range) : (struct span){ 0 };
	struct ecotlb_emu_region reused;
	/* Linux judges the arguments. */
	long trial = os_syscall(SYS_mmap, 0, call->arg[1], call->arg[2],
				flags & ~(placing | MAP_POPULATE | MAP_LOCKED), call->arg[4],
				call->arg[5]);

	if (os_failed(trial))
		return trial;
	os_syscall(SYS_munmap, trial, call->arg[1]);
	if (flags & placing && call->arg[0] % PAGE)
		return -EINVAL;
	if (flags & (MAP_32BIT | MAP_GROWSDOWN | MAP_HUGETLB))
		run_refuse(call, "with MAP_32BIT, MAP_GROWSDOWN or MAP_HUGETLB");
	if (flags & placing && !range_contains(view_range(), range))
		run_refuse(call, "at a fixed address that no earlier mmap gave out");
	if (flags & MAP_FIXED_NOREPLACE && next_run(span.first, span.end, true).first < span.end)
		return -EEXIST;
	identity = find_backing(call, &bits);
	if (flags & placing) {
		map_fixed(span, bits, identity);
		return (long)range.start;
	}
	if (span.end - span.first != pages || !claim(span, false)) {
		if (policy_of(self)->reuse_mapping && pages < self->machine->pages &&
		    !(identity & FORK_ADVICE) &&
		    policy_of(self)->reuse_mapping(self, pages, bits, identity, &reused))
			return (long)view_address(reused.first);
		span = take_addresses(pages);
	}
	install(span, bits, identity);
	return (long)view_address(span.first);
}

static long do_munmap(struct span span)
{
	struct timing timing = begin_call(span);

	each_run(run, span, true) {
		uint64_t identity = page_at(self, run.first)->identity;

		(identity & FORK_ADVICE ? mapping_unmap
					: ecotlb_emu_unmap)(self, region_of(run, identity));
	}
	end_call(BY_MUNMAP, &timing);
	return 0;
}

static long do_brk(uintptr_t wanted)
{
	uint32_t end = view_page(round_up(shared->current_break, PAGE)),
		 new_end = view_page(round_up(wanted, PAGE));

	if (wanted < shared->lowest_break || wanted > view_range().start + HEAP_SIZE ||
	    (new_end > end && !claim((struct span){ end, new_end }, false)))
		return (long)shared->current_break;
	if (new_end > end)
		install((struct span){ end, new_end }, PTE_MAPPED | PTE_MAY_WRITE, 0);
	if (new_end < end) {
		struct timing timing = begin_call((struct span){ new_end, end });

		unmap_now(timing.span);
		end_call(BY_BRK, &timing);
	}
	return (long)(shared->current_break = wanted);
}

static long do_mremap(const struct call *call, struct span old)
{
	uint64_t pages = round_up(call->arg[2], PAGE) / PAGE, flags = call->arg[3];
	struct timing timing;
	struct span kept = { old.first, min_u64(old.end, old.first + pages) };
	struct span to = { old.first, min_u64(old.first + pages, UINT32_MAX) };
	uint64_t bits, identity;

	if (!pages || flags & ~(uint64_t)(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP) ||
	    flags == MREMAP_FIXED)
		return -EINVAL;
	if (flags & MREMAP_DONTUNMAP || !call->arg[1])
		run_refuse(call, "that leaves the old mapping in place");
	if (!is_mapped(old) || pages > self->machine->pages)
		return is_mapped(old) ? -ENOMEM : -EFAULT;
	bits = pte_of(old.end - 1) & PTE_MAPPING;
	identity = page_at(self, old.end - 1)->identity + 1;
	if (flags & MREMAP_FIXED) {
		to = span_of(range_of_pages(call->arg[4], call->arg[2], PAGE));
		if (call->arg[4] % PAGE || (to.first < old.end && old.first < to.end))
			return -EINVAL;
		if (to.end - to.first != pages)
			run_refuse(call, "to a fixed address that no earlier mmap gave out");
		unmap_now(to);
		thread_mark_stale(to.first, pages, BY_MREMAP);
		claim(to, true);
	} else if (to.end > old.end && (to.end > self->machine->pages ||
					!claim((struct span){ old.end, to.end }, false))) {
		if (!(flags & MREMAP_MAYMOVE))
			return -ENOMEM;
		to = take_addresses(pages);
	}
	timing = begin_call((struct span){ to.first == old.first ? kept.end : old.first, old.end });
	unmap_now((struct span){ kept.end, old.end });
	shared->highest = max_u64(shared->highest, to.end);
	if (to.first != old.first)
		mapping_move(self, region_of(kept, 0), to.first);
	install((struct span){ to.first + (kept.end - kept.first), to.end }, bits, identity);
	end_call(BY_MREMAP, &timing);
	return (long)view_address(to.first);
}

/* Changing what is mapped */

static long do_mprotect(struct span span, uint64_t prot)
{
	uint64_t rights = rights_of(prot);
	struct timing timing;
	bool changes = false;

	if (prot & ~(uint64_t)(PROT_READ | PROT_WRITE | PROT_EXEC) || !is_mapped(span))
		return is_mapped(span) ? -EINVAL : -ENOMEM;
	for (uint32_t page = span.first; page < span.end; page++) {
		if (prot & PROT_WRITE && is_shared_file(pte_of(page)) &&
		    !files_is_writable(page_at(self, page)->identity))
			return -EACCES;
		changes |= (pte_of(page) & PTE_RIGHTS) != rights;
	}
	timing = begin_call(span);
	if (changes)
		mapping_protect(self, region_of(span, 0), rights);
	end_call(BY_MPROTECT, &timing);
	return 0;
}

static bool discards(uint64_t advice)
{
	return advice == MADV_DONTNEED || advice == MADV_FREE || advice == ADVICE_DONTNEED_LOCKED;
}

static long do_madvise(const struct call *call, struct span span)
{
	uint64_t advice = (int)call->arg[2];
	uint64_t flag = advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK ? WIPE_ON_FORK
			: advice == MADV_DONTFORK || advice == MADV_DOFORK     ? OMIT_ON_FORK
									       : 0;

	if (advice == MADV_REMOVE)
		run_refuse(call, "with MADV_REMOVE");
	/* As the kernels that lack the later advice, such as guard pages, say. */
	if (advice > ADVICE_COLLAPSE || os_syscall(SYS_madvise, 0, 0, advice))
		return -EINVAL;
	for (uint32_t page = span.first; flag && page < span.end; page++) {
		uint64_t *identity = &page_at(self, page)->identity;

		*identity = advice == MADV_WIPEONFORK || advice == MADV_DONTFORK
				    ? *identity | flag
				    : *identity & ~flag;
	}
	if (discards(advice)) {
		struct timing timing = begin_call(span);

		each_run(run, span, true)
			ecotlb_emu_discard(self, region_of(run, 0));
		end_call(BY_MADVISE, &timing);
	}
	return is_mapped(span) ? 0 : -ENOMEM;
}

static long do_msync(struct span span, uint64_t flags)
{
	long error = os_syscall(SYS_msync, 0, 0, flags) ?: is_mapped(span) ? 0 : -ENOMEM;

	if (error || !(flags & MS_SYNC))
		return error;
	ecotlb_emu_sync(self, region_of(span, 0));
	for (uint32_t page = span.first, synced = 0; !error && page < span.end; page++) {
		uint64_t identity = page_at(self, page)->identity;

		if (is_shared_file(pte_of(page)) && synced != files_number(identity)) {
			synced = files_number(identity);
			error = os_syscall(SYS_fdatasync, files_descriptor(identity));
		}
	}
	return error;
}

static long call_locked(const struct call *call, struct range range)
{
	switch (call->number) {
	case SYS_mmap:
		return do_mmap(call, range);
	case SYS_brk:
		return do_brk(call->arg[0]);
	case SYS_munmap:
		return do_munmap(span_of(range));
	case SYS_mremap:
		return do_mremap(call, span_of(range));
	case SYS_madvise:
		return do_madvise(call, span_of(range));
	case SYS_msync:
		return do_msync(span_of(range), call->arg[2]);
	default:
		return do_mprotect(span_of(range), call->arg[2]);
	}
}

static void lock(void)
{
	emu_enter_kernel(self);
	rw_lock(self, &shared->lock, true);
	emu_leave_kernel(self);
}

/* No TLB has the startup memory, but Linux would interrupt the others, so the scheme is asked to.
 */
static long call_outside(const struct call *call, struct range range)
{
	enum freeing_call kind = call->number == SYS_munmap    ? BY_MUNMAP
				 : call->number == SYS_madvise ? BY_MADVISE
							       : BY_MPROTECT;
	struct timing timing;
	long error;

	if (call->number == SYS_mremap)
		return -ENOMEM; /* so that realloc() copies */
	if (call->number == SYS_msync)
		return thread_call(call->number, call->arg);
	if (kind == BY_MADVISE && !discards(call->arg[2]))
		return 0;
	error = startup_change(call, range);
	if (error || range_length(range_overlap(range, view_range())))
		return error;
	lock();
	thread_visit_others();
	timing = begin_call((struct span){ 0 });
	emu_enter_kernel(self);
	pages_shoot(self, &(struct ecotlb_emu_change){ .kind = CHANGE_PROTECT });
	emu_leave_kernel(self);
	end_call(kind, &timing);
	rw_unlock(self, &shared->lock, true);
	return 0;
}

long memory_call(const struct call *call)
{
	struct range range = range_of_pages(call->arg[0], call->arg[1], PAGE);
	long result;

	if (call->number != SYS_mmap && call->number != SYS_brk) {
		if (call->arg[0] % PAGE || (!call->arg[1] && call->number != SYS_mremap))
			return call->arg[0] % PAGE || call->number == SYS_munmap ? -EINVAL : 0;
		if (!range_contains(view_range(), range)) {
			result = range.end > 1ULL << 47 ? -EINVAL : call_outside(call, range);
			if (result || !range_length(range_overlap(range, view_range())))
				return result;
		}
	}
	lock();
	/* Which cores are idle decides whom a change reaches. */
	if (call->number != SYS_mmap)
		thread_visit_others();
	result = call_locked(call, range);
	files_close_unused();
	rw_unlock(self, &shared->lock, true);
	return result;
}

long memory_mincore(const struct call *call)
{
	struct range range = range_of_pages(call->arg[0], call->arg[1], PAGE);

	for (uintptr_t at = range.start; at < range.end; at += PAGE) {
		uint64_t pte = view_covers(at) ? pte_of(view_page(at)) : 0;
		uint8_t resident = !!(pte & (PTE_PRESENT | PTE_FILE));
		long error = !view_covers(at)	? os_syscall(SYS_mincore, at, PAGE, &resident)
			     : pte & PTE_MAPPED ? 0
						: -ENOMEM;

		if (error || call->arg[0] % PAGE)
			return error ?: -EINVAL;
		if (!user_write(call->arg[2] + (at - range.start) / PAGE, &resident, 1))
			return -EFAULT;
	}
	return 0;
}

void memory_note_locking(int fd)
{
	lock();
	files_note_locking(fd);
	rw_unlock(self, &shared->lock, true);
}

void memory_close_written_files(void)
{
	lock();
	emu_enter_kernel(self);
	self->awaits_memory = true;
	while (self->machine->pools.held_states && files_any_written())
		emu_wait(self, NULL);
	self->awaits_memory = false;
	emu_leave_kernel(self);
	files_close_unused();
	rw_unlock(self, &shared->lock, true);
}

void memory_to_linux(void)
{
	snapshot_take(shared->highest, shared->current_break);
}
