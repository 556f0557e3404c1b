/* SPDX-License-Identifier: MIT */
/* Mappings, and system calls on their memory. */
#include "cases.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define UNMAPPED (SIGSEGV * 100 + SEGV_MAPERR)
#define PROTECTED (SIGSEGV * 100 + SEGV_ACCERR)
#define PAST_END (SIGBUS * 100 + BUS_ADRERR)

static void store_one(void *page)
{
	*(volatile char *)page = 1;
}

static void expect_zero(void *page)
{
	CHECK(!*(volatile char *)page);
}

static void expect_protected(void *page)
{
	CHECK(fault_of(page, true) == PROTECTED);
}

CASE(parts_of_mappings_are_unmapped)
{
	char *memory = memset(map(8), 7, 8 * PAGE);

	CHECK(!munmap(memory + PAGE, PAGE) && !munmap(memory + 3 * PAGE, 1));
	CHECK(fault_of(memory + PAGE, false) == UNMAPPED && memory[2 * PAGE] == 7);
	CHECK(mprotect(memory + 3 * PAGE, 2 * PAGE, PROT_READ) && errno == ENOMEM);
	CHECK(madvise(memory, 3 * PAGE, MADV_DONTNEED) && errno == ENOMEM && !memory[0] &&
	      !memory[2 * PAGE]);
	CHECK(!munmap(memory, 6 * PAGE) && memory[6 * PAGE] == 7);
	CHECK(munmap(memory + 1, PAGE) && errno == EINVAL && munmap(memory, 0) && errno == EINVAL);
	CHECK(mmap(NULL, 0, RW, ANON, -1, 0) == MAP_FAILED && errno == EINVAL);
	CHECK(mmap(NULL, PAGE, RW, MAP_SHARED, 77, 0) == MAP_FAILED && errno == EBADF);
	CHECK(mmap(NULL, 1ULL << 60, RW, ANON, -1, 0) == MAP_FAILED && errno == ENOMEM);
}

CASE(protection_reaches_other_threads)
{
	char *memory = map(1);

	for (int prot = PROT_NONE; prot <= PROT_READ; prot++) {
		helper_call(store_one, memory);
		CHECK(!mprotect(memory, PAGE, prot));
		helper_call(expect_protected, memory);
		CHECK(fault_of(memory, false) == (prot ? 0 : PROTECTED));
		CHECK(!mprotect(memory, PAGE, RW) && *memory == 1);
	}
}

CASE(static_data_can_be_protected)
{
	static char data[64 * PAGE] __attribute__((aligned(PAGE)));
	char *page = data + 32 * PAGE;

	helper_call(store_one, page);
	CHECK(*page == 1 && !mprotect(page, PAGE, PROT_READ));
	helper_call(expect_protected, page);
	CHECK(!mprotect(page, PAGE, RW) && !madvise(page, PAGE, MADV_DONTNEED));
	helper_call(expect_zero, page);
}

/* As an allocator does, which hands a purged page to another thread. */
CASE(discarded_page_is_zero_and_keeps_new_writes)
{
	char *memory = map(1);

	for (int i = 0; i < 200; i++) {
		helper_call(store_one, memory);
		CHECK(*memory == 1 && !madvise(memory, PAGE, MADV_DONTNEED));
		if (i % 2)
			helper_call(expect_zero, memory);
	}
}

