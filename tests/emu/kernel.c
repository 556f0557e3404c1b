/* SPDX-License-Identifier: MIT */
/*
 * The same calls on the real kernel, with a thread on every CPU, and under the simulated `linux`
 * scheme. The two must send the same number of interrupts, within 10%.
 */
#include "../check.h"
#include "compare/machines.h"
#include "emu/config.h"
#include "emu/machine.h"
#include "emu/registry.h"
#include "profile/machine_file.h"
#include "sys/cpus.h"
#include "sys/features.h"
#include "sys/memory.h"

#include <fcntl.h>
#include <math.h>
#include <numaif.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/utsname.h>

#define ROUNDS 10
#define REPEATS 5
#define MAX_PAGES 64
#define TOLERANCE 0.1

enum call {
	MUNMAP,
	MADVISE,
	MPROTECT, /* to read-only, and back */
	MREMAP,
	COPY_ON_WRITE,
	MSYNC,
	MIGRATE
};

enum others {
	SPIN,
	HALF_SLEEP,
	CALL_IN_TURN, /* behind a spin lock, so that none sleeps for the address-space lock */
	CALL_TOO
};

static const struct job {
	const char *name;
	enum call call;
	uint32_t pages;
	enum others others;
} jobs[] = {
	{ "munmap", MUNMAP, 1, SPIN },
	{ "munmap of 64 pages", MUNMAP, MAX_PAGES, SPIN },
	{ "madvise", MADVISE, 4, SPIN },
	{ "mprotect", MPROTECT, 4, SPIN },
	{ "mremap", MREMAP, 4, SPIN },
	{ "copy-on-write", COPY_ON_WRITE, 2, SPIN },
	{ "msync", MSYNC, 2, SPIN },
	{ "migration of 64 pages", MIGRATE, MAX_PAGES, SPIN },
	{ "munmap with half asleep", MUNMAP, 1, HALF_SLEEP },
	{ "munmap on every CPU in turn", MUNMAP, 1, CALL_IN_TURN },
	{ "munmap on every CPU", MUNMAP, 1, CALL_TOO },
}, *job;

static struct os_cpus cpus;
static _Atomic bool busy; /* the spin lock of CALL_IN_TURN */

static bool calls(uint32_t id)
{
	return !id || job->others >= CALL_IN_TURN;
}

static bool sleeps(uint32_t id)
{
	return job->others == HALF_SLEEP && id % 2;
}

static bool maps_file(void)
{
	return job->call == COPY_ON_WRITE || job->call == MSYNC;
}

/* Simulated. Whether a waiter sleeps depends on the costs, so they are this machine's. */

static struct machine_file machines[REPEATS];

static void calibrate_machine(struct machine_file *machine)
{
	static struct calibration calibration;
	json_t *json;
	char *text;

	os_feature_missing(OS_BPF); /* which takes long to load on an emulated CPU */
	CHECK(!calibrate(&calibration, true, NULL));
	json = calibration_to_json(&calibration);
	text = json_dumps(json, 0);
	CHECK(machine_parse("guest", text, strlen(text), machine));
	free(text);
	json_decref(json);
}

static void simulated_round(struct ecotlb_emu_core *core)
{
	struct ecotlb_emu_region region =
		ecotlb_emu_map(core, job->pages,
			       (maps_file() ? ECOTLB_EMU_FILE : 0) |
				       (job->call == COPY_ON_WRITE ? ECOTLB_EMU_PRIVATE : 0),
			       0);

	for (uint32_t page = 0; page < job->pages; page++)
		ecotlb_emu_store(core, &region, page, 0,
				 maps_file() ? ecotlb_emu_load(core, &region, page, 0) : 1);
	if (job->call == MADVISE)
		ecotlb_emu_discard(core, region);
	for (int writable = 0; job->call == MPROTECT && writable < 2; writable++)
		ecotlb_emu_protect(core, region, writable);
	if (job->call == MREMAP)
		region = ecotlb_emu_remap(core, region);
	if (job->call == MSYNC)
		ecotlb_emu_sync(core, region);
	if (job->call == MIGRATE)
		ecotlb_emu_migrate(core, region, 1, false);
	ecotlb_emu_unmap(core, region);
}

static void simulated_thread(struct ecotlb_emu_core *core)
{
	if (sleeps(ecotlb_emu_id(core)))
		ecotlb_emu_idle(core, 100 * NS_PER_MS);
	ecotlb_emu_pause(core, NS_PER_MS);
	for (int round = 0; calls(ecotlb_emu_id(core)) && round < ROUNDS; round++) {
		while (job->others == CALL_IN_TURN && atomic_exchange(&busy, true))
			ecotlb_emu_pause(core, 100 * NS_PER_US);
		simulated_round(core);
		busy = false;
	}
}

static double simulated_interrupts(const struct machine_file *machine)
{
	const struct emu_workload workload = { .label.name = job->name,
					       .body.run = simulated_thread,
					       .nodes = 2 };
	struct emu_config config = { emu_find(emu_engines, "sim"), emu_find(emu_policies, "linux"),
				     &workload, cpus.count, .costs = &machine->costs };
	struct emu_result result;

	emu_fill_defaults(&config);
	CHECK(!emu_execute(&config, &result) && !result.count[EMU_VIOLATIONS]);
	return (double)result.count[EMU_INTERRUPTS];
}

/* Real */

static int file;
static char *area;
static _Atomic uint32_t ready, finished;
static _Atomic bool started, ended;
static pthread_mutex_t bed = PTHREAD_MUTEX_INITIALIZER;

