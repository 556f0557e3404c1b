/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Timestamps one shootdown at a time. The loader's threads are pinned and busy, so the CPU is
 * enough to tell whose event it is, and no kernel structure or symbol is needed.
 */
#include "calibrate.h"

#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct cpu_marks marks[CALIBRATE_CPUS] __attribute__((aligned(64)));

static __always_inline struct cpu_marks *armed_marks(void)
{
	/* A mask and not a comparison, which some verifiers lose track of. */
	struct cpu_marks *mine = &marks[bpf_get_smp_processor_id() & (CALIBRATE_CPUS - 1)];

	return mine->armed ? mine : (void *)0;
}

SEC("tp_btf/tlb_flush")
int on_flush(const __u64 *args)
{
	struct cpu_marks *mine = armed_marks();
	int reason = (int)args[0];
	__u64 now;

	if (!mine || reason == TASK_SWITCH)
		return 0;
	now = bpf_ktime_get_ns();
	if (reason == REMOTE_SHOOTDOWN)
		mine->flushed = now;
	else if (reason != REMOTE_SEND_IPI)
		mine->local = now;
	else if (!mine->sent)
		mine->sent = now;
	return 0;
}

/* Runs straight after on_flush(), so the two stamps are one probe's cost apart. */
SEC("tp_btf/tlb_flush")
int echo(const __u64 *args)
{
	struct cpu_marks *mine = armed_marks();

	if (mine && (int)args[0] != TASK_SWITCH)
		mine->echoed = bpf_ktime_get_ns();
	return 0;
}

static __always_inline int enter(void)
{
	struct cpu_marks *mine = armed_marks();

	if (mine && !mine->flushed)
		mine->entered = bpf_ktime_get_ns();
	return 0;
}

static __always_inline int leave(void)
{
	struct cpu_marks *mine = armed_marks();

	if (mine && mine->flushed && !mine->left)
		mine->left = bpf_ktime_get_ns();
	return 0;
}

/* Around the function that the sender queued. */

SEC("tp_btf/csd_function_entry")
int csd_entry(void)
{
	return enter();
}

SEC("tp_btf/csd_function_exit")
int csd_exit(void)
{
	return leave();
}

/* For kernels without those: around the whole interrupt, of either vector. */

SEC("tp_btf/call_function_single_entry")
int single_entry(void)
{
	return enter();
}

SEC("tp_btf/call_function_single_exit")
int single_exit(void)
{
	return leave();
}

SEC("tp_btf/call_function_entry")
int many_entry(void)
{
	return enter();
}

SEC("tp_btf/call_function_exit")
int many_exit(void)
{
	return leave();
}