CASE(fixed_mapping_replaces_at_once)
{
	char *memory = map(3), *page = memory + PAGE;

	for (int i = 0; i < 6; i++) {
		helper_call(store_one, page);
		CHECK(i % 2 || !munmap(page, PAGE));
		CHECK(mmap(page, PAGE, RW, ANON | MAP_FIXED, -1, 0) == page);
		helper_call(expect_zero, page);
	}
	CHECK(mmap(page, PAGE, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED &&
	      errno == EEXIST);
}

CASE(remapping_keeps_the_contents)
{
	char *memory = memset(map(4), 5, 4 * PAGE), *target = map(2), *moved;

	helper_call(store_one, memory);
	CHECK(mremap(memory, 2 * PAGE, 3 * PAGE, 0) == MAP_FAILED && errno == ENOMEM);
	moved = mremap(memory, 2 * PAGE, 64 * PAGE, MREMAP_MAYMOVE);
	CHECK(moved != MAP_FAILED && *moved == 1 && moved[PAGE] == 5 && !moved[63 * PAGE]);
	CHECK(fault_of(memory, false) == UNMAPPED && memory[2 * PAGE] == 5);
	CHECK(mremap(moved, 64 * PAGE, 3 * PAGE, 0) == moved &&
	      fault_of(moved + 3 * PAGE, false) == UNMAPPED);
	CHECK(mremap(moved, 3 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target &&
	      target[PAGE] == 5);
}

CASE(heap_comes_back_as_zeros)
{
	char *page;

	helper_call(store_one, map(1));
	page = (char *)round_up((uintptr_t)sbrk(0), PAGE);
	for (int i = 0; i < 20; i++) {
		CHECK(!brk(page + PAGE));
		helper_call(expect_zero, page);
		helper_call(store_one, page);
		CHECK(!brk(page) && fault_of(page, false) == UNMAPPED);
	}
}

CASE(shared_and_private_files)
{
	int fd = make_file(3), other = open("file", O_RDONLY);
	char *shared = mmap(NULL, 4 * PAGE, RW, MAP_SHARED, fd, 0), byte;
	char *private = mmap(NULL, 3 * PAGE, RW, MAP_PRIVATE, other, PAGE);
	char *viewed = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, other, 0);

	CHECK(!close(other) && shared[2 * PAGE] == 3 && private[0] == 2);
	helper_call(store_one, shared + PAGE);
	CHECK(pread(fd, &byte, 1, PAGE) == 1 && byte == 1 && private[0] == 1);
	helper_call(store_one, private + PAGE);
	CHECK(private[PAGE] == 1 && private[PAGE + 1] == 3 && shared[2 * PAGE] == 3);
	CHECK(!madvise(private, 2 * PAGE, MADV_DONTNEED) && private[PAGE] == 3);
	CHECK(pwrite(fd, "x", 1, 0) == 1 && *shared == 'x' && *viewed == 'x' &&
	      !msync(shared, 3 * PAGE, MS_SYNC));
	CHECK(mprotect(viewed, PAGE, RW) && errno == EACCES);
	CHECK(fault_of(shared + 3 * PAGE, false) == PAST_END &&
	      fault_of(private + 2 * PAGE, true) == PAST_END);
	CHECK(!ftruncate(fd, 4 * PAGE) && !shared[3 * PAGE]);
}

CASE(mapped_files_leave_the_descriptors_alone)
{
	int first = dup(0), fd;

	helper_call(store_one, map(1));
	CHECK(!close(first));
	for (int i = 0; i < 3000; i++) {
		char *page;

		unlink("file");
		fd = make_file(1);
		page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);
		CHECK(fd == first && page != MAP_FAILED &&
		      !syscall(SYS_close_range, first, ~0U, 0));
		CHECK(*page == 1 && !munmap(page, PAGE));
	}
}

static void *read_and_sleep(void *page)
{
	CHECK(*(volatile char *)page == 1);
	pause();
	return NULL;
}

CASE(file_locks_end_as_on_linux)
{
	struct flock lock = { .l_type = F_WRLCK };
	int fd = make_file(1);
	char *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);

	CHECK(!fcntl(fd, F_SETLK, &lock) && !munmap(page, PAGE) && !munmap(map(1), PAGE));
	CHECK(!fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type == F_WRLCK && !close(fd) &&
	      !unlink("file"));

	fd = make_file(1);
	page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
	start(read_and_sleep, page);
	helper_call(store_one, map(1));
	CHECK(!flock(fd, LOCK_EX) && !usleep(100000) && !close(fd) && !munmap(page, PAGE));
	CHECK(!flock(open("file", O_RDONLY), LOCK_EX));
}

CASE(written_program_can_be_run_once_it_is_unmapped)
{
	const char text[] = "#!/bin/sh\nexit 6\n";
	int fd = open("program", O_RDWR | O_CREAT | O_CLOEXEC, 0700);
	char *page = mmap(NULL, PAGE, RW, MAP_SHARED, fd, 0);
	pid_t child;

	helper_call(store_one, map(1));
	CHECK(!ftruncate(fd, sizeof(text)) && memcpy(page, text, sizeof(text)));
	CHECK(!munmap(page, PAGE) && !close(fd));
	CHECK(!posix_spawn(&child, "./program", NULL, NULL, (char *[]){ "program", NULL }, NULL));
	CHECK(WEXITSTATUS(status_of(child)) == 6);
}

