/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Part of profile.bpf.c: while a window is open, reports each step that a replay needs. A step is
 * reported as it ends. The calls and faults of a process with one thread are left out, since no
 * other CPU runs its address space.
 */
#ifndef ECOTLB_BPF_STEPS_H
#define ECOTLB_BPF_STEPS_H

#include "maps.h"

#define HUGE_PAGES 512
#define FLUSH_CLOCKS 64
/* glibc's code is within this many bytes. */
#define LIBC_SPAN (2 << 20)

const volatile bool with_steps;

bool sees_faults_end;
bool window_open;
__u64 opened_at;
__u64 cut_at; /* when the window ran out of room, and so closed itself */

/* When a victim last flushed an address space, by a hash of it. */
struct {
	__u64 unused[7]; /* so that no other variable is in its cache line */
	__u64 ns;
	__u64 unused_too[7];
} flushed_at[FLUSH_CLOCKS];

/* The call or fault that a thread is in. */
struct open_step {
	struct step_record step;
	__u64 began; /* 0 if there is none */
	__u64 sent;  /* its last request to other CPUs */
	__s64 size;  /* of the page tables before a call, or the anonymous pages before a fault */
	__u64 own_flush_due;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, THREADS);
	__type(key, __u32);
	__type(value, struct open_step);
} open_steps SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, STEP_RING_BYTES);
} steps SEC(".maps");

static __always_inline bool is_stepping(void)
{
	return with_steps && window_open;
}

static __always_inline __u64 later(__u64 a, __u64 b)
{
	return a > b ? a : b;
}

static __always_inline void emit_step(struct task_struct *task, struct step_record *step, __u64 now)
{
	step->time = now;
	step->cpu = bpf_get_smp_processor_id();
	step->pid = task->tgid;
	step->tid = task->pid;
	if (!bpf_ringbuf_output(&steps, step, sizeof(*step), BPF_RB_NO_WAKEUP))
		return;
	window_open = false;
	__sync_val_compare_and_swap(&cut_at, 0, now);
}

static __always_inline bool is_replayed(struct task_struct *task)
{
	return window_open && task->mm && is_threaded(task) && in_scope(task);
}

static __always_inline struct open_step *open_step_of(struct task_struct *task)
{
	__u32 place = (__u32)task->pid % THREADS;

	return bpf_map_lookup_elem(&open_steps, &place);
}

/* The end of a step that began before the window opened may not have been seen. */
static __always_inline bool is_in_step(const struct open_step *open, struct task_struct *task)
{
	return window_open && open && open->step.tid == task->pid && open->began > opened_at;
}

static __always_inline bool is_in_mapping_call(const struct open_step *open,
					       struct task_struct *task)
{
	return is_in_step(open, task) && open->step.kind != STEP_TOUCH;
}

/* The time since `began` for which the task has been on this CPU without a break. */
static __always_inline __u64 running_for(__u64 began, __u64 now)
{
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());

	/* step_window_end() may have come since `now` was read. */
	began = here ? later(began, here->switched_at) : now;
	return later(now, began) - began;
}

/* Running and sleeping */

static __always_inline void end_run(struct task_struct *task, __u16 traits)
{
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());
	struct step_record step = { .kind = STEP_RUN, .traits = traits };
	__u64 now;

	if (!here || !window_open)
		return;
	now = bpf_ktime_get_ns();
	/* A thread has let go of its address space by the end of its last run. */
	if (!(task->flags & PF_KTHREAD) && in_scope(task)) {
		struct open_step *open = open_step_of(task);

		if (is_in_mapping_call(open, task)) {
			step.part_ns = running_for(open->began, now);
			open->step.ns += step.part_ns;
		}
		step.ns = running_for(opened_at, now);
		emit_step(task, &step, now);
	}
	here->switched_at = now;
}

SEC("tp_btf/sched_switch")
int step_switch(__u64 *args)
{
	struct task_struct *next = (void *)args[2];

	end_run((void *)args[1], next->mm ? STEP_TO_OTHER : 0);
	return 0;
}

