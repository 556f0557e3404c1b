/* SPDX-License-Identifier: MIT */
#include "intercept/untouched.h"

#include "lazy/discard.h"
#include "lazy/ranges.h"
#include "sys/memory.h"
#include "sys/task.h"

#include <fcntl.h>
#include <linux/mempolicy.h>

static struct range find(struct range range)
{
	struct range reused = lazy_find_reused(range), kept = discard_find_kept(range);

	return !kept.end || (reused.end && reused.start < kept.start) ? reused : kept;
}

/* Through /proc, which reads a page whatever its protection. */
static bool is_blank(long fd, uintptr_t page)
{
	char part[KIB] = "";

	for (uintptr_t at = page; at < page + os_page_size(); at += KIB) {
		if (os_syscall(SYS_pread64, fd, part, KIB, at) != KIB || part[0] ||
		    memcmp(part, part + 1, KIB - 1) != 0)
			return false;
	}
	return true;
}

/* Reading an absent page would fault it in. */
static bool may_be_resident(uintptr_t page)
{
	unsigned char resident = 1;

	if (os_feature_allowed(OS_MINCORE))
		os_syscall(SYS_mincore, page, 1, &resident);
	return resident & 1;
}

static void *drop_blank_pages(void *argument)
{
	long fd = os_syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
	struct range range = *(struct range *)argument;

	for (struct range part; fd >= 0 && (part = find(range)).end; range.start = part.end) {
		for (uintptr_t page = part.start; page < part.end; page += os_page_size()) {
			if (may_be_resident(page) && is_blank(fd, page))
				os_syscall(SYS_madvise, page, os_page_size(), MADV_DONTNEED);
		}
	}
	if (fd >= 0)
		os_syscall(SYS_close, fd);
	return NULL;
}

void untouched_before_register(struct range range)
{
	uint64_t signals;

	if (!find(range).end)
		return;
	signals = os_block_signals();
	os_with_own_descriptors(drop_blank_pages, &range);
	os_restore_signals(signals);
}

void untouched_before_mbind(struct range range, const long args[6])
{
	if (find(range).end &&
	    !os_syscall(SYS_mbind, args[0], args[1], args[2], args[3], args[4], MPOL_MF_MOVE))
		lazy_turn_off(MAPPINGS, PASS_KIND);
}
