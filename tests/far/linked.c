/* SPDX-License-Identifier: MIT */
/* far.h, with a store that works. */
#include "far_test.h"
#include "sys/cpus.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#define OPTS(region, local, ...) \
	((struct ecotlb_far_opts){ \
		.region_bytes = (region)*MIB, .local_bytes = (local)*MIB, __VA_ARGS__ })

static void keeps_contents(void)
{
	for (uint64_t evict = 0; evict <= ECOTLB_FAR_BATCHED; evict++) {
		struct region it = region_new(OPTS(16, 4, .evict = evict));
		struct ecotlb_far_stats stats;

		CHECK(holds(it.base, it.size, 0));
		fill(it.base, it.size, 1);
		CHECK(holds(it.base, it.size, 1));
		CHECK(resident_bytes(it.base, it.size) <= 5 * MIB);
		stats = stats_of(it);
		CHECK(stats.peak_local_bytes <= 6 * MIB && stats.fetched * PAGE >= 11 * MIB);
		/* The other two flush for each page, and no more. */
		CHECK(evict == ECOTLB_FAR_LAZY || evict == ECOTLB_FAR_BATCHED
			      ? stats.flushes < stats.evicted * PAGE / (128 * KIB)
			      : stats.flushes >= stats.evicted &&
					stats.flushes < (stats.evicted + stats.rescued) * 5 / 4);
		ecotlb_far_destroy(it.far);
		CHECK(signal_from(it.base) == SIGSEGV);
	}
}

static void sends_no_zeros(void)
{
	struct region it = region_new(OPTS(16, 2));
	struct ecotlb_far_stats stats;

	fill(it.base, it.size, 0);
	CHECK(holds(it.base, it.size, 0));
	stats = stats_of(it);
	CHECK(stats.zero_pages == stats.evicted && stats.evicted * PAGE >= 26 * MIB);
	CHECK(!stats.store_writes && !stats.store_reads);
}

static void rescues(void)
{
	struct region it = region_new(OPTS(8, 8, .epoch_ns = 60 * NS_PER_S));
	struct ecotlb_far_stats stats;
	size_t armed;

	fill(it.base, it.size, 1);
	CHECK(!ecotlb_far_set_budget(it.far, 7 * MIB));
	AWAIT(resident_bytes(it.base, it.size) <= 7 * MIB - 7 * MIB / 8);
	CHECK(!ecotlb_far_set_budget(it.far, 8 * MIB));
	armed = it.size - resident_bytes(it.base, it.size);
	/* A write and a read each keep a page. */
	fill(it.base, PAGE, 2);
	CHECK(holds(it.base, PAGE, 2) && holds_from(it.base + PAGE, PAGE, it.size - PAGE, 1));
	stats = stats_of(it);
	CHECK(stats.rescued * PAGE == armed && !stats.evicted);
	CHECK(!stats.store_writes && !stats.store_reads);
}

static void reads_ahead(void)
{
	struct region it = region_new(OPTS(64, 8));
	struct ecotlb_far_stats before, after;
	uint64_t seed = 1;

	fill(it.base, it.size, 1);
	before = stats_of(it);
	CHECK(holds(it.base, it.size, 1));
	after = stats_of(it);
	CHECK(after.store_reads - before.store_reads < (after.fetched - before.fetched) / 24);
	for (int i = 0; i < 1000; i++)
		CHECK(!signal_from(it.base + next_random(&seed) % it.size));
	CHECK(stats_of(it).fetched - after.fetched < 1100);
}

static void reads_ahead_by_any_stride(void)
{
	static const long strides[] = { -1, 3, -7 };
	struct region it = region_new(OPTS(64, 8));
	long pages = (long)(it.size / PAGE);

	fill(it.base, it.size, 1);
	for (const long *stride = strides; stride < strides + ARRAY_SIZE(strides); stride++) {
		long page = pages / 8 * (2 + stride - strides);

		CHECK(!resident_bytes(it.base + (page - 256) * PAGE, 512 * PAGE));
		/* It ends on a fault, since only a fault moves the window. */
		for (uint64_t step = 0, faults = 0; step < 16 || faults == stats_of(it).faults;
		     step++, page += *stride) {
			faults = stats_of(it).faults;
			CHECK(holds_from(it.base + page * PAGE, page * PAGE, PAGE, 1));
		}
		AWAIT(resident_bytes(it.base + (page + 4 * *stride) * PAGE, PAGE));
		CHECK(labs(*stride) == 1 || !resident_bytes(it.base + (page + 1) * PAGE, PAGE));
	}
}

