/* SPDX-License-Identifier: MIT */
/* A reused anonymous range must be as good as new, and its old pages of no concern to anyone. */
#include "hazard.h"

#include <dlfcn.h>
#include <linux/mempolicy.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define ADVICE_GUARD_INSTALL 102
#define PAGEMAP_EXCLUSIVE 56

/* What the kernel says of the mapping at an address, less its place and its use of memory. */
static void describe(const char *address, char text[512])
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	char line[256], protection[8], *guard;
	bool inside = false;
	uintptr_t start, end;
	int policy = 0;

	CHECK(smaps);
	syscall(SYS_get_mempolicy, &policy, NULL, 0L, address, (long)MPOL_F_ADDR);
	while (fgets(line, sizeof(line), smaps)) {
		if (sscanf(line, "%lx-%lx %7s", &start, &end, protection) == 3) {
			inside = start <= (uintptr_t)address && (uintptr_t)address < end;
			if (inside)
				snprintf(text, 512, "%s %d %s", protection, policy,
					 strchr(line, '[') ?: "");
		} else if (inside &&
			   (!strncmp(line, "VmFlags", 7) || !strncmp(line, "ProtectionKey", 13))) {
			snprintf(text + strlen(text), 512 - strlen(text), "%s", line);
		}
	}
	fclose(smaps);
	/* "May have guard pages" spreads to neighbours. A real one would fault when filled. */
	if ((guard = strstr(text, " gu ")))
		memmove(guard, guard + 3, strlen(guard + 3) + 1);
}

/* `mark` is given the second page of two, and returns 0 if the kernel has the feature. */
static void leaves_no_trace(long (*mark)(char *address), const char *feature)
{
	char *first = map_filled(2 * page, 1), *second, before[512] = "", after[512] = "";

	describe(first + page, before);
	unmap_deferred(first, 2 * page);
	second = map_filled(2 * page, 2);
	CHECK(!reusing || second == first);

	skip_unless(!mark(second + page), feature);
	CHECK(!munmap(second, 2 * page));
	second = map_filled(2 * page, 3);
	describe(second + page, after);
	CHECK(*before && !strcmp(before, after));
}

static long protect(char *address)
{
	return mprotect(address, page, PROT_READ);
}

static long protect_by_syscall(char *address)
{
	return syscall(SYS_mprotect, address, page, PROT_NONE);
}

static long lock(char *address)
{
	return mlock(address + 10, 1);
}

static long lock_on_fault(char *address)
{
	return mlock2(address, page, MLOCK_ONFAULT);
}

static int advice;

static long advise(char *address)
{
	return madvise(address, page, advice);
}

static long advise_by_posix(char *address)
{
	return posix_madvise(address, page, POSIX_MADV_RANDOM);
}

HAZARD(protection_and_advice_do_not_survive, 0)
{
	static const int lasting[] = { MADV_DONTFORK, MADV_WIPEONFORK, MADV_DONTDUMP,
				       MADV_SEQUENTIAL };

	leaves_no_trace(protect, "mprotect");
	leaves_no_trace(protect_by_syscall, "mprotect");
	leaves_no_trace(lock, "mlock");
	leaves_no_trace(lock_on_fault, "mlock2");
	leaves_no_trace(advise_by_posix, "posix_madvise");
	for (size_t i = 0; i < ARRAY_SIZE(lasting); i++) {
		advice = lasting[i];
		leaves_no_trace(advise, "madvise");
	}
}

HAZARD(guard_pages_do_not_survive, 0)
{
	advice = ADVICE_GUARD_INSTALL;
	leaves_no_trace(advise, "MADV_GUARD_INSTALL");
}

static long advise_by_vector(char *address)
{
	return syscall(SYS_process_madvise, syscall(SYS_pidfd_open, getpid(), 0),
		       &(struct iovec){ address, page }, 1L, MADV_DONTDUMP, 0) < 0;
}

HAZARD(vector_advice_does_not_survive, 0)
{
	leaves_no_trace(advise_by_vector, "process_madvise with any advice");
}

static long bind_to_node(char *address)
{
	return syscall(SYS_mbind, address, page, (long)MPOL_LOCAL, NULL, 0L, 0);
}

HAZARD(numa_policy_does_not_survive, 0)
{
	leaves_no_trace(bind_to_node, "mbind");
}

