/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Part of profile.bpf.c: for a recording, times the calls that free or protect memory, and forks.
 */
#ifndef ECOTLB_BPF_FREES_H
#define ECOTLB_BPF_FREES_H

#include "faults.h"

/* Every process that starts protects a few ranges, in less time than this. */
#define STARTUP_CHANGES 64
#define STARTUP_CHANGE_NS 200000

static __always_inline bool may_free(__u64 number)
{
	return (number >= NR_MMAP && number <= NR_BRK) || number == NR_MREMAP ||
	       number == NR_MADVISE || number == NR_PKEY_MPROTECT || number == NR_PROCESS_MADVISE;
}

static __always_inline bool is_probed(__u64 number)
{
	return may_free(number) || number == NR_CLONE || number == NR_FORK || number == NR_MLOCK;
}

SEC("tp_btf/sys_enter")
int on_call(__u64 *args)
{
	struct pt_regs *regs = (void *)args[0];
	struct task_struct *task;
	struct thread *thread;
	__u64 number = args[1];
	enum direct_call call;

	if (!is_probed(number))
		return 0;
	if (is_stepping() && may_free(number))
		step_call(regs, number);
	call = direct_call_of(regs);
	if (call == CALL_INDIRECT && !populates(regs))
		return 0;
	task = bpf_get_current_task_btf();
	if (!is_watched(task) || task->thread_info.status & TS_COMPAT ||
	    !(thread = find_thread(task, true)))
		return 0;
	if (call == CALL_INDIRECT) {
		thread->charged = freer_of_any(space_of(task));
		thread->address = 0;
		return 0;
	}
	thread->start = regs->di;
	thread->end = number == NR_BRK ? task->mm->brk : thread->start + regs->si;
	if (call == CALL_VECTOR || call == CALL_FORK)
		thread->start = thread->end = 0;
	else if (!thread->start || thread->end <= thread->start)
		return 0;
	if (call == CALL_MMAP)
		thread->args = (struct mapping_args){ .flags = regs->r10, .prot = regs->dx };
	else
		thread->args = mapping_args_at(task, thread->start);
	thread->slot = SLOT_NONE;
	thread->sleeps = task->nvcsw;
	thread->preemptions = task->nivcsw;
	thread->sampled_ns = 0;
	thread->entered = bpf_ktime_get_ns();
	return 0;
}

/* Whether a call that asked nothing of another CPU is worth a slot. */
static __always_inline bool is_worth_slot(struct task_struct *task, struct thread *thread,
					  enum direct_call call, __u64 elapsed)
{
	bool is_file = thread->args.flags && !(thread->args.flags & MMAP_ANONYMOUS);

	if (call == CALL_DONTNEED || call == CALL_BRK || call == CALL_FORK ||
	    (call == CALL_MUNMAP && (!is_file || is_threaded(task))))
		return true;
	return elapsed > STARTUP_CHANGE_NS ||
	       (!(call == CALL_MMAP && is_file) && ++thread->silent_changes > STARTUP_CHANGES);
}

/* Global, so that it is verified once and not for each call. It needs no kernel stack. */
__noinline int slot_of_silent_call(__u32 call)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());
	struct origin origin = { .key = mix(identity_of(task), call + 1), .call = call };
	struct slot *slot;
	__u32 index;

	if (!here)
		return SLOT_NONE;
	add_site(task, &origin, true);
	index = slot_for(NULL, here, &origin);
	slot = slot_at(index);
	if (!slot)
		return SLOT_NONE;
	sample_if_due(NULL, here, slot, index, false);
	publish(slot);
	return index;
}

/* Time off the CPU is no CPU time. It is a stall if the call slept, but not if it was preempted. */
static __always_inline void charge_call(struct task_struct *task, struct thread *thread,
					struct slot *slot, __u64 elapsed)
{
	bool preempted = thread->preemptions != (__u32)task->nivcsw;
	__u64 sampled = thread->sampled_ns;

	add(slot->calls, 1);
	add(slot->call_ns, preempted || thread->sleeps != (__u32)task->nvcsw ? sampled : elapsed);
	if (preempted && sampled < elapsed)
		elapsed = sampled;
	if (elapsed > slot->longest_ns)
		slot->longest_ns = elapsed;
}

/* Global, so that it is verified once. */
__noinline int count_freed(__u64 key, __u32 index, __u64 pages, bool is_anonymous)
{
	struct space *space = is_anonymous ? find_space(key, true) : NULL;
	struct slot *slot = slot_at(index);

	if (!slot)
		return 0;
	add(slot->freed, pages);
	add(slot->absent, pages);
	if (space && slot->absent > absent_pages(index_of(space->freer)))
		space->freer = (struct slot_ref){ index, generation };
	return 0;
}

static __always_inline void end_call(struct task_struct *task, struct thread *thread,
				     struct pt_regs *regs, __u64 result)
{
	__u64 elapsed = bpf_ktime_get_ns() - thread->entered, start = thread->start, pages;
	enum direct_call call = direct_call_of(regs);
	__u64 key = space_of(task);
	__u32 index = thread->slot;
	struct space *space;
	struct slot *slot;

	if (!index && is_worth_slot(task, thread, call, elapsed))
		index = slot_of_silent_call(call);
	slot = index ? slot_at(index) : NULL;
	if (slot)
		charge_call(task, thread, slot, elapsed);
	if (call == CALL_MREMAP && result != start) {
		pages = mark_pages(key, start, thread->end, PAGE_UNTOUCHED, 0);
		mark_pages(key, result, result + pages * PAGE, PAGE_WRITTEN, 0);
	} else if (slot && call == CALL_FORK) {
		if ((space = find_space(key, true)))
			space->fork = (struct slot_ref){ index, generation };
	} else if (slot && call != CALL_MPROTECT) {
		start += call == CALL_MREMAP ? regs->dx : 0;
		pages = mark_pages(key, start, thread->end, index, generation);
		count_freed(key, index, pages,
			    call == CALL_BRK || thread->args.flags & MMAP_ANONYMOUS);
	}
}

SEC("tp_btf/sys_exit")
int on_return(__u64 *args)
{
	struct pt_regs *regs = (void *)args[0];
	__u64 result = ((volatile __u64 *)args)[1];
	bool failed = result >= (__u64)-MAX_ERRNO;
	__u64 number = regs->orig_ax;
	struct task_struct *task;
	struct thread *thread;

	if (!is_probed(number))
		return 0;
	if (is_stepping() && may_free(number))
		step_return(result);
	task = bpf_get_current_task_btf();
	thread = find_thread(task, false);
	if (thread && thread->entered) {
		if (!failed && is_timing(thread))
			end_call(task, thread, regs, result);
		thread->entered = 0;
	}
	if (number == NR_MMAP && !failed && in_scope(task))
		note_mapping(task, regs, result);
	if (!failed && populates(regs) && is_watched(task))
		count_populated(task, number == NR_MMAP ? result : regs->di, regs->si);
	return 0;
}

#endif
