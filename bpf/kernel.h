/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the programs need of an x86-64 kernel's types. libbpf finds the fields when it loads them.
 */
#ifndef ECOTLB_BPF_KERNEL_H
#define ECOTLB_BPF_KERNEL_H

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
/* After the kernel's types. */
#include <bpf/bpf_helpers.h>

/* From enum tlb_flush_reason. */
#define TASK_SWITCH 0
#define REMOTE_SHOOTDOWN 1
#define REMOTE_SEND_IPI 4
#define REMOTE_WRONG_CPU 5

#define TLB_FLUSH_ALL (~0ULL)
#define TS_COMPAT 0x2
#define PF_MEMALLOC 0x800
#define ENOSYS 38

#define RELOCATED __attribute__((preserve_access_index))

struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r10, ax, dx, orig_ax, ip, sp;
} RELOCATED;

struct upid {
	int nr;
	void *ns;
};

struct pid {
	unsigned level;
	struct upid numbers[1];
} RELOCATED;

struct kernfs_node {
	__u64 id;
} RELOCATED;

struct cgroup {
	struct kernfs_node *kn;
} RELOCATED;

struct css_set {
	struct cgroup *dfl_cgrp;
} RELOCATED;

struct thread_info {
	__u32 status;
} RELOCATED;

struct task_struct {
	struct thread_info thread_info;
	unsigned flags;
	int pid;
	int tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	__u64 start_time;
	__u64 self_exec_id;
	unsigned long nivcsw;
	struct css_set *cgroups;
	char comm[16];
} RELOCATED;

#endif