/* Pages that were placed under one policy of the thread are no good under another. */
HAZARD(thread_with_a_numa_policy_gets_new_pages, 0)
{
	unmap_deferred(map_filled(page, 1), page);
	skip_unless(!syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0L), "NUMA policies");
	unmap_promptly(map_filled(page, 1), page);
	CHECK(!resident_bytes(mmap(NULL, page, RW, ANON, -1, 0), page));
	CHECK(!syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0L));
	unmap_deferred(map(page), page);
}

static long give_key(char *address)
{
	int key = pkey_alloc(0, 0);

	return key < 0 || pkey_mprotect(address, page, RW, key);
}

HAZARD(protection_key_does_not_survive, 0)
{
	leaves_no_trace(give_key, "protection keys");
}

static long give_name(char *address)
{
	return prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME, address, page, "old");
}

/* What can be shown on a kernel without names: the attempt alone keeps the range from reuse. */
HAZARD(named_range_is_not_reused, 0)
{
	char *memory = map(page);

	give_name(memory);
	unmap_deferred(memory, page);
	CHECK(!lazy || map(page) != memory);
}

HAZARD(name_does_not_survive, 0)
{
	leaves_no_trace(give_name, "CONFIG_ANON_VMA_NAME");
}

static long register_faults(char *address)
{
	struct uffdio_register request = { { (uintptr_t)address, page },
					   UFFDIO_REGISTER_MODE_MISSING,
					   0 };
	int fd = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);

	return ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) ||
	       ioctl(fd, UFFDIO_REGISTER, &request);
}

HAZARD(userfaultfd_does_not_survive, 0)
{
	leaves_no_trace(register_faults, "userfaultfd");
}