static void writes_no_clean_page(void)
{
	struct region it = region_new(OPTS(16, 2));
	struct ecotlb_far_stats before, after;

	fill(it.base, it.size, 1);
	CHECK(holds(it.base, it.size, 1) && holds(it.base, it.size, 1));
	before = stats_of(it);
	CHECK(holds(it.base, it.size, 1) && holds(it.base, it.size, 1));
	after = stats_of(it);
	CHECK((after.evicted - before.evicted) * PAGE > it.size);
	CHECK((after.store_writes == before.store_writes) == !getenv("ECOTLB_DISABLE"));

	/* A page that is read and then written is no longer clean. */
	for (size_t at = 0; at < it.size; at += PAGE) {
		CHECK(holds_from(it.base + at, at, PAGE, 1));
		if (at / PAGE % 3 == 0)
			fill(it.base + at, PAGE, 2);
	}
	for (size_t at = 0; at < it.size; at += PAGE)
		CHECK(at / PAGE % 3 ? holds_from(it.base + at, at, PAGE, 1)
				    : holds(it.base + at, PAGE, 2));
}

static void bypasses_page_cache(void)
{
	struct region it = region_new(OPTS(16, 2, .store = "file:store"));
	int fd = open("store", O_RDONLY | O_DIRECT);
	struct statfs system;
	void *view;

	skip_unless(fd >= 0 && !fstatfs(fd, &system) && system.f_type != TMPFS_MAGIC,
		    "a disk with O_DIRECT");
	fill(it.base, it.size, 1);
	CHECK(holds(it.base, it.size, 1));
	view = mmap(NULL, it.size, PROT_READ, MAP_SHARED, fd, 0);
	CHECK(view != MAP_FAILED && !resident_bytes(view, it.size));
}

static void leaves_alone_what_fits(void)
{
	struct region it = region_new(OPTS(64, 8));

	fill(it.base, 7 * MIB, 1);
	sleep_ms(20);
	CHECK(!stats_of(it).flushes && resident_bytes(it.base, 7 * MIB) == 7 * MIB);
}

static void pins(void)
{
	struct region it = region_new(OPTS(16, 4));
	char *pinned = it.base + MIB + PAGE;

	fill(it.base, it.size, 1);
	CHECK(!ecotlb_far_pin(it.far, pinned + 1, 2 * MIB - 2) &&
	      !ecotlb_far_pin(it.far, pinned, 1));
	CHECK(stats_of(it).pinned_bytes == 2 * MIB);
	CHECK(holds(it.base, it.size, 1) && resident_bytes(pinned, 2 * MIB) == 2 * MIB);

	CHECK(ecotlb_far_pin(it.far, it.base + 8 * MIB, 3 * MIB) == -ENOMEM && errno == ENOMEM);
	CHECK(ecotlb_far_set_budget(it.far, MIB) == -EBUSY);
	CHECK(ecotlb_far_discard(it.far, it.base, it.size) == -EBUSY);
	CHECK(ecotlb_far_unpin(it.far, pinned, 3 * MIB) == -EINVAL);
	CHECK(!ecotlb_far_unpin(it.far, pinned, 2 * MIB) && stats_of(it).pinned_bytes == PAGE);
	CHECK(holds(it.base, it.size, 1) && holds(it.base, it.size, 1));
	CHECK(resident_bytes(pinned, PAGE) && resident_bytes(pinned, 2 * MIB) < 2 * MIB);

	/* With the whole budget pinned, the rest still works. */
	CHECK(!ecotlb_far_pin(it.far, it.base, 4 * MIB) && holds(it.base, it.size, 1));
}

