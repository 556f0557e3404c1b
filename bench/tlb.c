/* SPDX-License-Identifier: MIT */
/* What the software TLBs cost of themselves: a hit, a miss, and real shootdowns. */
#include "bench.h"
#include "print.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "util/samples.h"

#include <ecotlb/emu.h>
#include <err.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define PAGES 256
#define PASSES 41
#define HIT_PASSES 1000

struct costs {
	bool uffd;
	double miss_ratio, miss_ns, bare_ns, hit_ns;
};

/* The least that a fill can be: a signal, and one call to open the page. */
static struct {
	char *pages;
	size_t page_size;
	int uffd;
} bare;

static void fill_bare(int number, siginfo_t *info, void *context)
{
	uintptr_t page = (uintptr_t)info->si_addr & -bare.page_size;

	(void)context;
	if (number == SIGBUS)
		ioctl(bare.uffd, UFFDIO_CONTINUE,
		      &(struct uffdio_continue){
			      { page, bare.page_size }, UFFDIO_CONTINUE_MODE_DONTWAKE, 0 });
	else
		mprotect((void *)page, bare.page_size, PROT_READ | PROT_WRITE);
}

static void prepare_bare(bool uffd)
{
	size_t size = PAGES * (bare.page_size = os_page_size());
	int fd = memfd_create("bare", 0);

	if (ftruncate(fd, (off_t)size) || (bare.pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
							     MAP_SHARED, fd, 0)) == MAP_FAILED)
		_exit(1);
	memset(bare.pages, 1, size);
	bare.uffd = uffd ? (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY) : -1;
	if (uffd &&
	    (ioctl(bare.uffd, UFFDIO_API,
		   &(struct uffdio_api){ UFFD_API, UFFD_FEATURE_SIGBUS | UFFD_FEATURE_MINOR_SHMEM,
					 0 }) ||
	     ioctl(bare.uffd, UFFDIO_REGISTER,
		   &(struct uffdio_register){
			   { (uintptr_t)bare.pages, size }, UFFDIO_REGISTER_MODE_MINOR, 0 })))
		_exit(1);
}

static double time_bare(bool uffd)
{
	struct sigaction ours = { .sa_sigaction = fill_bare, .sa_flags = SA_SIGINFO }, engines;
	uint64_t ns;

	if (uffd)
		madvise(bare.pages, PAGES * bare.page_size, MADV_DONTNEED);
	else
		mprotect(bare.pages, PAGES * bare.page_size, PROT_NONE);
	sigaction(uffd ? SIGBUS : SIGSEGV, &ours, &engines);
	ns = os_now_ns();
	for (size_t page = 0; page < PAGES; page++)
		((volatile char *)bare.pages)[page * bare.page_size] = 1;
	ns = os_now_ns() - ns;
	sigaction(uffd ? SIGBUS : SIGSEGV, &engines, NULL);
	return (double)ns / PAGES;
}

static double time_stores(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
			  int passes)
{
	uint64_t began = os_now_ns();

	for (int i = 0; i < passes * PAGES; i++)
		ecotlb_emu_store(core, region, i % PAGES, 0, 1);
	return (double)(os_now_ns() - began) / (passes * PAGES);
}

/* With no PCIDs, a switch empties the TLB. */
static void measure(struct ecotlb_emu_core *core)
{
	struct ecotlb_emu_region region = ecotlb_emu_map(core, PAGES, 0, 0);
	double misses[PASSES], bares[PASSES], ratios[PASSES];
	struct costs *costs = ecotlb_emu_shared(core);

	prepare_bare(costs->uffd);
	time_stores(core, &region, 1);
	for (int pass = 0; pass < PASSES; pass++) {
		ecotlb_emu_switch(core, 0);
		misses[pass] = time_stores(core, &region, 1);
		bares[pass] = time_bare(costs->uffd);
		ratios[pass] = misses[pass] / bares[pass];
	}
	*costs = (struct costs){ costs->uffd, spread_of(ratios, PASSES).p50,
				 spread_of(misses, PASSES).p50, spread_of(bares, PASSES).p50,
				 time_stores(core, &region, HIT_PASSES) };
}

static void measure_engine(const char *engine)
{
	struct costs costs = { .uffd = !strcmp(engine, "uffd") };
	struct ecotlb_emu_workload workload = { sizeof(workload), "costs", measure, &costs,
						sizeof(costs),	  1,	   0 };
	struct ecotlb_emu_opts opts = { sizeof(opts),
					engine,
					"ipi",
					.own_workload = &workload,
					.tick_ns = 10 * NS_PER_S,
					.slice_ns = 1000 * NS_PER_S,
					.cores = 1 };
	struct ecotlb_emu_result result = { .size = sizeof(result) };
	int64_t interrupts;

	printf("  %s\n", engine);
	if (ecotlb_emu_run(&opts, &result))
		return;
	printf("  a hit takes %.1f ns; a miss %.0f ns, and a bare fill %.0f ns\n", costs.hit_ns,
	       costs.miss_ns, costs.bare_ns);
	print_figure("misses among the hits", (double)result.tlb_misses - (PASSES + 1) * PAGES, "");
	print_figure("a miss against a bare fill", costs.miss_ratio, " times");

	opts = (struct ecotlb_emu_opts){ sizeof(opts), engine, "pcid", "random", .ops = 50000 };
	interrupts = os_tlb_interrupts();
	if (!ecotlb_emu_run(&opts, &result) && interrupts >= 0)
		print_figure("real shootdowns for each operation of random",
			     (double)(os_tlb_interrupts() - interrupts) / (double)result.ops, "");
}

void bench_tlb(void)
{
	measure_engine("mprotect");
	measure_engine("uffd");
}
