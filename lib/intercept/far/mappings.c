/* SPDX-License-Identifier: MIT */
#include "intercept/far/mappings.h"

#include "intercept/far/process.h"
#include "lazy/mapping.h"
#include "sys/memory.h"

#include <sys/shm.h>

#define NEVER_FAR (MAP_GROWSDOWN | MAP_HUGETLB | MAP_LOCKED | MAP_STACK)

static long map(uintptr_t address, const long args[6], int flags)
{
	return os_syscall(SYS_mmap, address, args[1], args[2], flags, args[4], args[5]);
}

static long remap(struct pager *pager, const long args[6])
{
	long result;

	far_saw_change();
	result = pager_call(pager, PAGER_MREMAP, args);
	/* It is far only in part, or has outgrown the store. */
	if ((result == -EFAULT || result == -ENOSPC) && far_owner_of(args[0], args[1]) &&
	    !far_disown(args[0], args[1])) {
		far_left_local(args[2], result == -ENOSPC);
		result = pager_call(pager, PAGER_MREMAP, args);
	}
	return result == -ENOSPC ? -ENOMEM : result;
}

static bool overlap(uintptr_t a, uintptr_t b, size_t length)
{
	return a < b + length && b < a + length;
}

/* Anywhere but on the target, which may have holes. */
static long map_apart(const long args[6], int flags)
{
	size_t length = round_up(args[1], os_page_size());
	long place = map(0, args, flags & ~MAP_FIXED);
	long room;

	if (os_failed(place) || !overlap(place, args[0], length))
		return place;
	os_syscall(SYS_munmap, place, length);
	/* Since the target is partly mapped, one half of this is clear of it. */
	room = map(0, (const long[6]){ 0, 2 * (long)length, PROT_NONE, 0, -1 },
		   MAP_PRIVATE | MAP_ANONYMOUS);
	if (os_failed(room))
		return room;
	place = overlap(room, args[0], length) ? room + (long)length : room;
	os_syscall(SYS_munmap, place == room ? room + length : (size_t)room, length);
	return map(place, args, flags);
}

/* The pager cannot use the caller's descriptors, so it moves a new mapping over the old. */
static long replace(struct pager *pager, const long args[6], int flags)
{
	long place = map_apart(args, flags), result;

	if (os_failed(place))
		return place;
	result = remap(pager, (const long[6]){ place, args[1], args[1],
					       MREMAP_MAYMOVE | MREMAP_FIXED, args[0] });
	if (os_failed(result))
		os_syscall(SYS_munmap, place, args[1]);
	return result;
}

bool far_mmap(const long args[6], size_t smallest, long *result)
{
	int flags = (int)args[3];
	bool replaces = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED;
	struct pager *old = replaces ? far_owner_of(args[0], args[1]) : NULL, *new = NULL;

	if ((size_t)args[1] >= smallest && !(args[2] & PROT_EXEC) &&
	    (flags & (MAP_TYPE | MAP_ANONYMOUS | NEVER_FAR)) == (MAP_PRIVATE | MAP_ANONYMOUS))
		new = far_started();
	if (!old && !new)
		return false;
	if (new)
		flags &= ~MAP_POPULATE;
	*result = old ? replace(old, args, flags) : map(args[0], args, flags);
	if (new && !os_failed(*result))
		far_adopt(new, *result, args[1], args[2] & PROT_WRITE);
	return true;
}

static bool far_munmap(uintptr_t start, size_t length, long *result)
{
	struct pager *pager = start % os_page_size() ? NULL : far_owner_of(start, length);

	if (pager)
		*result = pager_ask(pager, PAGER_MUNMAP, (long)start, (long)length);
	return pager;
}

static bool far_mremap(const long args[6], long *result)
{
	struct pager *pager = far_owner_of(args[0], args[1]);

	if (!pager && args[3] & MREMAP_FIXED)
		pager = far_owner_of(args[4], args[2]);
	if (pager)
		*result = remap(pager, args);
	return pager;
}

static bool advise(enum vm_effect effect, const long args[6], long *result)
{
	struct pager *pager = args[0] % os_page_size() ? NULL : far_owner_of(args[0], args[1]);

	if (!pager)
		return false;
	if (effect == VM_PREFETCH)
		pager_ask(pager, PAGER_PREFETCH, args[0], args[1]);
	else if (effect == VM_DISCARD)
		*result = pager_ask(pager, PAGER_DISCARD, args[0], args[1], (int)args[2]);
	/* Far memory does without a paging hint. */
	return effect != VM_PREFETCH;
}

static bool disown_ranges(struct vm_call call, const long args[6], long *result)
{
	uintptr_t start;
	size_t length;

	for (size_t i = 0;
	     far_running() && !*result && vm_call_range(call, args, i, &start, &length); i++)
		*result = far_disown(start, length);
	return *result;
}

static bool protect(struct vm_call call, const long args[6], long *result)
{
	struct pager *pager = far_owner_of(args[0], args[1]);

	/* The pager can tell the other protections apart, when it puts a pinned page back. */
	if (!pager || args[2] & ~(long)(PROT_READ | PROT_WRITE))
		return pager && disown_ranges(call, args, result);
	*result = pager_call(pager, PAGER_MPROTECT, args);
	return true;
}

bool far_call(struct vm_call call, const long args[6], long *result)
{
	if (call.operand == VM_RANGE && call.effect >= VM_LABEL && call.effect != VM_PAGING_HINT &&
	    call.effect < VM_MAP && far_owner_of(args[call.first], args[call.first + 1]))
		far_saw_change();
	switch (call.effect) {
	case VM_UNMAP:
		return far_munmap(args[0], args[1], result);
	case VM_REMAP:
		return far_mremap(args, result);
	case VM_PREFETCH:
		return call.operand == VM_RANGE && advise(call.effect, args, result);
	case VM_DISCARD:
	case VM_PAGING_HINT:
		return call.operand == VM_RANGE ? advise(call.effect, args, result)
						: disown_ranges(call, args, result);
	case VM_PROTECT:
		return protect(call, args, result);
	case VM_ALTER:
	case VM_LOCK:
	case VM_WATCH_FAULTS:
		return disown_ranges(call, args, result);
	case VM_ATTACH:
		if (args[2] & SHM_REMAP)
			far_stop("it replaces a mapping by shmat()");
		return false;
	case VM_FORK:
		return (*result = far_fork_error());
	case VM_LOCK_ALL:
		far_stop("it locks its memory");
		return false;
	default:
		return false;
	}
}

long far_program_mmap(const long args[6], bool may_adopt)
{
	long result = 0;

	if (args[3] & MAP_FIXED)
		lazy_restrict(lazy_pages(args[0], args[1]), POLICY_SYNC);
	/* Held blocks take room in the store. */
	if (may_adopt && (size_t)args[1] >= FAR_THRESHOLD && far_running())
		heaps_flush(BLOCKS);
	if (far_mmap(args, may_adopt ? FAR_THRESHOLD : SIZE_MAX, &result))
		return result;
	return lazy_mmap(args, true);
}

bool far_program_call(struct vm_call call, const long args[6], long *result)
{
	/* A block that the program unmaps a part of is not reused. Other changes end all reuse. */
	if (call.effect == VM_UNMAP)
		lazy_restrict(lazy_pages(args[0], args[1]), POLICY_SYNC);
	return far_call(call, args, result);
}