static char *map_untouched(size_t length)
{
	char *memory = mmap(NULL, length, RW, ANON, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Unlike mincore(), this leaves out the shared zero page. */
static size_t own_bytes(const char *memory, size_t length)
{
	int fd = open("/proc/self/pagemap", O_RDONLY);
	size_t bytes = 0;
	uint64_t entry;

	for (uintptr_t at = (uintptr_t)memory; at < (uintptr_t)memory + length; at += page) {
		CHECK(pread(fd, &entry, sizeof(entry), (off_t)(at / page * sizeof(entry))) > 0);
		bytes += (entry >> PAGEMAP_EXCLUSIVE & 1) * page;
	}
	CHECK(!close(fd));
	return bytes;
}

HAZARD(sparse_range_stays_sparse, 0)
{
	const size_t length = 8 * MIB;

	CHECK(!prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L));
	for (size_t stride = length / 2; stride >= 2 * page; stride /= 4) {
		char *first = map_untouched(length), *second;

		for (size_t offset = page - 1; offset < length; offset += stride)
			first[offset] = 1;
		CHECK(!munmap(first, length));
		second = map_untouched(length);
		CHECK(!reusing || second == first);
		CHECK(own_bytes(second, length) <= length / stride * page);
		CHECK(is_filled(second, length, 0) && !syscall(SYS_munmap, second, length));
	}
}

HAZARD(madvise_acts_at_once, 0)
{
	char *anon = map_filled(page, 1), *private, *shared;
	int fd;

	write_file("data", page, 2);
	fd = open("data", O_RDWR);
	private = memset(mmap(NULL, page, RW, MAP_PRIVATE, fd, 0), 3, page);
	shared = memset(mmap(NULL, page, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 4, page);
	CHECK(!posix_madvise(anon, page, POSIX_MADV_DONTNEED) && is_filled(anon, page, 1));
	CHECK(!madvise(anon, page, MADV_DONTNEED) && is_filled(anon, page, 0));
	CHECK(!madvise(private, page, MADV_DONTNEED) && is_filled(private, page, 2));
	CHECK(!madvise(shared, page, MADV_DONTNEED) && is_filled(shared, page, 4));

	memset(anon, 5, page);
	drain();
	CHECK(is_filled(anon, page, 5) && !madvise(anon, page, MADV_FREE));
	unmap_deferred(anon, page);
	anon = map(page);
	unmap_deferred(anon, page);
	CHECK(madvise(anon, page, MADV_DONTNEED) == -1 && errno == ENOMEM);
}

HAZARD(pages_kept_in_place_stay_under_the_limit, 0)
{
	const size_t length = 96 * MIB, piece = 256 * KIB;
	bool in_place = getenv("ECOTLB_MADVISE");

	CHECK(!prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L));
	/* The second time, the first mapping's pages no longer count. */
	for (int round = 0; round < 2; round++) {
		char *memory = memset(map_untouched(length), 1, length);

		/* The same pages count once. */
		for (int i = 0; i < 1000; i++)
			CHECK(!madvise(memset(memory, 1, piece), piece, MADV_DONTNEED));
		for (size_t at = 0; at < length; at += piece)
			CHECK(!madvise(memory + at, piece, MADV_DONTNEED));
		CHECK(resident_bytes(memory, length) == (in_place ? 56 * MIB : 0));
		CHECK(is_filled(memory, length, 0) && !munmap(memory, length));
	}
}

HAZARD(large_purge_is_done_in_place, 0)
{
	char *memory = map_filled(24 * MIB, 1);

	CHECK(!madvise(memory, 24 * MIB, MADV_DONTNEED));
	CHECK(resident_bytes(memory, 24 * MIB) == (getenv("ECOTLB_MADVISE") ? 24 * MIB : 0));
	CHECK(is_filled(memory, 24 * MIB, 0));
}

HAZARD(unsuitable_ranges_are_not_zeroed_in_place, 0)
{
	char *read_only = map_filled(page, 1), *locked = map_filled(page, 1),
	     *large = map_filled(60 * MIB, 1);
	struct iovec spliced = { map_filled(page, 1), page };
	int ends[2];

	CHECK(!mprotect(read_only, page, PROT_READ) && !madvise(read_only, page, MADV_DONTNEED) &&
	      !*read_only);
	CHECK(!mlock(locked, page) && madvise(locked, page, MADV_DONTNEED) == -1 && *locked == 1);
	CHECK(!madvise(large, 60 * MIB, MADV_DONTNEED) && !resident_bytes(large, 60 * MIB));
	CHECK(!pipe(ends) && vmsplice(ends[1], &spliced, 1, 0) == (long)page);
	CHECK(!madvise(spliced.iov_base, page, MADV_DONTNEED));
	CHECK(read(ends[0], large, page) == (long)page && is_filled(large, page, 1));
}

static void spliced_pages_keep_their_bytes(bool by_syscall)
{
	struct iovec data = { map_filled(page, 1), page };
	char *received = map(page);
	int ends[2];

	CHECK(!pipe(ends));
	CHECK((by_syscall ? syscall(SYS_vmsplice, ends[1], &data, 1L, 0)
			  : vmsplice(ends[1], &data, 1, 0)) == (long)page);
	unmap_promptly(data.iov_base, page);
	map_filled(page, 2);
	CHECK(read(ends[0], received, page) == (long)page && is_filled(received, page, 1));
}

HAZARD(vmsplice_then_free, 0)
{
	spliced_pages_keep_their_bytes(false);
}

HAZARD(vmsplice_by_syscall_then_free, 0)
{
	spliced_pages_keep_their_bytes(true);
}

static bool is_reused(void)
{
	char *memory = map_filled(page, 1);

	CHECK(!munmap(memory, page));
	return is_mapped(memory) && map(page) == memory;
}

static void stops_reuse(void (*pin)(void))
{
	pid_t child = fork_threaded();

	if (!child) {
		CHECK(is_reused() == reusing);
		pin();
		_exit(is_reused());
	}
	wait_for_success(child);
}

/* These need not succeed: the attempt is the sign. */
static void use_zero_copy(void)
{
	setsockopt(socket(AF_INET, SOCK_STREAM, 0), SOL_SOCKET, SO_ZEROCOPY, &(int){ 1 },
		   sizeof(int));
}

static void send_zero_copy(void)
{
	send(-1, "", 0, MSG_ZEROCOPY);
}

static void use_aio(void)
{
	syscall(SYS_io_setup, 0, NULL);
}

static void use_io_uring(void)
{
	syscall(SYS_io_uring_setup, 0, NULL);
}

static void use_rdma(void)
{
	ioctl(-1, _IO(0x1b, 1));
}

static void load_bare_library(void)
{
	CHECK(dlopen(TESTS_DIR "/plugins/liburing-standin.so", RTLD_NOW));
}

static void load_its_user(void)
{
	CHECK(dlopen(TESTS_DIR "/plugins/libring-user.so", RTLD_NOW));
}

HAZARD(page_pins_stop_reuse, 0)
{
	stops_reuse(use_zero_copy);
	stops_reuse(send_zero_copy);
	stops_reuse(use_aio);
	stops_reuse(use_io_uring);
	stops_reuse(use_rdma);
	stops_reuse(load_bare_library);
	stops_reuse(load_its_user);
}
