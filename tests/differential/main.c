/* SPDX-License-Identifier: MIT */
/*
 *   differential TIME SEED [SETUP]   tries seeds from SEED on, for TIME; 0s tries just the one
 *   differential --play FD           one run, on the script in that file
 */
#include "differential.h"
#include "util/units.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#define RUN_TIMEOUT_S 60
#define SHRINK_RUNS 300

static const struct setup {
	const char *name;
	const char *variables[4];
} kernel = { "kernel", { "LD_PRELOAD=" } }, setups[] = {
	{ "default", { "LD_PRELOAD=" PRELOAD } },
	{ "cold", { "LD_PRELOAD=" PRELOAD, "COLD=1" } },
	{ "one-thread", { "LD_PRELOAD=" PRELOAD, "ONE_THREAD=1" } },
	{ "files", { "LD_PRELOAD=" PRELOAD, "ECOTLB_FILES=1" } },
	{ "tight", { "LD_PRELOAD=" PRELOAD, "ECOTLB_HOLD=64K", "ECOTLB_EPOCH=1ms", "ECOTLB_FILES=1" } },
	{ "no-reuse", { "LD_PRELOAD=" PRELOAD, "ECOTLB_NO_REUSE=1" } },
	{ "madvise", { "LD_PRELOAD=" PRELOAD, "ECOTLB_MADVISE=1" } },
	{ "madvise-no-mincore", { "LD_PRELOAD=" PRELOAD, "ECOTLB_MADVISE=1", "ECOTLB_DISABLE=mincore" } },
	{ "madvise-failing-calls", { "LD_PRELOAD=" FAULTY_PRELOAD, "ECOTLB_MADVISE=1" } },
	{ "minimal", { "LD_PRELOAD=" PRELOAD, "ECOTLB_MINIMAL_SYSCALLS=1" } },
	{ "no-process-madvise", { "LD_PRELOAD=" PRELOAD, "ECOTLB_DISABLE=process_madvise" } },
	{ "no-mincore", { "LD_PRELOAD=" PRELOAD, "ECOTLB_DISABLE=mincore" } },
	{ "no-wipeonfork", { "LD_PRELOAD=" PRELOAD, "ECOTLB_DISABLE=wipeonfork" } },
	{ "failing-calls", { "LD_PRELOAD=" FAULTY_PRELOAD, "ECOTLB_EPOCH=1ms", "ECOTLB_FILES=1" } },
}, planted = { "planted", { "LD_PRELOAD=" FAULTY_PRELOAD, "PLANT_BUG=1" } };

static struct script *script;
static int script_fd;
static char folder[] = TESTS_DIR "/files-XXXXXX";

static struct script *map_script(int fd)
{
	void *memory = mmap(NULL, sizeof(*script), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static bool run(const struct setup *setup)
{
	int status = -1;
	char fd[16];
	pid_t child;

	memset(script->seen, 0, sizeof(script->seen));
	snprintf(fd, sizeof(fd), "%d", script_fd);
	child = fork();
	if (!child) {
		for (size_t i = 0; i < ARRAY_SIZE(setup->variables) && setup->variables[i]; i++)
			putenv((char *)setup->variables[i]);
		alarm(RUN_TIMEOUT_S);
		CHECK(!chdir(folder) &&
		      !execl("/proc/self/exe", "differential", "--play", fd, NULL));
	}
	CHECK(waitpid(child, &status, 0) == child);
	return !status;
}

static uint64_t expected[THREADS][STEPS];

static void ask_kernel(void)
{
	CHECK(run(&kernel));
	memcpy(expected, script->seen, sizeof(expected));
}

static bool agrees(const struct setup *setup)
{
	return run(setup) && !memcmp(expected, script->seen, sizeof(expected));
}

/* Leaves out ever smaller stretches of steps, for as long as the difference stays. */
static void shrink(const struct setup *setup)
{
	static bool before[THREADS * STEPS];
	bool *skipped = (bool *)script->skipped;
	int runs = 0;

	for (size_t size = STEPS; size && runs < SHRINK_RUNS; size /= 2) {
		for (size_t at = 0; at < sizeof(before) && runs < SHRINK_RUNS; at += size) {
			size_t length = min_u64(size, sizeof(before) - at);

			if (!memchr(skipped + at, false, length))
				continue;
			memcpy(before, skipped, sizeof(before));
			memset(skipped + at, true, length);
			runs++;
			ask_kernel();
			if (agrees(setup))
				memcpy(skipped, before, sizeof(before));
		}
	}
}

static void report(const struct setup *setup)
{
	unsigned steps = 0;

	printf("seed %lu differs from the kernel under '%s'; repeat it with: differential 0s %lu "
	       "%s\n",
	       script->seed, setup->name, script->seed, setup->name);
	shrink(setup);
	for (unsigned i = 0; i < THREADS * STEPS; i++) {
		if (!script->skipped[i / STEPS][i % STEPS]) {
			print_step(script->seed, i / STEPS, i % STEPS);
			steps++;
		}
	}
	printf("shrunk to %u steps\n", steps);
}

static bool try_seed(const char *only)
{
	bool found = false;

	ask_kernel();
	for (size_t i = 0; i <= ARRAY_SIZE(setups); i++) {
		const struct setup *setup = i < ARRAY_SIZE(setups) ? &setups[i] : &planted;

		if (only ? strcmp(only, setup->name) != 0 : setup == &planted)
			continue;
		found = true;
		if (!agrees(setup)) {
			report(setup);
			return false;
		}
	}
	if (!found)
		printf("no setup is called '%s'\n", only);
	return found;
}

int main(int argc, char **argv)
{
	static const struct unit_rule any_time = { UNIT_TIME, 0, UINT64_MAX },
				      any_count = { UNIT_COUNT, 0, UINT64_MAX };
	uint64_t duration, seed;
	time_t began = time(NULL);
	char path[sizeof(folder) + 16];
	bool same;

	if (argc == 3 && !strcmp(argv[1], "--play")) {
		play(map_script((int)strtol(argv[2], NULL, 10)));
		return 0;
	}
	if (argc < 3 || unit_parse(&any_time, argv[1], &duration) ||
	    unit_parse(&any_count, argv[2], &seed)) {
		fputs("usage: differential TIME SEED [SETUP], as in 'differential 8h 1'\n", stderr);
		return 2;
	}
	setlinebuf(stdout);
	script_fd = memfd_create("script", 0);
	CHECK(!ftruncate(script_fd, sizeof(*script)) && mkdtemp(folder));
	script = map_script(script_fd);
	script->seed = seed;
	while ((same = try_seed(argv[3])) && (uint64_t)(time(NULL) - began) * NS_PER_S < duration)
		script->seed++;
	if (same)
		printf("seeds %lu to %lu agree with the kernel\n", seed, script->seed);
	for (unsigned i = 0; i < THREADS * FILES; i++) {
		snprintf(path, sizeof(path), "%s/%c%u", folder, 'a' + i / FILES, i % FILES);
		unlink(path);
	}
	rmdir(folder);
	return !same;
}
