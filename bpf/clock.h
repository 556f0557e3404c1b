/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Part of profile.bpf.c: what a tick of the clock finds a task doing. No event marks the end of a
 * fault, and `top` cannot afford a probe on every call, so their time is sampled.
 */
#ifndef ECOTLB_BPF_CLOCK_H
#define ECOTLB_BPF_CLOCK_H

#include "frees.h"

#define KNOWN_FRAMES 4096
#define ACTIVITY_BITS 3

enum activity {
	IN_OTHER,
	IN_FAULT,
	IN_SHOOTDOWN,
	IN_CALL,
	IN_PROBE,
};

__u64 tick_ns;

/* A kernel address, shifted, and its activity. One word, since every CPU writes them. */
__u64 known_frames[KNOWN_FRAMES];

#define is_named(name, wanted) (!bpf_strncmp(name, sizeof(wanted) - 1, wanted))

/* By name, since /proc/kallsyms may hide the addresses. Global, so that it is verified once. */
__noinline int activity_of_frame(__u64 address)
{
	static const char fault[] = "exc_page_fault", entry[] = "asm_exc_page_fault",
			  wait[] = "smp_call_function_many", probe[] = "bpf_trace_run";
	volatile __u64 *known = &known_frames[mix(0, address) % KNOWN_FRAMES];
	enum activity activity = IN_OTHER;
	char name[sizeof(wait) + 1] = "";
	__u64 seen = *known ^ address << ACTIVITY_BITS;

	if (seen < 1 << ACTIVITY_BITS)
		return seen;
	BPF_SNPRINTF(name, sizeof(name), "%ps", address);
	if (is_named(name, fault) || is_named(name, entry))
		activity = IN_FAULT;
	else if (is_named(name, wait) && joined) /* the csd events have timed it */
		activity = IN_SHOOTDOWN;
	else if (is_named(name, probe))
		activity = IN_PROBE;
	*known = address << ACTIVITY_BITS | activity;
	return activity;
}

static long find_activity(__u32 index, __u32 *activity)
{
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());
	__u64 frame = index;

	barrier_var(frame);
	if (!here || frame >= SAMPLE_FRAMES || !here->frames[frame])
		return 1;
	*activity = activity_of_frame(here->frames[frame]);
	return *activity != IN_OTHER;
}

static __always_inline enum activity activity_of(struct perf_sample *tick, struct cpu_state *here,
						 struct task_struct *task)
{
	struct pt_regs *regs = regs_of(task);
	__u32 activity = IN_OTHER;

	if ((__s64)tick->ip >= 0 || task->flags & (PF_KTHREAD | PF_EXITING))
		return IN_OTHER;
	bpf_get_stack(tick, here->frames, sizeof(here->frames), 0);
	bpf_loop(SAMPLE_FRAMES, find_activity, &activity, 0);
	if (activity || !is_in_call(task, regs))
		return activity;
	if (direct_call_of(regs) != CALL_INDIRECT)
		return IN_CALL;
	return populates(regs) ? IN_FAULT : IN_OTHER;
}

/* For a recording, whose probes have said which call or fault the thread is in. */
static __always_inline void charge_tick(struct cpu_state *here, struct task_struct *task,
					enum activity activity)
{
	struct thread *thread = find_thread(task, false);
	struct mapping_args args = { .flags = MMAP_ANONYMOUS };
	struct slot *slot;

	if (!thread || paused)
		return;
	if (is_timing(thread)) {
		thread->sampled_ns += tick_ns;
	} else if (activity == IN_FAULT && thread->charged) {
		if ((slot = slot_at(thread->charged)))
			add(slot->refault_ns, tick_ns);
	} else if (activity == IN_FAULT) {
		if (thread->address)
			bpf_find_vma(task, thread->address, describe_vma, &args, 0);
		add(here->touch_ns, tick_ns);
		add(here->anonymous_touch_ns, args.flags & MMAP_ANONYMOUS ? tick_ns : 0);
	}
}

static __always_inline void count_tick(struct perf_sample *tick, struct cpu_state *here,
				       struct task_struct *task)
{
	enum activity activity = activity_of(tick, here, task);
	struct slot *slot;
	__u32 index;

	/* Without the profiler, the program would not have spent this time. */
	if (activity == IN_PROBE)
		return;
	add(here->cpu_ns, tick_ns);
	if (with_stacks)
		charge_tick(here, task, activity);
	if (activity != IN_FAULT && activity != IN_CALL)
		return;
	index = slot_of_thread(tick, here);
	if (index == SLOT_OVERFLOW) {
		add(here->drops[DROP_SLOT], 1);
	} else if ((slot = slot_at(index))) {
		add(slot->call_ns, activity == IN_CALL ? tick_ns : 0);
		add(slot->refault_ns, activity == IN_FAULT ? tick_ns : 0);
		publish(slot);
	}
}

#endif