static void *use_libm(void *unused)
{
	void *library = dlopen("libm.so.6", RTLD_NOW);

	CHECK(library && ((double (*)(double))dlsym(library, "cbrt"))(-8) == -2);
	return unused;
}

CASE(code_is_loaded_and_generated)
{
	char *code = memcpy(map(1), "\xb8\x2a\0\0\0\xc3", 6);
	pid_t child;

	join(start(use_libm, NULL));
	use_libm(NULL);
	CHECK(!mprotect(code, PAGE, PROT_READ | PROT_EXEC) && ((int (*)(void))code)() == 42);
	child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
	if (!child)
		_exit(mprotect(code, PAGE, PROT_READ) ?: ((int (*)(void))code)()); /* NOLINT */
	CHECK(WTERMSIG(status_of(child)) == SIGSEGV);
}

/* More than any TLB of the tests holds. */
CASE(calls_reach_large_buffers)
{
	const size_t pages = 3000;
	char *from = map(pages), *to = map(pages);
	struct iovec parts[] = { { to + 1, 5 }, { to + 6, pages * PAGE - 6 } };
	int fd = make_file(0);

	for (size_t i = 0; i < pages * PAGE; i += 97)
		from[i] = (char)i;
	CHECK(write(fd, from, pages * PAGE) == pages * PAGE);
	CHECK(preadv(fd, parts, 2, 1) == pages * PAGE - 1 && !memcmp(from, to, pages * PAGE));
	CHECK(!mprotect(to + PAGE, PAGE, PROT_READ) && pread(fd, to, 2 * PAGE, 0) == PAGE);
	CHECK(!mprotect(to, PAGE, PROT_NONE));
	CHECK(pread(fd, to, 9, 0) == -1 && errno == EFAULT && write(fd, to, 9) == -1 &&
	      errno == EFAULT);
	CHECK(open(to, O_RDONLY) == -1 && errno == EFAULT && syscall(SYS_fstat, fd, 8) &&
	      errno == EFAULT);
}

CASE(descriptors_pass_through_sockets)
{
	struct msghdr *header = (void *)map(1);
	struct cmsghdr *control = (void *)map(1);
	struct iovec *part = (void *)map(1);
	int pair[2], *fd = (int *)CMSG_DATA(control);

	CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	*part = (struct iovec){ memcpy(map(1), "hello", 6), 6 };
	*control = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	*header = (struct msghdr){ .msg_iov = part, 1, control, CMSG_SPACE(sizeof(int)) };
	*fd = make_file(1);
	CHECK(sendmsg(pair[0], header, 0) == 6);
	*part = (struct iovec){ map(1), 2 };
	CHECK(recvmsg(pair[1], header, 0) == 2 && !strcmp(part->iov_base, "he"));
	CHECK(header->msg_flags == MSG_TRUNC && header->msg_iov == part && *fd > pair[1] + 1);
}

#define HANDING_THREADS 3

/* On one CPU, the threads could run one after another. A spin, unlike a sleep, keeps the TLB. */
static void wait_for_the_others(int round)
{
	static _Atomic int arrivals;

	arrivals++;
	while (arrivals < HANDING_THREADS * round)
		continue;
}

static void *hand_over(void *seed)
{
	static uint64_t *_Atomic slots[8];
	uint64_t random = (uintptr_t)seed;

	for (int i = 0; i < 500; i++) {
		size_t pages = 1 + next_random(&random) % (i % 16 ? 4 : 50);
		uint64_t *mine = (uint64_t *)map(pages), *old;

		for (size_t at = 0; at < pages * PAGE / 8; at += PAGE / 8)
			CHECK(!mine[at] && (mine[at] = pages));
		if (i % 100 == 0)
			wait_for_the_others(i / 100 + 1);
		old = atomic_exchange(&slots[next_random(&random) % 8], mine);
		if (!old)
			continue;
		pages = *old;
		CHECK(old[(pages - 1) * PAGE / 8] == pages);
		CHECK(i % 5 || (!madvise(old, PAGE, MADV_DONTNEED) && !*old));
		CHECK(i % 7 || !mprotect(old, PAGE, PROT_READ));
		CHECK(!munmap(old, pages * PAGE));
	}
	return NULL;
}

CASE(threads_free_what_others_have_written)
{
	pthread_t threads[HANDING_THREADS];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start(hand_over, (void *)((i + 1) << 32));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		join(threads[i]);
}
