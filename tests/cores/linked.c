/* SPDX-License-Identifier: MIT */
/* ecotlb/cores.h, with a scheme in the program's own code. */
#include "../check.h"

#include <ecotlb/cores.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#define FREES 100

static _Atomic unsigned shots;

static void shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	shots++;
	ecotlb_emu_shoot(core, change);
}

static void *free_pages(void *early)
{
	/* What was mapped before the start is shared too. */
	memset(early, 2, MIB);
	for (int i = 0; i < FREES; i++) {
		char *page =
			mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		CHECK(page != MAP_FAILED && !(*page)++ && !munmap(page, 1));
	}
	return NULL;
}

static void *sleep_on(void *unused)
{
	pause();
	return unused;
}

static void check_in_child(bool has_run)
{
	struct ecotlb_emu_result counts = { .size = sizeof(counts) };
	pthread_t thread;
	int status;

	if (!fork()) {
		CHECK(ecotlb_cores_read(&counts) == -ESRCH &&
		      !pthread_create(&thread, NULL, sleep_on, NULL));
		_exit(ecotlb_cores_start(NULL) != (has_run ? -ENOTSUP : -EBUSY));
	}
	CHECK(wait(&status) > 0 && !status);
}

int main(void)
{
	const struct ecotlb_emu_scheme scheme = { .size = sizeof(scheme),
						  .name = "own",
						  .shoot = shoot };
	struct ecotlb_emu_result counts = { .size = sizeof(counts) };
	char *early = malloc(MIB);
	pthread_t thread;

	CHECK(ecotlb_cores_start(&(struct ecotlb_cores_opts){ sizeof(struct ecotlb_cores_opts),
							      .policy = "none" }) == -EINVAL);
	CHECK(ecotlb_cores_start(&(struct ecotlb_cores_opts){ sizeof(struct ecotlb_cores_opts),
							      .engine = "sim" }) == -EINVAL);
	check_in_child(false);
	CHECK(!ecotlb_cores_start(&(struct ecotlb_cores_opts){ sizeof(struct ecotlb_cores_opts),
							       .own_scheme = &scheme }));
	CHECK(!ecotlb_cores_start(NULL));
	CHECK(!pthread_create(&thread, NULL, free_pages, early) && !pthread_join(thread, NULL));
	early = realloc(early, 2 * MIB);
	CHECK(early[MIB - 1] == 2 && !ecotlb_cores_read(&counts));
	CHECK(shots >= FREES && shots <= counts.ops && counts.ops >= FREES &&
	      counts.tlb_misses >= FREES && counts.op_p50_ns > 0 && !counts.violations);
	free(early);
	check_in_child(true);
	return 0;
}
