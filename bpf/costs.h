/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Part of profile.bpf.c: what ties a free to its other costs. Each table is an array in which a
 * newcomer replaces whatever collides with it, so a collision loses a cost and never invents one.
 */
#ifndef ECOTLB_BPF_COSTS_H
#define ECOTLB_BPF_COSTS_H

#include "identity.h"

#define THREADS 16384
#define SPACES 4096
#define MAPPINGS 16384
#define REGIONS 8192
#define REGION_PAGES 512

#define HUGE_RANGE (65ULL << 20) /* ALONE_LIMIT, and a block's header */

#define RLIMIT_DATA 2
#define RLIMIT_AS 9
#define FMODE_WRITE 2
#define FILE_TYPE 0170000
#define REGULAR_FILE 0100000

/* In a storm the loader detaches the probes of calls and faults, for most of the time. */
bool paused;
__u64 resumed_at;

struct thread {
	__u32 tid;

	/* The call that it is in, if that may free memory. */
	__u32 slot;
	__u64 entered;
	__u64 start;
	__u64 end;
	struct mapping_args args;
	__u32 sleeps;
	__u32 preemptions;
	__u64 sampled_ns;
	__u64 silent_changes;

	/* Its last page fault, or mmap that populates. */
	__u32 charged; /* the slot whose cost it is, if any */
	__u32 was_read;
	__u64 address;
};

/* A slot, and the generation in which that was dealt. */
struct slot_ref {
	__u32 index;
	__u32 generation;
};

/* An address space. */
struct space {
	__u64 key;
	struct slot_ref freer; /* of those that freed anonymous pages, the one with most absent */
	struct slot_ref fork;  /* the last */
	__u64 placed;	       /* TRAIT_PLACED of its last anonymous mapping */
};

/* By its first address. */
struct mapping {
	__u64 key;
	__u64 inode;
	struct mapping_args args;
};

/* A page has one of these, or else the slot that freed it. */
#define PAGE_UNTOUCHED 0
#define PAGE_READ 0xfffe
#define PAGE_WRITTEN 0xffff

struct region {
	__u64 key;
	__u64 generation; /* its slots are of this one, or of the one before */
	union {
		__u16 pages[REGION_PAGES];
		__u64 words[REGION_PAGES / 4];
	};
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, THREADS);
	__type(key, __u32);
	__type(value, struct thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SPACES);
	__type(key, __u32);
	__type(value, struct space);
} spaces SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAPPINGS);
	__type(key, __u32);
	__type(value, struct mapping);
} mappings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, REGIONS);
	__type(key, __u32);
	__type(value, struct region);
} regions SEC(".maps");

static __always_inline struct thread *find_thread(struct task_struct *task, bool claim)
{
	__u32 place = (__u32)task->pid % THREADS;
	struct thread *thread = bpf_map_lookup_elem(&threads, &place);

	if (!thread || thread->tid == task->pid)
		return thread;
	if (!claim)
		return NULL;
	*thread = (struct thread){ .tid = task->pid };
	return thread;
}

/* The end of a call that began before a pause may not have been seen. */
static __always_inline bool is_timing(const struct thread *thread)
{
	return thread && !paused && thread->entered > resumed_at;
}

static __always_inline __u64 space_of(struct task_struct *task)
{
	return mix(mix(task->group_leader->start_time, task->tgid), task->self_exec_id);
}

static __always_inline struct space *find_space(__u64 key, bool claim)
{
	__u32 place = key % SPACES;
	struct space *space = bpf_map_lookup_elem(&spaces, &place);

	if (!space || space->key == key)
		return space;
	if (!claim)
		return NULL;
	*space = (struct space){ .key = key };
	return space;
}

static __always_inline struct mapping *mapping_at(__u64 key)
{
	__u32 place = key % MAPPINGS;

	return bpf_map_lookup_elem(&mappings, &place);
}

/* A key is a space plus a region's number, so neighbours never collide. */
static __always_inline struct region *region_at(__u64 key)
{
	__u32 place = key % REGIONS;

	return bpf_map_lookup_elem(&regions, &place);
}

/* Global, so that its loop is verified once. */
__noinline int claim_region(__u64 key)
{
	struct region *region = region_at(key);

	if (!region)
		return 0;
	region->key = key;
	for (int i = 0; i < REGION_PAGES / 4; i++)
		((volatile __u64 *)region->words)[i] = 0;
	return 0;
}

/* Whether a slot that was in use in generation `then` may have been dealt again by `now`. */
static __always_inline bool is_stale(__u32 slot, __u32 then, __u32 now)
{
	__u32 age = now - then;

	return age > 1 || (age == 1 && slot - FIRST_SLOT(now) < SLOTS_PER_HALF);
}

struct marking {
	__u64 space;
	__u64 first; /* pages */
	__u64 end;
	__u32 generation;
	__u32 value;
	__u64 key;
	__u64 in_use;
};

static long mark_page(__u32 index, struct marking *marking)
{
	struct region *region = region_at(marking->key);
	__u64 page = (marking->first + index) % REGION_PAGES;

	barrier_var(page);
	if (!region || page >= REGION_PAGES ||
	    (region->pages[page] == PAGE_UNTOUCHED && marking->value != PAGE_WRITTEN))
		return 0;
	marking->in_use += region->pages[page] >= PAGE_READ;
	region->pages[page] = marking->value;
	return 0;
}

static long age_page(__u32 index, struct marking *marking)
{
	struct region *region = region_at(marking->key);
	__u64 page = index;
	__u32 slot;

	barrier_var(page);
	if (!region || page >= REGION_PAGES)
		return 1;
	slot = region->pages[page];
	if (slot != PAGE_UNTOUCHED && slot < PAGE_READ &&
	    is_stale(slot, region->generation, marking->generation))
		region->pages[page] = SLOT_OVERFLOW;
	return 0;
}