/* Never attached. The loader runs it on every CPU, as each window ends. */
SEC("raw_tp")
int step_window_end(void)
{
	end_run(bpf_get_current_task_btf(), 0);
	return 0;
}

/* Flushes */

static __always_inline __u64 *flush_clock_of(struct task_struct *task)
{
	__u64 place = mix(0, (__u64)BPF_CORE_READ(task, active_mm));

	barrier_var(place);
	return &flushed_at[place % FLUSH_CLOCKS].ns;
}

/* No event marks the end of a sender's wait, so its last victim's flush stands for that. */
static __always_inline void end_shootdown(struct open_step *open, struct task_struct *task)
{
	__u64 flushed = *(volatile __u64 *)flush_clock_of(task);

	if (open->sent && flushed > open->sent)
		open->step.part_ns += flushed - open->sent;
	open->sent = 0;
}

/* A flush is a request to other CPUs, followed by the sender's own, or that alone. */
static __always_inline void step_flush(int reason, __u64 pages)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool sends = reason == REMOTE_SEND_IPI, counted;
	struct open_step *open;

	if (reason == REMOTE_SHOOTDOWN)
		*flush_clock_of(task) = bpf_ktime_get_ns();
	if ((!sends && reason != LOCAL_MM_SHOOTDOWN) || !is_replayed(task) ||
	    !(open = open_step_of(task)))
		return;
	counted = open->own_flush_due && !sends;
	open->own_flush_due = sends;
	if (counted)
		return;
	if (is_in_mapping_call(open, task)) {
		open->step.flushes++;
	} else {
		emit_step(task,
			  &(struct step_record){ .kind = STEP_FLUSH,
						 .pages = pages < HUGE_PAGES ? pages : HUGE_PAGES,
						 .flushes = 1 },
			  bpf_ktime_get_ns());
	}
	end_shootdown(open, task);
	open->sent = sends ? bpf_ktime_get_ns() : 0;
}

/*
 * What the replay is checked against. `task` is the sender, or the victim if that is not known.
 * Those of the kernel and of other processes count, so that a replay which lacks many is
 * distrusted.
 */
static __always_inline void step_interrupt(struct cpu_state *here, struct task_struct *task)
{
	if (is_stepping() && (task->flags & PF_KTHREAD || !in_scope(task) || is_replayed(task)))
		add(here->window_interrupts, 1);
}

/* Calls */

static __always_inline enum step_kind kind_of_call(struct task_struct *task, struct pt_regs *regs)
{
	switch (direct_call_of(regs)) {
	case CALL_MUNMAP:
		return STEP_UNMAP;
	case CALL_BRK:
		return regs->di && regs->di < task->mm->brk ? STEP_UNMAP : STEP_CHANGE;
	case CALL_DONTNEED:
	case CALL_FREE:
	case CALL_VECTOR:
		return STEP_DISCARD;
	case CALL_MMAP:
	case CALL_INDIRECT:
		return regs->orig_ax == NR_MMAP ? STEP_MAP : STEP_ADVISE;
	default:
		return STEP_CHANGE;
	}
}

static __always_inline void describe_mapping(struct step_record *step, struct task_struct *task,
					     struct pt_regs *regs)
{
	struct file *file;

	step->flags = regs->r10;
	step->prot = regs->dx;
	if (regs->r10 & MMAP_ANONYMOUS)
		return;
	file = file_of(task, regs->r8);
	step->file = mix(mix(0, BPF_CORE_READ(file, f_inode, i_ino)), regs->r9);
	if (BPF_CORE_READ(file, f_mode) & FMODE_WRITE)
		step->traits |= STEP_WRITABLE;
}

static __always_inline bool is_called_by_libc(struct pt_regs *regs)
{
	__u64 caller = 0;

	bpf_probe_read_user(&caller, sizeof(caller), (void *)regs->sp);
	return caller - regs->ip + LIBC_SPAN / 2 < LIBC_SPAN;
}

