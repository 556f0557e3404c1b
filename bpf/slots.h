/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Part of profile.bpf.c: who is running, from where, and the slot that counts for that. */
#ifndef ECOTLB_BPF_SLOTS_H
#define ECOTLB_BPF_SLOTS_H

#include "costs.h"

#define NR_MMAP 9
#define NR_MPROTECT 10
#define NR_MUNMAP 11
#define NR_BRK 12
#define NR_MREMAP 25
#define NR_MADVISE 28
#define NR_CLONE 56
#define NR_FORK 57
#define NR_MLOCK 149
#define NR_PKEY_MPROTECT 329
#define NR_PROCESS_MADVISE 440
#define MADV_DONTNEED 4
#define MADV_FREE 8
#define MADV_POPULATE_WRITE 23

#define INDEX_BITS 15
_Static_assert(PROFILE_SLOTS <= 1 << INDEX_BITS, "a recent slot holds its index");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, PROFILE_SLOTS);
	__type(key, __u32);
	__type(value, struct slot);
} slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, PROFILE_SLOTS);
	__type(key, __u64);
	__type(value, __u32);
} slot_by_key SEC(".maps");

__u32 generation;
__u32 slots_used[2];

struct origin {
	__u64 key;
	__u64 ip;
	__u64 caller;
	struct mapping_args args;
	__u8 victim;
	__u8 call;
	__u8 callers;
};

/* Whether a call instruction ends just before it. Global, so that it is verified once. */
__noinline int is_return_address(__u64 word)
{
	__u8 code[8];

	if (word < PAGE || word >= USER_TOP ||
	    bpf_probe_read_user(code, sizeof(code), (void *)word - sizeof(code)))
		return 0;
	return (code[3] == 0xe8 && (__u8)(code[7] + 0x10) < 0x20) ||
	       (code[2] == 0xff && (code[3] == 0x15 || (code[3] & 0xf8) == 0x90)) ||
	       (code[6] == 0xff && (code[7] & 0x38) == 0x10) ||
	       (code[5] == 0xff && (code[6] & 0xf8) == 0x50) ||
	       (code[4] == 0xff && code[5] == 0x54) ||
	       (code[1] == 0xff && (code[2] & 0x7f) == 0x14);
}

struct scan {
	__u64 sp;
	__u64 hash;
	__u64 first;
};

/* A read costs far more than its bytes. */
#define SCANNED_AT_ONCE 8

static long scan_words(__u32 index, struct scan *scan)
{
	__u64 words[SCANNED_AT_ONCE];

	if (bpf_probe_read_user(words, sizeof(words), (char *)scan->sp + index * sizeof(words)))
		return 1;
	for (int i = 0; i < SCANNED_AT_ONCE; i++) {
		/* What points a little up the stack is data. */
		if (words[i] - scan->sp > SAMPLE_STACK_BYTES && is_return_address(words[i])) {
			scan->hash = mix(scan->hash, words[i]);
			scan->first = scan->first ?: words[i];
		}
	}
	return 0;
}

/* Global, or Linux 6.12 verifies the loop again for each path that leads to it. */
__noinline int scan_stack(struct scan *result)
{
	struct scan scan;

	if (!result)
		return 0;
	scan = *result;
	bpf_loop(SCANNED_BYTES / sizeof(__u64) / SCANNED_AT_ONCE, scan_words, &scan, 0);
	*result = scan;
	return 0;
}

/*
 * A wrapper with a frame of its own hides the return address among old ones. All go into the key:
 * the old ones only split a call site over several slots, which the loader's unwinding joins again.
 */
static __noinline void add_callers(struct origin *origin, __u64 sp)
{
	struct scan scan = { sp, origin->key };
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)sp);
	origin->caller = is_return_address(word) ? word : 0;
	if (origin->caller && origin->call != CALL_INDIRECT && origin->call < CALL_MREMAP) {
		origin->callers = CALLERS_FIRST;
		origin->key = mix(origin->key, word);
		return;
	}
	scan_stack(&scan);
	origin->callers = CALLERS_SCANNED;
	origin->caller = scan.first;
	origin->key = scan.hash;
}

static __always_inline enum direct_call direct_call_of(struct pt_regs *regs)
{
	switch (regs->orig_ax) {
	case NR_MUNMAP:
		return CALL_MUNMAP;
	case NR_MPROTECT:
	case NR_PKEY_MPROTECT:
		return CALL_MPROTECT;
	case NR_MREMAP:
		return CALL_MREMAP;
	case NR_BRK:
		return CALL_BRK;
	case NR_MMAP:
		return regs->r10 & MMAP_FIXED ? CALL_MMAP : CALL_INDIRECT;
	case NR_FORK:
		return CALL_FORK;
	case NR_CLONE:
		return regs->di & CLONE_VM ? CALL_INDIRECT : CALL_FORK;
	case NR_MADVISE:
		if ((int)regs->dx == MADV_DONTNEED)
			return CALL_DONTNEED;
		return (int)regs->dx == MADV_FREE ? CALL_FREE : CALL_INDIRECT;
	case NR_PROCESS_MADVISE:
		return (int)regs->r10 == MADV_DONTNEED ? CALL_VECTOR : CALL_INDIRECT;
	default:
		return CALL_INDIRECT;
	}
}

