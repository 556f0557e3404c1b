/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the programs need of an x86-64 kernel's types. libbpf finds the fields when it loads them.
 */
#ifndef ECOTLB_BPF_KERNEL_H
#define ECOTLB_BPF_KERNEL_H

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
/* After the kernel's types. */
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* From enum tlb_flush_reason. */
#define TASK_SWITCH 0
#define REMOTE_SHOOTDOWN 1
#define LOCAL_MM_SHOOTDOWN 3
#define REMOTE_SEND_IPI 4
#define REMOTE_WRONG_CPU 5

#define TLB_FLUSH_ALL (~0ULL)
#define TS_COMPAT 0x2
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_MEMALLOC 0x800
#define PF_KTHREAD 0x200000
#define ENOSYS 38
#define MAX_ERRNO 4095
#define MM_ANONPAGES 1

#define PAGE 4096
#define USER_TOP (1ULL << 47)
#define MMAP_SHARED 0x1
#define MMAP_PRIVATE 0x2
#define MMAP_FIXED 0x10
#define MMAP_ANONYMOUS 0x20
#define MMAP_LOCKED 0x2000
#define MMAP_POPULATE 0x8000
#define PROT_ANY 0x7 /* these bits are the same in vm_flags */
#define PROT_DATA 0x3
#define VM_LOCKED 0x2000
#define CLONE_VM 0x100

/* A page fault's error code. */
#define FAULT_PRESENT 1
#define FAULT_WRITE 2

#define RELOCATED __attribute__((preserve_access_index))

struct pt_regs {
	unsigned long r15, r14, r13, r12, bp, bx, r10, r9, r8, ax, dx, si, di, orig_ax, ip, sp;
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

struct rlimit {
	unsigned long rlim_cur, rlim_max;
};

struct signal_struct {
	int nr_threads;
	struct rlimit rlim[16];
} RELOCATED;

typedef struct {
	__s64 counter;
} RELOCATED atomic_long_t;

struct mm_struct {
	unsigned long start_code, end_code, brk;
	atomic_long_t pgtables_bytes;
} RELOCATED;

/* The resident set, before and after "mm: convert mm's rss stats into percpu_counter" in 6.2. */

struct mm_rss_stat {
	atomic_long_t count[4];
} RELOCATED;

struct mm_struct___atomic { /* NOLINT(bugprone-reserved-identifier) */
	struct mm_rss_stat rss_stat;
} RELOCATED;

struct percpu_counter {
	__s64 count;
} RELOCATED;

struct mm_struct___percpu { /* NOLINT(bugprone-reserved-identifier) */
	struct percpu_counter rss_stat[4];
} RELOCATED;

struct super_block {
	unsigned long s_magic;
} RELOCATED;

struct inode {
	struct super_block *i_sb;
	unsigned long i_ino;
	unsigned short i_mode;
} RELOCATED;

struct shmem_inode_info {
	unsigned seals;
	struct inode vfs_inode;
} RELOCATED;

struct file {
	unsigned f_mode;
	struct inode *f_inode;
} RELOCATED;

struct vm_area_struct {
	unsigned long vm_flags;
	struct file *vm_file;
} RELOCATED;

struct fdtable {
	struct file **fd;
} RELOCATED;

struct files_struct {
	struct fdtable *fdt;
} RELOCATED;

struct flush_tlb_info {
	struct mm_struct *mm;
} RELOCATED;

struct __call_single_data { /* NOLINT(bugprone-reserved-identifier) */
	void *info;
} RELOCATED;

/* struct bpf_perf_event_data, whose layout is fixed. */
struct perf_sample {
	__u64 general[16], ip, cs, flags, sp, ss;
};

struct task_struct {
	struct thread_info thread_info;
	unsigned flags;
	int pid;
	int tgid;
	struct task_struct *group_leader;
	struct task_struct *real_parent;
	struct pid *thread_pid;
	__u64 start_time;
	__u64 self_exec_id;
	unsigned long nvcsw;
	unsigned long nivcsw;
	int pagefault_disabled;
	struct mm_struct *mm;
	struct mm_struct *active_mm;
	struct signal_struct *signal;
	struct files_struct *files;
	struct css_set *cgroups;
	char comm[16];
} RELOCATED;

#endif