static __always_inline void step_call(struct pt_regs *regs, __u64 number)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 bytes = regs->si;
	struct open_step *open;

	if (!is_replayed(task) || task->thread_info.status & TS_COMPAT ||
	    !(open = open_step_of(task)))
		return;
	*open = (struct open_step){ .step = { .kind = kind_of_call(task, regs),
					      .tid = task->pid,
					      .page = regs->di / PAGE },
				    .size = task->mm->pgtables_bytes.counter };
	if (number == NR_BRK)
		bytes = open->step.kind == STEP_UNMAP ? task->mm->brk - regs->di : 0;
	else if (number == NR_PROCESS_MADVISE)
		open->step.page = 0, bytes = (__u64)HUGE_PAGES * PAGE;
	bytes = (bytes + PAGE - 1) / PAGE;
	open->step.pages = bytes < MAX_STEP_PAGES ? bytes : MAX_STEP_PAGES;
	if (open->step.kind == STEP_MAP)
		describe_mapping(&open->step, task, regs);
	if (open->step.kind == STEP_DISCARD && is_called_by_libc(regs))
		open->step.traits |= STEP_BY_LIBC;
	if (regs->ip >= task->mm->start_code && regs->ip <= task->mm->end_code)
		open->step.traits |= STEP_DIRECT;
	open->began = bpf_ktime_get_ns();
}

static __always_inline void step_return(__u64 result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct open_step *open = open_step_of(task);
	__u64 now;

	if (!is_in_mapping_call(open, task))
		return;
	now = bpf_ktime_get_ns();
	open->step.ns += running_for(open->began, now);
	open->began = 0;
	end_shootdown(open, task);
	if (result >= (__u64)-MAX_ERRNO)
		open->step.kind = STEP_CHANGE, open->step.page = 0;
	else if (open->step.kind == STEP_MAP)
		open->step.page = result / PAGE;
	if (task->mm->pgtables_bytes.counter < open->size)
		open->step.traits |= STEP_FREES_TABLES;
	emit_step(task, &open->step, now);
}

/* First touches */

/* It may lag by a few dozen pages for each CPU, but takes in a huge page at once. */
static __always_inline __s64 anonymous_pages(struct mm_struct *mm)
{
	struct mm_struct___percpu *now = (void *)mm;
	struct mm_struct___atomic *old = (void *)mm;

	if (bpf_core_field_exists(now->rss_stat[MM_ANONPAGES].count))
		return BPF_CORE_READ(now, rss_stat[MM_ANONPAGES].count);
	if (bpf_core_field_exists(old->rss_stat.count))
		return BPF_CORE_READ(old, rss_stat.count[MM_ANONPAGES].counter);
	return 0;
}

static __always_inline void end_touch(struct task_struct *task, struct open_step *open)
{
	__u64 now = bpf_ktime_get_ns();

	open->step.ns = running_for(open->began, now);
	open->began = 0;
	end_shootdown(open, task);
	if (anonymous_pages(task->mm) - open->size >= HUGE_PAGES) {
		open->step.page -= open->step.page % HUGE_PAGES;
		open->step.pages = HUGE_PAGES;
	}
	emit_step(task, &open->step, now);
}

static __always_inline void step_fault(__u64 address)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct open_step *open;

	if (address >= USER_TOP || task->pagefault_disabled || !is_replayed(task) ||
	    !(open = open_step_of(task)) || is_in_mapping_call(open, task))
		return;
	*open = (struct open_step){
		.step = { .kind = STEP_TOUCH,
			  .tid = task->pid,
			  .page = address / PAGE,
			  .pages = 1 },
		.size = anonymous_pages(task->mm),
		.began = bpf_ktime_get_ns(),
	};
	if (!sees_faults_end)
		end_touch(task, open);
}

/* On perf's counts of minor and major faults, since no tracepoint marks the end of one. */
SEC("perf_event")
int step_fault_end(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct open_step *open = open_step_of(task);

	if (is_in_step(open, task) && open->step.kind == STEP_TOUCH)
		end_touch(task, open);
	return 0;
}

#endif