static long mark_region(__u32 index, struct marking *all)
{
	__u64 number = all->first / REGION_PAGES + index, end = (number + 1) * REGION_PAGES;
	struct marking one = { .key = all->space + number,
			       .generation = all->generation,
			       .value = all->value };
	struct region *region = region_at(one.key);

	if (region && region->key != one.key && all->value == PAGE_WRITTEN)
		claim_region(one.key);
	if (!region || region->key != one.key)
		return 0;
	/* A mark that names no slot says nothing of the generation. */
	if (all->value != PAGE_UNTOUCHED && all->value != PAGE_WRITTEN &&
	    (__s32)(all->generation - (__u32)region->generation) > 0) {
		bpf_loop(REGION_PAGES, age_page, &one, 0);
		region->generation = all->generation;
	}
	one.first = index ? number * REGION_PAGES : all->first;
	bpf_loop((end < all->end ? end : all->end) - one.first, mark_page, &one, 0);
	all->in_use += one.in_use;
	return 0;
}

/*
 * Global too. Gives `value` to the pages that have had a fault, or PAGE_WRITTEN to all. Returns how
 * many were in use.
 */
__noinline int mark_pages(__u64 space, __u64 start, __u64 end, __u32 value, __u32 generation)
{
	struct marking all = { space, start / PAGE, (end + PAGE - 1) / PAGE, generation, value };
	__u64 count = (all.end - 1) / REGION_PAGES - all.first / REGION_PAGES + 1;

	if (start < end)
		bpf_loop(count < REGIONS ? count : REGIONS, mark_region, &all, 0);
	return (int)all.in_use;
}

static __always_inline bool is_threaded(struct task_struct *task)
{
	return task->signal->nr_threads > 1;
}

static __always_inline struct file *file_of(struct task_struct *task, __u32 fd)
{
	struct file **files = BPF_CORE_READ(task, files, fdt, fd), *file = NULL;

	bpf_probe_read_kernel(&file, sizeof(file), files + fd);
	return file;
}

static __always_inline void note_mapping(struct task_struct *task, struct pt_regs *regs,
					 __u64 address)
{
	struct mapping new = { .key = mix(space_of(task), address) }, *old = mapping_at(new.key);

	if (!old)
		return;
	new.args.flags = regs->r10;
	new.args.prot = regs->dx;
	new.args.traits = regs->di ? TRAIT_PLACED : 0;
	if (regs->r10 & MMAP_ANONYMOUS) {
		struct space *space = find_space(space_of(task), true);

		if (space && !(regs->r10 & MMAP_FIXED))
			space->placed = new.args.traits;
	} else {
		struct file *file = file_of(task, regs->r8);
		struct inode *inode = BPF_CORE_READ(file, f_inode);

		new.inode = mix(mix((__u64)inode, BPF_CORE_READ(inode, i_ino)), regs->r9);
		if (BPF_CORE_READ(file, f_mode) & FMODE_WRITE)
			new.args.traits |= TRAIT_WRITABLE;
		if ((BPF_CORE_READ(inode, i_mode) & FILE_TYPE) == REGULAR_FILE)
			new.args.filesystem = (__u32)BPF_CORE_READ(inode, i_sb, s_magic);
		/* Another file at a freed address is not the same memory. */
		if (old->key != new.key || old->inode != new.inode)
			mark_pages(space_of(task), address, address + regs->si, PAGE_UNTOUCHED, 0);
	}
	*old = new;
}

static long describe_vma(struct task_struct *task, struct vm_area_struct *vma,
			 struct mapping_args *args)
{
	/* The library reuses no part of any other mapping, so one flag can stand for them all. */
	args->flags = vma->vm_file ? MMAP_SHARED : MMAP_PRIVATE | MMAP_ANONYMOUS;
	args->flags |= vma->vm_flags & VM_LOCKED ? MMAP_LOCKED : 0;
	args->prot = vma->vm_flags & PROT_ANY;
	return 0;
}

/* The range may be a part of a mapping, or older than the recording. */
static __always_inline struct mapping_args mapping_args_at(struct task_struct *task, __u64 start)
{
	__u64 key = mix(space_of(task), start);
	struct mapping *mapping = mapping_at(key);
	struct mapping_args args = { 0 };
	struct space *space;

	if (mapping && mapping->key == key)
		return mapping->args;
	bpf_find_vma(task, start, describe_vma, &args, 0);
	space = find_space(space_of(task), false);
	args.traits = space ? space->placed : 0;
	return args;
}

/* What the task's present request or call acts on. */
static __always_inline struct mapping_args describe_range(struct task_struct *task)
{
	struct thread *thread = find_thread(task, false);
	struct signal_struct *signal = task->signal;
	struct mapping_args args = { 0 };

	if (paused) {
		args.traits = TRAIT_UNTIMED;
	} else if (is_timing(thread)) {
		args = thread->args;
		args.size_class = size_class_of(thread->end - thread->start);
		args.traits |= thread->end - thread->start > HUGE_RANGE ? TRAIT_HUGE : 0;
	} else if (thread && thread->was_read) {
		args.traits = TRAIT_READ_FIRST;
	}
	if (!is_threaded(task))
		args.traits |= TRAIT_ONE_THREAD;
	if (~(signal->rlim[RLIMIT_AS].rlim_cur & signal->rlim[RLIMIT_DATA].rlim_cur))
		args.traits |= TRAIT_LIMITED;
	return args;
}

#endif