static __noinline __u64 hash_kernel_stack(void *context)
{
	__u64 frames[CAUSE_FRAMES], hash = 0;

	bpf_get_stack(context, frames, sizeof(frames), 0);
	for (int i = 0; i < CAUSE_FRAMES; i++)
		hash = mix(hash, frames[i]);
	return hash;
}

/* The result replaces -ENOSYS before any work on the way out, such as a NUMA scan. */
static __always_inline bool is_in_call(struct task_struct *task, struct pt_regs *regs)
{
	return (long)regs->orig_ax >= 0 && (long)regs->ax == -ENOSYS &&
	       !(task->thread_info.status & TS_COMPAT);
}

static __always_inline enum direct_call call_of(struct task_struct *task, struct pt_regs *regs)
{
	if (task->flags & PF_EXITING)
		return CALL_EXIT;
	return is_in_call(task, regs) && !(task->flags & PF_MEMALLOC) ? direct_call_of(regs)
								      : CALL_INDIRECT;
}

/* Adds what only a recording keeps. */
static __always_inline void add_site(struct task_struct *task, struct origin *origin, bool in_call)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

	origin->args = describe_range(task);
	origin->ip = regs->ip;
	origin->key =
		mix(mix(origin->key, origin->ip), origin->args.word ^ origin->args.filesystem);
	if (in_call)
		add_callers(origin, regs->sp);
}

static __always_inline void find_origin(void *context, struct task_struct *task,
					struct origin *origin, bool with_callers)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

	origin->call = call_of(task, regs);
	origin->key = mix(identity_of(task), origin->call + 1);
	if (origin->call == CALL_INDIRECT)
		origin->key = mix(origin->key, hash_kernel_stack(context));
	/* The last thread to end frees the address space, wherever that thread was. */
	if (with_callers && origin->call != CALL_EXIT)
		add_site(task, origin, is_in_call(task, regs));
}

static __noinline __u32 find_or_add_slot(void *context, const struct origin *origin, __u64 key,
					 __u32 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 *known = bpf_map_lookup_elem(&slot_by_key, &key), index;
	struct slot *slot;

	if (known)
		return *known;
	index = __sync_fetch_and_add(now & 1 ? &slots_used[1] : &slots_used[0], 1);
	if (index >= SLOTS_PER_HALF)
		return SLOT_OVERFLOW;
	index += FIRST_SLOT(now);
	slot = bpf_map_lookup_elem(&slots, &index);
	if (!slot)
		return SLOT_OVERFLOW;
	slot->seen = slot->last_sampled = slot->next_sample = slot->absent = 0;
	slot->key = key;
	slot->cgroup = bpf_get_current_cgroup_id();
	slot->ip = origin->ip;
	slot->caller = origin->caller;
	slot->pid = visible_id(task->group_leader);
	slot->tid = visible_id(task);
	slot->victim = origin->victim;
	slot->call = origin->call;
	slot->args = origin->args;
	slot->callers = origin->callers;
	bpf_probe_read_kernel(slot->process, NAME_BYTES, task->group_leader->comm);
	bpf_get_current_comm(slot->thread, NAME_BYTES);
	if (origin->call == CALL_EXIT) {
		slot->tid = slot->pid;
		__builtin_memcpy(slot->thread, slot->process, NAME_BYTES);
	}
	if (context && !origin->victim && origin->call == CALL_INDIRECT)
		bpf_get_stack(context, slot->kernel, sizeof(slot->kernel), 0);
	/* If this fails, the next event gets another slot, and nothing is lost. */
	bpf_map_update_elem(&slot_by_key, &key, &index, BPF_ANY);
	return index;
}

/* The caller sets `born`, if it finds it 0. */
static __always_inline __u32 slot_for(void *context, struct cpu_state *here,
				      const struct origin *origin)
{
	__u32 now = *(volatile __u32 *)&generation, index; /* pairs with turn_over() */
	__u64 key = mix(origin->key, now);
	volatile __u64 *recent = &here->recent[key % RECENT_SLOTS];
	/* One word, since a victim's program may come in the middle of a sender's. */
	__u64 seen = *recent;

	if (seen >> INDEX_BITS == key >> INDEX_BITS)
		return seen % (1 << INDEX_BITS);
	index = find_or_add_slot(context, origin, key, now);
	*recent = key >> INDEX_BITS << INDEX_BITS | index;
	return index;
}

static __always_inline __u32 slot_of_thread(void *context, struct cpu_state *here)
{
	struct origin origin = { .key = identity_of(bpf_get_current_task_btf()), .victim = 1 };

	return slot_for(context, here, &origin);
}

#endif
