/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Part of profile.bpf.c: for a recording, charges each page fault to the free or the fork that
 * caused it. Any other fault is a first touch.
 */
#ifndef ECOTLB_BPF_FAULTS_H
#define ECOTLB_BPF_FAULTS_H

#include "samples.h"
#include "steps.h"

static __always_inline bool is_watched(struct task_struct *task)
{
	return armed && in_scope(task) && is_chosen(bpf_get_smp_processor_id());
}

static __always_inline __u32 index_of(struct slot_ref ref)
{
	return ref.index && is_stale(ref.index, ref.generation, generation) ? SLOT_NONE : ref.index;
}

static __always_inline __s64 absent_pages(__u32 index)
{
	struct slot *slot = index ? slot_at(index) : NULL;

	return slot ? slot->absent : 0;
}

/* A free is charged with no more faults than it freed pages, wherever they come back. */
static __always_inline __u32 freer_of_any(__u64 key)
{
	struct space *space = find_space(key, false);
	__u32 index = space ? index_of(space->freer) : SLOT_NONE;

	return absent_pages(index) > 0 ? index : SLOT_NONE;
}

static __always_inline __u32 last_fork(__u64 key)
{
	struct space *space = find_space(key, false);

	return space ? index_of(space->fork) : SLOT_NONE;
}

/* Global, so that it is verified once. Returns the slot, or SLOT_NONE for a first touch. */
__noinline int cause_of_fault(__u64 space, __u32 before, __u32 then, __u64 error)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (error & FAULT_PRESENT) {
		if (!(error & FAULT_WRITE) || before == PAGE_READ)
			return SLOT_NONE;
		if (task->flags & PF_FORKNOEXEC && !last_fork(space))
			space = space_of(task->group_leader->real_parent);
		return last_fork(space);
	}
	if (before >= PAGE_READ)
		return SLOT_NONE;
	if (before != PAGE_UNTOUCHED &&
	    (before == SLOT_OVERFLOW || is_stale(before, then, generation)))
		return SLOT_OVERFLOW;
	if (absent_pages(before) > 0)
		return before;
	/* A read at a new address is nearly always of a file. */
	return error & FAULT_WRITE ? freer_of_any(space) : SLOT_NONE;
}

static __always_inline void charge_faults(__u32 index, __s64 count)
{
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());
	struct slot *slot = index ? slot_at(index) : NULL;

	if (slot) {
		add(slot->refaults, count);
		add(slot->absent, -count);
	} else if (here) {
		add(here->touches, count);
	}
}

/* These calls bring pages in with no fault event. */
static __always_inline bool populates(struct pt_regs *regs)
{
	if (regs->orig_ax == NR_MMAP)
		return regs->r10 & MMAP_ANONYMOUS && regs->dx &&
		       regs->r10 & (MMAP_POPULATE | MMAP_LOCKED);
	return regs->orig_ax == NR_MLOCK ||
	       (regs->orig_ax == NR_MADVISE && (int)regs->dx == MADV_POPULATE_WRITE);
}

static __always_inline void count_populated(struct task_struct *task, __u64 start, __u64 bytes)
{
	__u32 index = freer_of_any(space_of(task));
	__s64 pages = (bytes + PAGE - 1) / PAGE, back = absent_pages(index);

	pages -= mark_pages(space_of(task), start, start + bytes, PAGE_WRITTEN, 0);
	back = back < pages ? back : pages;
	charge_faults(index, back);
	charge_faults(SLOT_NONE, pages - back);
}

static __always_inline void count_fault(__u64 address, __u64 error)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 page = address / PAGE, space, key;
	struct region *region;
	struct thread *thread;
	__u32 before;

	/* Our own reads of user memory are among those that may not fault. */
	if (address >= USER_TOP || task->pagefault_disabled || paused || !is_watched(task))
		return;
	space = space_of(task);
	key = space + page / REGION_PAGES;
	thread = find_thread(task, true);
	region = region_at(key);
	if (!thread || !region)
		return;
	if (region->key != key)
		claim_region(key);
	before = region->pages[page % REGION_PAGES];
	region->pages[page % REGION_PAGES] = error & FAULT_WRITE ? PAGE_WRITTEN : PAGE_READ;
	thread->was_read = before == PAGE_READ;
	thread->address = address;
	thread->charged = cause_of_fault(space, before, region->generation, error);
	charge_faults(thread->charged, 1);
}

static __always_inline int on_fault(__u64 *args)
{
	count_fault(args[0], args[2]);
	if (is_stepping())
		step_fault(args[0]);
	return 0;
}

SEC("tp_btf/page_fault_user")
int on_user_fault(__u64 *args)
{
	return on_fault(args);
}

SEC("tp_btf/page_fault_kernel")
int on_kernel_fault(__u64 *args)
{
	return on_fault(args);
}

#endif
