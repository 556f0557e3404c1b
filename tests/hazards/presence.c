/* SPDX-License-Identifier: MIT */
/* A new mapping has no pages, and a discarded one has none left. Some calls can tell. */
#include "hazard.h"

#include <linux/filter.h>
#include <linux/mempolicy.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#define PAGES 8

static char *map_reused(void)
{
	char *first = mmap(NULL, PAGES * page, RW, ANON, -1, 0), *second;

	CHECK(!munmap(memset(first, 1, PAGES * page), PAGES * page));
	second = mmap(NULL, PAGES * page, RW, ANON, -1, 0);
	CHECK(second != MAP_FAILED && (!reusing || second == first));
	return second;
}

static int open_userfaultfd(void)
{
	int fd = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);

	skip_unless(fd >= 0 && !ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }),
		    "userfaultfd");
	return fd;
}

/* Only the second page has been written, so all the others can be filled. */
static void only_written_page_is_there(int fd, char *memory)
{
	struct uffdio_register request = { { (uintptr_t)memory, PAGES * page },
					   UFFDIO_REGISTER_MODE_MISSING,
					   0 };

	CHECK(!ioctl(fd, UFFDIO_REGISTER, &request));
	for (size_t i = 0; i < PAGES; i++) {
		struct uffdio_zeropage fill = { { (uintptr_t)memory + i * page, page }, 0, 0 };

		CHECK(!ioctl(fd, UFFDIO_ZEROPAGE, &fill) == (i != 1));
	}
}

HAZARD(userfaultfd_hears_of_every_first_touch, 0)
{
	char *reused, *protected, *moved, *discarded = map_filled(PAGES * page, 1), *later;
	int fd;

	reused = map_reused();
	protected = map_reused();
	moved = map_reused();
	CHECK(!madvise(discarded, PAGES * page, MADV_DONTNEED));
	reused[page + 9] = protected[page + 9] = moved[page + 9] = discarded[page + 9] = 7;
	CHECK(!mprotect(protected, PAGES * page, PROT_NONE));
	moved = mremap(moved, PAGES * page, 2 * PAGES * page, MREMAP_MAYMOVE);
	unmap_deferred(map_filled(PAGES * page, 1), PAGES * page);

	fd = open_userfaultfd();
	only_written_page_is_there(fd, reused);
	only_written_page_is_there(fd, protected);
	only_written_page_is_there(fd, moved);
	only_written_page_is_there(fd, discarded);
	CHECK(reused[page + 9] == 7 && moved[page + 9] == 7 && discarded[page + 9] == 7);

	/* From now on, even a page that was touched with a zero is told from the others. */
	later = mmap(NULL, PAGES * page, RW, ANON, -1, 0);
	later[page] = 0;
	only_written_page_is_there(fd, later);
	CHECK(ioctl(fd, UFFDIO_REGISTER, (void *)16) == -1 && errno == EFAULT);
}

HAZARD(populated_mapping_has_every_page, 0)
{
	char *first = map_reused(), *second;

	CHECK(!unseen(SYS_madvise, first, PAGES * page, MADV_DONTNEED, 0));
	unmap_deferred(first, PAGES * page);
	second = mmap(NULL, PAGES * page, RW, ANON | MAP_POPULATE, -1, 0);
	CHECK(resident_bytes(second, PAGES * page) == PAGES * page);
	unmap_promptly(second, PAGES * page);
}

/* On the last node, which is another one than ours on a machine with several. */
HAZARD(new_policy_places_every_untouched_page, 0)
{
	unsigned long nodes = 0, last;
	char *memory;
	int node = -1;

	skip_unless(!syscall(SYS_get_mempolicy, NULL, &nodes, 64L, NULL, MPOL_F_MEMS_ALLOWED),
		    "NUMA policies");
	last = 1UL << (63 - __builtin_clzl(nodes));
	CHECK(!sched_setaffinity(0, sizeof(long), (cpu_set_t *)&(long){ 1 }) || errno == EINVAL);
	memory = map_reused();
	memory[page] = 7;
	CHECK(!syscall(SYS_mbind, memory, PAGES * page, (long)MPOL_BIND, &last, 64L, 0L));
	memory[0] = 1;
	CHECK(!syscall(SYS_get_mempolicy, &node, NULL, 0L, memory, MPOL_F_NODE | MPOL_F_ADDR));
	CHECK(1UL << node == last && memory[page] == 7);

	/* From then on a new mapping has no pages to move. */
	CHECK(!munmap(map_filled(PAGES * page, 1), PAGES * page));
	CHECK(!resident_bytes(mmap(NULL, PAGES * page, RW, ANON, -1, 0), PAGES * page));
}

