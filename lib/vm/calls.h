/* SPDX-License-Identifier: MIT */
/* What a system call does to the address space. One table says so for every caller. */
#ifndef ECOTLB_VM_CALLS_H
#define ECOTLB_VM_CALLS_H

#include "util/base.h"

/* Callers compare these, so their order matters. */
enum vm_effect {
	VM_NONE,

	/* On the ranges that its arguments name: */
	VM_ACCESS,	/* acts on their pages, and leaves no mark on the mapping */
	VM_PREFETCH,	/* the same, and they will be needed soon */
	VM_DISCARD,	/* the same, and their contents go */
	VM_LABEL,	/* sets a name or a hint that changes nothing for a reader or a writer */
	VM_PAGING_HINT, /* the same, but a pager cannot follow it */
	VM_PROTECT,
	VM_BIND,	 /* says where new pages go */
	VM_ALTER,	 /* any other lasting change */
	VM_LOCK,	 /* a change that would still show after the free */
	VM_WATCH_FAULTS, /* registers them with a userfaultfd */

	/* Makes or removes a mapping: */
	VM_MAP,
	VM_UNMAP,
	VM_REMAP,
	VM_ATTACH,

	/* On the process: */
	VM_LOCK_ALL,
	VM_PIN_PAGES, /* the kernel or a device may go on using pages after they are unmapped */
	VM_DIRECT_IO, /* the same, but only until a read or write returns */
	VM_OPEN_USERFAULTFD,
	VM_LOCK_FILE,
	VM_RECEIVE_MESSAGE, /* which may bring descriptors that carry another process's lock */
	VM_RECEIVE_MESSAGES,
	VM_RECEIVE_DESCRIPTOR,
	VM_LIMIT, /* on addresses or threads */
	VM_SET_NUMA_POLICY,
	VM_FILTER_CALLS,
	VM_UNSHARE, /* parts the thread from the files, folders or namespaces of the others */
	VM_FORK,
	VM_END_THREAD,
};

/* Where a call has its ranges. */
enum vm_operand {
	VM_NO_RANGE,
	VM_RANGE,	 /* an address and a length */
	VM_RANGE_STRUCT, /* a pointer to those two */
	VM_RANGE_VECTOR, /* a pointer to such pairs, and their number */
};

struct vm_call {
	enum vm_effect effect : 8;
	enum vm_operand operand : 8;
	unsigned first : 8; /* the argument at which the operand begins */
};

struct vm_call vm_decode(long number, const long args[6]);

/* Whether it is a memory, lock, pinning or forking call, which code must not make inline. */
bool vm_must_be_seen(long number);

/* Reads the call's range number `index`. False past the last, and if the kernel would fault. */
bool vm_call_range(struct vm_call call, const long args[6], size_t index, uintptr_t *start,
		   size_t *length);

#endif
