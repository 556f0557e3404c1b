/* SPDX-License-Identifier: MIT */
/* Code that makes its system calls inline, where no hook sees them. */
#include "hazard.h"

#include <dlfcn.h>
#include <sys/uio.h>

typedef long call(long number, long a, long b, long c, long d, long e);

static call *load(const char *library)
{
	call *function = dlsym(dlopen(library, RTLD_NOW), "call");

	CHECK(function);
	return function;
}

static bool block_is_held(void)
{
	char *block = malloc(20 * MIB);
	volatile uintptr_t address = round_up((uintptr_t)block, page);

	free(block);
	return is_mapped((void *)address);
}

/* A file takes the place of anonymous memory that was live or freed when the code was loaded. */
static void file_keeps_its_bytes(const char *library)
{
	char *live = map(page), *freed = map(page), byte = 0;
	call *inline_call;
	int fd;

	write_file("data", page, 7);
	fd = open("data", O_RDWR);
	CHECK(!munmap(freed, page));
	inline_call = load(library);
	CHECK(!lazy || !is_mapped(freed));
	CHECK(inline_call(SYS_mmap, (long)live, (long)page, RW, MAP_SHARED | MAP_FIXED, fd) ==
	      (long)live);
	unmap_promptly(live, page);
	churn(300);
	CHECK(read(fd, &byte, 1) == 1 && byte == 7);
	warm_up();
	unmap_promptly(map(page), page);
	CHECK(block_is_held() == reusing);
}

HAZARD(inline_call_in_a_later_library, 0)
{
	file_keeps_its_bytes("libinline-mmap.so");
}

HAZARD(inline_call_behind_a_wrapper, 0)
{
	file_keeps_its_bytes("libinline-any.so");
}

HAZARD(inline_call_in_an_earlier_library, COLD)
{
	load("libinline-mmap.so");
	warm_up();
	unmap_promptly(map(page), page);
	CHECK(block_is_held() == reusing);
}

HAZARD(deleted_library_may_do_anything, COLD)
{
	CHECK(!system("cp " TESTS_DIR "/plugins/libinline-any.so ."));
	load("./libinline-any.so");
	CHECK(!unlink("libinline-any.so"));
	warm_up();
	unmap_promptly(map(page), page);
}

HAZARD(harmless_inline_call_changes_nothing, 0)
{
	CHECK(load("libinline-getpid.so")(0, 0, 0, 0, 0, 0) == getpid());
	unmap_deferred(map(page), page);
}

HAZARD(inline_vmsplice_of_a_block, COLD)
{
	call *inline_call = load("libinline-vmsplice.so");
	char *block = memset(malloc(40 * MIB), 1, 2 * page), *received = map(page);
	struct iovec data = { block, page };
	int ends[2];

	CHECK(!pipe(ends) && inline_call(0, ends[1], (long)&data, 1, 0, 0) == (long)page);
	free(block);
	free(memset(malloc(40 * MIB), 2, 2 * page));
	CHECK(read(ends[0], received, page) == (long)page && is_filled(received, page, 1));
}

static _Atomic bool opening;

static void *reopen_for_ever(void *unused)
{
	int first = open("/dev/null", O_RDONLY);

	for (;; opening = true)
		CHECK(!close(first) && open("/dev/null", O_RDONLY) == first);
	return unused;
}

/* The search for such code reads files, and must take no number from the program's table. */
HAZARD(search_takes_no_descriptor, COLD)
{
	start_thread(reopen_for_ever, NULL);
	CHECK_EVENTUALLY(opening);
	warm_up();
	unmap_deferred(map(page), page);
}

HAZARD(search_ends_no_record_lock, ALONE | COLD | DEFAULT_EPOCH)
{
	struct flock lock = { .l_type = F_RDLCK };
	int fd = open("/proc/self/exe", O_RDONLY);

	CHECK(!fcntl(fd, F_SETLK, &lock));
	warm_up();
	unmap_deferred(map(page), page);
	lock.l_type = F_WRLCK;
	CHECK(!fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type == F_RDLCK);
}