static char *_Atomic to_write;

static void *write_each_page(void *unused)
{
	for (uint64_t random = 0;; to_write = NULL) {
		while (!to_write)
			sched_yield();
		for (size_t i = 0; i < PAGES; i++) {
			for (volatile uint32_t pause = next_random(&random) % 2000; pause; pause--)
				;
			to_write[i * page + 100] = 7;
		}
	}
	return unused;
}

static void *page_out_for_ever(void *unused)
{
	for (;; sched_yield())
		unseen(SYS_madvise, to_write, PAGES * page, MADV_PAGEOUT, 0);
	return unused;
}

/* Even while the kernel reclaims those pages. */
HAZARD(write_that_races_a_change_is_kept, 0)
{
	start_thread(write_each_page, NULL);
	start_thread(page_out_for_ever, NULL);
	for (int round = 0; round < 2000; round++) {
		char *memory = map_reused();

		to_write = memory;
		if (round == 1999)
			syscall(SYS_mbind, memory, PAGES * page, (long)MPOL_LOCAL, NULL, 0L, 0);
		else if (round % 2)
			CHECK(!madvise(memory, PAGES * page, MADV_WIPEONFORK));
		else
			mprotect(memory, PAGES * page, RW | PROT_EXEC);
		while (to_write)
			sched_yield();
		for (size_t i = 0; i < PAGES; i++)
			CHECK(memory[i * page + 100] == 7);
		CHECK(!syscall(SYS_munmap, memory, PAGES * page));
	}
}

static bool is_zeroed_in_place(char *memory)
{
	CHECK(!madvise(memset(memory, 1, page), page, MADV_DONTNEED));
	return resident_bytes(memory, page) && is_filled(memory, page, 0);
}

/* Allocators name their arenas, give hints, commit what is writable already, and probe features. */
HAZARD(harmless_calls_leave_madvise_in_place, 0)
{
	bool in_place = getenv("ECOTLB_MADVISE") && !getenv("ECOTLB_DISABLE");
	char *arena = mmap(remote_address(), PAGES * page, RW, ANON | MAP_NORESERVE, -1, 0);

	prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, arena, PAGES * page, "arena");
	CHECK(!madvise(arena, PAGES * page, MADV_DONTDUMP) && !mprotect(arena, PAGES * page, RW));
	CHECK(madvise(arena, PAGES * page, 9999) && mlock2(arena, PAGES * page, 0x80) &&
	      syscall(SYS_mbind, arena, PAGES * page, 9999L, NULL, 0L, 0) &&
	      mprotect(arena + 1, page, PROT_NONE));
	CHECK(is_zeroed_in_place(arena) == in_place);

	/* A guard page counts for itself alone. */
	CHECK(!mprotect(arena + page, page, PROT_NONE) &&
	      !madvise(arena + page, page, MADV_DONTNEED));
	CHECK(is_zeroed_in_place(arena + 2 * page) == in_place);
}

HAZARD(zeroing_in_place_makes_no_madvise_call, 0)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };
	char *memory = mmap(NULL, PAGES * page, RW, ANON, -1, 0);

	CHECK(!madvise(memset(memory, 1, page), page, MADV_DONTNEED));
	memset(memory, 1, PAGES * page);
	if (getenv("ECOTLB_MADVISE"))
		skip_unless(
			!prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) &&
				!unseen(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&filter, 0),
			"seccomp filters");
	CHECK(!madvise(memory, PAGES * page, MADV_DONTNEED));
	_exit(!is_filled(memory, PAGES * page, 0));
}