static void prefetches_and_discards(void)
{
	struct region it = region_new(OPTS(16, 2));
	uint64_t faults;

	fill(it.base, it.size, 1);
	CHECK(!ecotlb_far_set_budget(it.far, 16 * MIB));
	faults = stats_of(it).faults;
	CHECK(!ecotlb_far_prefetch(it.far, it.base, 8 * MIB));
	AWAIT(resident_bytes(it.base, 8 * MIB) == 8 * MIB);
	CHECK(holds(it.base, 8 * MIB, 1) && stats_of(it).faults == faults);

	CHECK(!ecotlb_far_discard(it.far, it.base + 4 * MIB, 8 * MIB));
	CHECK(holds(it.base, 4 * MIB, 1) && holds(it.base + 4 * MIB, 8 * MIB, 0));
	CHECK(holds_from(it.base + 12 * MIB, 12 * MIB, 4 * MIB, 1));

	CHECK(!ecotlb_far_set_budget(it.far, MIB));
	AWAIT(stats_of(it).local_bytes <= MIB);
	CHECK(resident_bytes(it.base, it.size) <= MIB && holds(it.base, 4 * MIB, 1));
}

static void is_sparse(void)
{
	struct region it = region_new(OPTS(4096, 1, .store = server_start(ARGS("memory", "4G"))));
	size_t step = it.size / 1024;

	for (size_t at = 0; at < it.size; at += step)
		fill(it.base + at, PAGE, at + 1);
	for (size_t at = 0; at < it.size; at += step)
		CHECK(holds(it.base + at, PAGE, at + 1));
	CHECK(stats_of(it).fetched || PAGE * 1024 <= MIB);
}

static void many_regions(void)
{
	struct region all[24];

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		fill((all[i] = region_new(OPTS(3, 1))).base, 3 * MIB, i + 1);
	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		CHECK(holds(all[i].base, all[i].size, i + 1) && stats_of(all[i]).fetched);
		ecotlb_far_destroy(all[i].far);
	}
}

static void system_calls(void)
{
	struct region it = region_new(OPTS(16, 2));
	int fd = open("copy", O_RDWR | O_CREAT, 0600);

	fill(it.base, it.size, 1);
	if (stats_of(it).user_mode_only) {
		CHECK(!resident_bytes(it.base + 4 * MIB, PAGE));
		CHECK(write(fd, it.base + 4 * MIB, PAGE) < 0 && errno == EFAULT);
		CHECK(!ecotlb_far_pin(it.far, it.base, MIB) &&
		      !ecotlb_far_pin(it.far, it.base + 8 * MIB, MIB));
	} else {
		CHECK(!getenv("ECOTLB_DISABLE"));
	}
	CHECK(write(fd, it.base, MIB) == MIB && pread(fd, it.base + 8 * MIB, MIB, 0) == MIB);
	CHECK(holds(it.base + 8 * MIB, MIB, 1));
}

static void survives_the_program(void)
{
	struct region it = region_new(OPTS(16, 2));
	pid_t child;

	fill(it.base, it.size, 1);
	CHECK(!mprotect(it.base + MIB + PAGE, MIB, PROT_NONE));
	CHECK(!mprotect(it.base + 15 * MIB + PAGE, PAGE, PROT_NONE));
	closefrom(3);
	child = fork();
	if (!child) {
		for (int i = 0; i < 64; i++)
			CHECK(mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
			      MAP_FAILED);
		CHECK(signal_from(it.base) == SIGSEGV &&
		      signal_from(it.base + it.size - 1) == SIGSEGV);
		CHECK(ecotlb_far_discard(it.far, it.base, it.size) == -ECHILD);
		ecotlb_far_destroy(it.far);
		_exit(0);
	}
	CHECK(!status_of(child) && holds_from(it.base + 3 * MIB, 3 * MIB, 12 * MIB, 1));
	CHECK(!mprotect(it.base, it.size, PROT_READ) && holds(it.base, it.size, 1));
}