static void migrate(char *memory)
{
	int nodes[MAX_PAGES], statuses[MAX_PAGES];
	void *pages[MAX_PAGES];

	for (uint32_t page = 0; page < job->pages; page++) {
		pages[page] = memory + page * os_page_size();
		nodes[page] = 1;
	}
	CHECK(!move_pages(0, job->pages, pages, nodes, statuses, MPOL_MF_MOVE) && *statuses == 1);
}

/*
 * Linux flushes once for each page table that mremap takes entries from or puts them in, and wakes
 * idle CPUs when it frees a table. The scheme has no tables, so every range is placed in one that a
 * page keeps in use. It is far from where the kernel puts other mappings.
 */
static void place_ranges(void)
{
	char *table = (char *)(UINT64_C(1) << 40);

	CHECK(mmap(table, os_page_size(), PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == table);
	*table = 1;
	area = table + 2 * os_page_size();
}

static void real_round(uint32_t id)
{
	size_t length = job->pages * os_page_size();
	char *memory = mmap(area + id * length, length, PROT_READ | PROT_WRITE,
			    MAP_FIXED_NOREPLACE | (job->call == MSYNC ? MAP_SHARED : MAP_PRIVATE) |
				    (maps_file() ? 0 : MAP_ANONYMOUS),
			    file, 0);

	CHECK(memory != MAP_FAILED);
	for (volatile char *at = memory; at < memory + length; at += os_page_size())
		*at = maps_file() ? *at : 1;
	if (job->call == MADVISE)
		CHECK(!madvise(memory, length, MADV_DONTNEED));
	if (job->call == MPROTECT)
		CHECK(!mprotect(memory, length, PROT_READ) &&
		      !mprotect(memory, length, PROT_READ | PROT_WRITE));
	if (job->call == MREMAP)
		memory = mremap(memory, length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
				memory + length);
	if (job->call == MSYNC)
		CHECK(!msync(memory, length, MS_SYNC));
	if (job->call == MIGRATE)
		migrate(memory);
	CHECK(!munmap(memory, length));
}

static void real_rounds(uint32_t id)
{
	for (int round = 0; round < ROUNDS; round++) {
		while (job->others == CALL_IN_TURN && atomic_exchange(&busy, true))
			;
		real_round(id);
		busy = false;
	}
}

static void *real_thread(void *argument)
{
	uint32_t id = (uint32_t)(uintptr_t)argument;

	CHECK(!os_pin_thread(cpus.id[id]));
	ready++;
	if (sleeps(id)) {
		pthread_mutex_lock(&bed);
		pthread_mutex_unlock(&bed);
	}
	while (!started)
		;
	if (calls(id))
		real_rounds(id);
	finished += calls(id);
	while (!ended)
		;
	return NULL;
}

static double real_interrupts(void)
{
	pthread_t threads[ECOTLB_EMU_MAX_CORES];
	const uint32_t count = cpus.count;
	int64_t before, after;

	ready = finished = 1;
	started = ended = false;
	pthread_mutex_lock(&bed);
	for (uintptr_t id = 1; id < count; id++)
		CHECK(!pthread_create(&threads[id], NULL, real_thread, (void *)id));
	while (ready < cpus.count)
		;
	real_round(0); /* the first reads the file */
	before = os_tlb_interrupts();
	started = true;
	real_rounds(0);
	while (job->others >= CALL_IN_TURN && finished < cpus.count)
		;
	after = os_tlb_interrupts();
	ended = true;
	pthread_mutex_unlock(&bed);
	for (uint32_t id = 1; id < count; id++)
		pthread_join(threads[id], NULL);
	return (double)(after - before);
}

/* The scheme is of a later kernel than those that migrate page by page. */
static bool batches_migration(void)
{
	struct utsname host;

	return !uname(&host) && strverscmp(host.release, "6.3") >= 0;
}

int main(void)
{
	static const char zeros[2 * 4096];
	double in_turn = 0;
	bool agree = true;

	skip_unless(getenv("TEST_GUEST"), "a guest of tools/dev matrix, where no hypervisor or "
					  "other program changes the counts");
	file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
	CHECK(file >= 0 && write(file, zeros, sizeof(zeros)) == sizeof(zeros) && !fsync(file));
	for (int i = 0; i < REPEATS; i++)
		calibrate_machine(&machines[i]);
	CHECK(!os_allowed_cpus(&cpus) && !os_pin_thread(cpus.id[0]));
	/* A policy also keeps NUMA balancing away. */
	CHECK(!set_mempolicy(MPOL_PREFERRED, &(unsigned long){ 1 }, 2));
	place_ranges();
	for (job = jobs; job < jobs + ARRAY_SIZE(jobs); job++) {
		double reals[REPEATS], simulations[REPEATS], real, simulated;

		if (job->call == MIGRATE && !batches_migration())
			continue;
		/* A kernel thread may displace one of ours for a while. */
		for (int i = 0; i < REPEATS; i++) {
			reals[i] = real_interrupts();
			simulations[i] = simulated_interrupts(&machines[i]);
		}
		real = spread_of(reals, REPEATS).p50;
		simulated = spread_of(simulations, REPEATS).p50;
		printf("%u CPUs, %s: %.2f interrupts a round measured, and %.2f simulated "
		       "(%+.0f%%)\n",
		       cpus.count, job->name, real / ROUNDS, simulated / ROUNDS,
		       100 * (simulated / real - 1));
		/* How many sleep, and are spared, depends on when the host runs each CPU. */
		agree &= job->others == CALL_TOO
				 ? fmax(real, simulated) <= (1 + TOLERANCE) * in_turn
				 : fabs(simulated / real - 1) <= TOLERANCE;
		in_turn = job->others == CALL_IN_TURN ? simulated : 0;
	}
	return !agree;
}
