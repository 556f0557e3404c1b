/* SPDX-License-Identifier: MIT */
/* What is held must not make anything fail, in libc least of all. */
#include "hazard.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT, 0644);

	CHECK(dprintf(fd, "%s", text) > 0 && !close(fd));
}

#define BURST 24

static void burst(char *mappings[BURST])
{
	for (int i = 0; i < BURST; i++)
		mappings[i] = map_filled(MIB, 1);
	for (int i = 0; i < BURST; i++)
		CHECK(!munmap(mappings[i], MIB));
}

static void fits_under_address_limit(void)
{
	struct rlimit limit = { read_number("/proc/self/statm") * page + 32 * MIB, RLIM_INFINITY };
	char *mappings[BURST];

	burst(mappings);
	CHECK(!setrlimit(RLIMIT_AS, &limit));
	for (int round = 0; round < 2; round++) {
		long libc = unseen(SYS_mmap, 0, 30 * MIB, RW, ANON);

		CHECK(libc > 0 && !unseen(SYS_munmap, libc, 30 * MIB, 0, 0));
		burst(mappings);
	}
}

HAZARD(address_limit, 0)
{
	fits_under_address_limit();
}

HAZARD(address_limit_before_any_thread, ALONE)
{
	CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ 64 * GIB, RLIM_INFINITY }));
	start_idle_thread();
	CHECK(count_threads() == 2);
	fits_under_address_limit();
}

static void *wait_for_ever(void *unused)
{
	pause();
	return unused;
}

HAZARD(all_memory_can_still_be_locked, ALONE)
{
	const struct rlimit usual = { 8 * MIB, 8 * MIB };
	pthread_attr_t small;
	pthread_t thread;

	skip_unless(!setrlimit(RLIMIT_MEMLOCK, &usual) && leave_root(), "RLIMIT_MEMLOCK of 8 MiB");
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 * KIB);
	CHECK(!pthread_create(&thread, &small, wait_for_ever, NULL));
	churn(10);
	CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE));
	churn(10);
}

HAZARD(unseen_limit_is_met_by_a_retry, 0)
{
	struct rlimit limit = { read_number("/proc/self/statm") * page + 32 * MIB, RLIM_INFINITY };
	char *mappings[BURST];

	CHECK(!unseen(SYS_prlimit64, 0, RLIMIT_AS, (long)&limit, 0));
	burst(mappings);
	CHECK(is_mapped(mappings[0]) == lazy);
	map(30 * MIB);
}

/* On a mock of the cgroup files, in namespaces of the case's own. */
HAZARD(cgroup_limit, ALONE)
{
	char *mappings[BURST];
	int held = 0;

	if (!mkdir("mock", 0755)) {
		CHECK(!mkdir("mock/memory", 0755));
		write_text("mock/memory.max", "268435456\n");
		write_text("mock/memory/memory.limit_in_bytes", "268435456\n");
		skip_unless(!unshare(CLONE_NEWUSER | CLONE_NEWNS), "user namespaces");
		skip_unless(!mount("mock", "/sys/fs/cgroup", NULL, MS_BIND, NULL), "bind mounts");
		run_again_with(__func__, "UNUSED", "");
	}
	start_idle_thread();
	burst(mappings);
	for (int i = 0; i < BURST; i++)
		held += is_mapped(mappings[i]);
	CHECK(held <= 4 && (held > 0) == lazy);
}

static size_t most_mappings(void)
{
	size_t most = read_number("/proc/sys/vm/max_map_count");

	skip_unless(most <= 1100000, "vm.max_map_count of about a million or less");
	return most;
}

/* Shared, so that it merges with no neighbour. */
static long libc_maps_one(void)
{
	return unseen(SYS_mmap, 0, page, PROT_READ, MAP_SHARED | MAP_ANONYMOUS);
}

HAZARD(mapping_limit, 0)
{
	size_t count = most_mappings() - 500;
	char **mappings = calloc(count, sizeof(*mappings));

	CHECK(mappings);
	for (size_t i = 0; i < count; i++) {
		mappings[i] = mmap(NULL, page, i % 2 ? RW : PROT_READ, ANON, -1, 0);
		CHECK(mappings[i] != MAP_FAILED);
	}
	for (size_t i = 0; i < 100; i++)
		CHECK(!munmap(mappings[i], page));
	for (size_t i = 0; i < 500; i++)
		CHECK(libc_maps_one() > 0);

	/* With room again, frees are deferred again. */
	for (size_t i = 100; i < count; i++)
		CHECK(!munmap(mappings[i], page));
	CHECK_EVENTUALLY(!munmap(*mappings = map(page), page) && is_mapped(*mappings) == lazy);
	free(mappings);
}

HAZARD(mapping_limit_reached_by_mprotect, 0)
{
	size_t pairs = (most_mappings() - 500) / 2;
	char *region = mmap(NULL, 2 * pairs * page, PROT_NONE, ANON | MAP_NORESERVE, -1, 0);

	for (size_t i = 0; i < pairs; i++)
		CHECK(!mprotect(region + 2 * i * page, page, RW));
	for (size_t i = 0; i < 100; i++)
		CHECK(!munmap(region + i * page, page));
	for (size_t i = 0; i < 500; i++)
		CHECK(libc_maps_one() > 0);
}

/* Cutting the middle out of a mapping takes one more, and there is none to be had. */
HAZARD(failed_release_is_tried_again, 0)
{
	char *memory = map_filled(3 * page, 1);
	long last[8] = { 0 };

	most_mappings();
	unmap_deferred(memory + page, page);
	for (long i = 0, address; (address = libc_maps_one()) > 0; i++)
		last[i % 8] = address;
	CHECK(mmap(NULL, page, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
	CHECK(is_mapped(memory + page));
	for (int i = 0; i < 8; i++)
		CHECK(!unseen(SYS_munmap, last[i], page, 0, 0));
	drain();
	/* On the kernel alone, the hole has been filled since. */
	CHECK((!lazy || !is_mapped(memory + page)) && is_filled(memory, page, 1));
}

HAZARD(idle_process_gives_everything_back, SHORT_EPOCH)
{
	char *mappings[BURST];

	burst(mappings);
	for (int i = 0; i < BURST; i++)
		CHECK_EVENTUALLY(!is_mapped(mappings[i]));
}

HAZARD(what_is_past_the_hold_is_released, 0)
{
	char *memory;

	if (!getenv("ECOTLB_HOLD"))
		run_again_with(__func__, "ECOTLB_HOLD", "4M");
	unmap_deferred(map_filled(4 * MIB, 1), 4 * MIB);
	CHECK(!munmap(memory = map_filled(5 * MIB, 1), 5 * MIB) && !is_mapped(memory + 4 * MIB));
}

/* Each mprotect() might have added two mappings, and none has. */
HAZARD(many_mappings_are_not_taken_for_the_limit, 0)
{
	static char *mappings[20000];

	skip_unless(most_mappings() >= 65530, "vm.max_map_count of 65,530 or more");
	for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
		mappings[i] = mmap(NULL, 2 * page, i % 2 ? RW : PROT_READ, ANON, -1, 0);
	for (size_t i = 0; i < 5 * ARRAY_SIZE(mappings); i++) {
		CHECK(!mprotect(mappings[i % ARRAY_SIZE(mappings)], 2 * page,
				i % 2 ? PROT_NONE : PROT_READ));
		if (i % 1000 == 0)
			unmap_deferred(map(page), page);
	}
}
