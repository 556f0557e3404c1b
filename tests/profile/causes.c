/* SPDX-License-Identifier: MIT */
/*
 * Causes a known number of shootdowns, each kind from a function of its own, beside a busy thread.
 *
 *   causes [WORK COUNT | name NAME | wait FILE]...
 */
#include "../check.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "sys/spinners.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define RW (PROT_READ | PROT_WRITE)
#define ANON (MAP_PRIVATE | MAP_ANONYMOUS)
#define HUGE_PAGE (2 * MIB)
#define ADVICE_COLLAPSE 25

#define WORK __attribute__((noinline)) static void

static struct os_spinners *spinner;
static size_t page;
static char *kept, *file_page;

/* So that no page table is freed, which would make a full flush. */
static char *touched(size_t pages)
{
	CHECK(mmap(kept + page, pages * page, RW, ANON | MAP_FIXED, -1, 0) == kept + page);
	return memset(kept + page, 1, pages * page);
}

WORK by_munmap(void)
{
	CHECK(!munmap(touched(3), 3 * page));
}

WORK by_madvise(void)
{
	*kept = 1;
	CHECK(!madvise(kept, page, MADV_DONTNEED));
}

WORK by_mprotect(void)
{
	*kept = 1;
	CHECK(!mprotect(kept, page, PROT_NONE));
	CHECK(!mprotect(kept, page, RW));
}

WORK by_mremap(void)
{
	static char *at;

	at = at ?: touched(1);
	at = mremap(at, page, page, MREMAP_MAYMOVE | MREMAP_FIXED,
		    at == kept + page ? at + page : kept + page);
	CHECK(at != MAP_FAILED);
}

/* The same call at the same depth, which only the return address tells from the other. */
WORK by_mremap_too(void)
{
	static char *at;

	at = at ?: mmap(kept + 8 * page, page, RW, ANON | MAP_FIXED | MAP_POPULATE, -1, 0);
	at = mremap(at, page, page, MREMAP_MAYMOVE | MREMAP_FIXED,
		    at == kept + 8 * page ? at + page : kept + 8 * page);
	CHECK(at != MAP_FAILED);
}

WORK by_brk(void)
{
	char *start = sbrk(2 * (intptr_t)page);

	start[2 * page - 1] = 1;
	CHECK(!brk(start));
}

WORK by_copy_on_write(void)
{
	volatile char *fresh = mmap(NULL, page, RW, ANON, -1, 0);

	/* Apart, or clang makes one instruction of the read and the write. */
	(void)*fresh;
	*fresh = 1;
}

WORK by_fork(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	CHECK(waitpid(child, NULL, 0) == child);
}

WORK by_reclaim(void)
{
	CHECK(*(volatile char *)file_page < 2);
	CHECK(!madvise(file_page, page, MADV_PAGEOUT));
}

/* No node is in the empty set, so the page moves even if there is only one. */
WORK by_migration(void)
{
	*kept = 1;
	skip_unless(!syscall(SYS_mbind, kept, page, MPOL_LOCAL, NULL, 0, MPOL_MF_MOVE), "mbind");
}

WORK by_huge_pages(void)
{
	char *start = mmap(NULL, 2 * HUGE_PAGE, RW, ANON, -1, 0);
	char *huge = (char *)round_up((uintptr_t)start, HUGE_PAGE);

	CHECK(!mprotect(huge + page, page, PROT_READ));
	*huge = 1;
	CHECK(!mprotect(huge + page, page, RW));
	skip_unless(!madvise(huge, HUGE_PAGE, ADVICE_COLLAPSE), "MADV_COLLAPSE");
}

WORK by_writeback(void)
{
	*file_page = 1;
	CHECK(!msync(file_page, page, MS_SYNC));
}

WORK by_mmap(void)
{
	CHECK(touched(1));
}

WORK by_free(void)
{
	char *volatile block = malloc(40 * MIB);

	*block = 1;
	free(block);
}

static void *unmap_once(void *unused)
{
	by_munmap();
	return unused;
}

WORK by_threads(void)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, unmap_once, NULL) && !pthread_join(thread, NULL));
}

static void run(const char *name, const char *argument)
{
	static const struct {
		const char *name;
		void (*once)(void);
	} works[] = {
		{ "munmap", by_munmap },
		{ "madvise", by_madvise },
		{ "mprotect", by_mprotect },
		{ "mremap", by_mremap },
		{ "mremap-too", by_mremap_too },
		{ "brk", by_brk },
		{ "copy-on-write", by_copy_on_write },
		{ "fork", by_fork },
		{ "reclaim", by_reclaim },
		{ "migration", by_migration },
		{ "huge-pages", by_huge_pages },
		{ "writeback", by_writeback },
		{ "mmap", by_mmap },
		{ "free", by_free },
		{ "threads", by_threads },
	};

	if (!strcmp(name, "name"))
		CHECK(!prctl(PR_SET_NAME, argument));
	while (!strcmp(name, "wait") && access(argument, F_OK))
		os_sleep_ns(NS_PER_MS);
	for (size_t i = 0; i < ARRAY_SIZE(works); i++) {
		for (long left = strcmp(name, works[i].name) ? 0 : strtol(argument, NULL, 10); left;
		     left--) {
			/* The kernel asks nothing of a CPU that the process has left. */
			os_spinners_await(spinner, 1);
			works[i].once();
		}
	}
}

int main(int argc, char **argv)
{
	int fd = open(TESTS_DIR, O_TMPFILE | O_RDWR, 0600);
	struct os_cpus cpus;

	page = os_page_size();
	skip_unless(!os_allowed_cpus(&cpus) && cpus.count > 1, "a second CPU");
	CHECK(!os_pin_thread(cpus.id[0]));
	kept = mmap(NULL, 2 * HUGE_PAGE, RW, ANON, -1, 0);
	CHECK(!madvise(kept, 2 * HUGE_PAGE, MADV_NOHUGEPAGE));
	kept = (char *)round_up((uintptr_t)kept, HUGE_PAGE);
	*kept = 1;
	if (fd >= 0 && write(fd, "", 1) == 1 && !fsync(fd))
		file_page = mmap(NULL, page, RW, MAP_SHARED, fd, 0);
	spinner = os_spinners_start(cpus.id + 1, 1);
	CHECK(spinner);
	os_spinners_set(spinner, 1);
	for (int i = 1; i + 1 < argc; i += 2)
		run(argv[i], argv[i + 1]);
	_exit(0);
}