static void refuses(void)
{
	struct ecotlb_far_stats old = { .size = offsetof(struct ecotlb_far_stats, local_bytes),
					.local_bytes = 7 };
	struct region it = region_new(OPTS(4, 1, .store = "file:store"));
	struct stat file;

	CHECK(!ecotlb_far_create(NULL) && errno == EINVAL);
	CHECK(error_of_create(OPTS(4, 0)) == EINVAL &&
	      strstr(take_log(), "local_bytes is not from 1 MiB"));
	CHECK(error_of_create(OPTS(2 * MIB, 1)) == EINVAL && strstr(take_log(), "1 TiB"));
	CHECK(error_of_create(OPTS(4, 1, .evict = 4)) == EINVAL);
	CHECK(error_of_create(OPTS(4, 1, .store = "store")) == EINVAL &&
	      strstr(take_log(), "file:PATH"));
	CHECK(error_of_create(OPTS(4, 1, .store = "file:no/store")) == ENOENT);
	CHECK(error_of_create(OPTS(4, 1, .store = "file:/dev/null")) == EINVAL);
	CHECK(ecotlb_far_pin(it.far, it.base - 1, 2) == -EINVAL);
	CHECK(ecotlb_far_prefetch(it.far, it.base + 1, SIZE_MAX) == -EINVAL);
	CHECK(ecotlb_far_discard(it.far, it.base, 1) == -EINVAL);
	CHECK(!ecotlb_far_get_stats(it.far, &old) && old.budget_bytes == MIB &&
	      old.local_bytes == 7);

	fill(it.base, it.size, 1);
	CHECK(error_of_create(OPTS(4, 1, .store = "file:store")) == EBUSY);
	CHECK(!stat("store", &file) && file.st_size && (file.st_mode & 0777) == 0600);
	CHECK(holds(it.base, it.size, 1));
	ecotlb_far_destroy(it.far);
	CHECK(!stat("store", &file) && !file.st_size && !truncate("store", 5));
	CHECK(error_of_create(OPTS(4, 1, .store = "file:store")) == EEXIST);
	CHECK(strstr(take_log(), "already holds") && !stat("store", &file) && file.st_size == 5);
}

static _Atomic bool spinning;

static void *spin(void *cpu)
{
	os_pin_thread(*(int *)cpu);
	for (spinning = true; spinning;)
		;
	return NULL;
}

/* Counted, not timed: with a busy second thread, and on windows with holes. */
static void sends_few_interrupts(void)
{
	struct region it;
	pthread_t spinner;
	struct os_cpus cpus;
	int64_t interrupts;

	/* The count is the machine's. NUMA balancing adds to it, unless threads have a policy. */
	syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0L);
	it = region_new(OPTS(128, 128));
	skip_unless(!os_allowed_cpus(&cpus) && cpus.count > 1, "two CPUs");
	skip_unless(os_tlb_interrupts() >= 0, "a TLB row in /proc/interrupts");
	fill(it.base, it.size, 1);
	for (size_t at = 0; at < it.size; at += 8 * PAGE)
		CHECK(!ecotlb_far_discard(it.far, it.base + at, 3 * PAGE));
	CHECK(!ecotlb_far_set_budget(it.far, 80 * MIB));
	CHECK(!pthread_create(&spinner, NULL, spin, &cpus.id[1]));
	AWAIT(spinning);
	interrupts = os_tlb_interrupts();
	CHECK(!ecotlb_far_set_budget(it.far, 16 * MIB));
	AWAIT(stats_of(it).local_bytes <= 16 * MIB);
	interrupts = os_tlb_interrupts() - interrupts;
	spinning = false;
	pthread_join(spinner, NULL);
	printf("%.4f interrupts an evicted page\n",
	       (double)interrupts / (double)stats_of(it).evicted);
	fflush(stdout);
	CHECK((uint64_t)interrupts < stats_of(it).evicted / 20);
}

const struct far_case linked_cases[] = {
	{ "contents", keeps_contents },
	{ "zeros", sends_no_zeros },
	{ "rescue", rescues },
	{ "read-ahead", reads_ahead },
	{ "strides", reads_ahead_by_any_stride },
	{ "clean", writes_no_clean_page },
	{ "page-cache", bypasses_page_cache },
	{ "fits", leaves_alone_what_fits },
	{ "pins", pins },
	{ "prefetch", prefetches_and_discards },
	{ "sparse", is_sparse },
	{ "many", many_regions },
	{ "system-calls", system_calls },
	{ "program", survives_the_program },
	{ "refusals", refuses },
	{ "interrupts", sends_few_interrupts },
	{ 0 },
};
