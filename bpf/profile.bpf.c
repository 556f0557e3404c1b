/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Counts shootdowns and their other costs by thread and call site. This file has the clock and the
 * programs that keep track of the scope.
 *
 * Under a kernel's mitigations each call costs as much as dozens of instructions, so the usual path
 * keeps to arrays, whose lookups are inlined.
 */
#include "shootdowns.h"

#include "clock.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline void note_running(struct cpu_state *here, struct task_struct *task)
{
	__u64 mm = is_followed(task) ? (__u64)task->mm : 0;

	if (here->watched_mm != mm)
		here->watched_mm = mm;
}

SEC("perf_event")
int on_tick(struct perf_sample *tick)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());

	if (!here)
		return 0;
	/* For a task that has been running since before it was followed, or since its exec. */
	if (takes_foreign())
		note_running(here, task);
	if (task->pid && is_watched(task))
		count_tick(tick, here, task);
	return 0;
}

/* The scope */

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());

	if (here)
		note_running(here, (void *)args[2]);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	__u32 pid = visible_id(child);

	if (!pid || child->pid != child->tgid)
		return 0;
	if (is_followed(parent))
		__sync_fetch_and_or(followed_word(pid), 1ULL << pid % 64);
	else
		__sync_fetch_and_and(followed_word(pid), ~(1ULL << pid % 64));
	return 0;
}

/* These two are never attached. The loader runs them itself. */

SEC("raw_tp")
int learn_namespace(void)
{
	struct pid *pid = bpf_get_current_task_btf()->thread_pid;

	pid_level = pid->level;
	pid_namespace = (__u64)upid_at(pid, pid_level).ns;
	return 0;
}

SEC("raw_tp")
int name_address(__u64 *args)
{
	BPF_SNPRINTF(symbol, sizeof(symbol), "%ps", args[0]);
	return 0;
}
