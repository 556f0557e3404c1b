/* SPDX-License-Identifier: MIT */
#include "cores/start.h"
#include "cores/buffers.h"
#include "cores/calls.h"
#include "cores/clone.h"
#include "cores/exec.h"
#include "cores/files.h"
#include "cores/memory.h"
#include "cores/robust.h"
#include "cores/signals.h"
#include "cores/startup.h"
#include "cores/supervisor.h"
#include "cores/thread.h"
#include "cores/trap.h"
#include "cores/usage.h"
#include "cores/user.h"
#include "cores/view.h"
#include "emu/config.h"
#include "emu/engine/window.h"
#include "emu/machine.h"
#include "emu/own.h"
#include "emu/registry.h"
#include "sys/clock.h"
#include "sys/features.h"
#include "sys/log.h"

#include <dlfcn.h>
#include <sys/resource.h>

#define RSEQ_UNREGISTER 1
#define RSEQ_SIZE 32
#define RSEQ_SIGNATURE 0x53053053

/* Of glibc 2.35. NOLINTNEXTLINE(bugprone-reserved-identifier) */
extern const ptrdiff_t __rseq_offset __attribute__((weak, visibility("default")));

static const struct emu_workload workload = { .label.name = "a program",
					      .program = &files_for_kernel,
					      .window_pages = WINDOW_SIZE / PAGE,
					      .words = 1 };

static struct emu_config config;
static int launcher_fd;

static const char *find_policy(const char *name, const struct ecotlb_emu_scheme *scheme)
{
	static struct own_policy own;

	if (!scheme && !strchr(name, '/')) {
		config.policy = emu_find(emu_policies, name);
		return config.policy ? NULL : "there is no scheme of that name";
	}
	if (!scheme) {
		void *object = dlopen(name, RTLD_NOW);

		scheme = object ? dlsym(object, "ecotlb_scheme") : NULL;
		if (!scheme)
			return dlerror();
	}
	config.policy = &own.policy;
	return own_policy_init(&own, scheme);
}

static const char *configure(const struct cores_report *settings,
			     const struct ecotlb_emu_scheme *scheme)
{
	static struct emu_config_error invalid;
	const char *wrong;

	config = settings->config;
	config.engine = emu_find(emu_engines, settings->engine);
	config.workload = &workload;
	config.cores = MAX_THREADS;
	config.nodes = 1;
	config.ops = TIMED_CALLS;
	config.costs = NULL;
	config.progress = NULL;
	if (!config.engine || !config.engine->clear)
		return "the engine must be mprotect or uffd";
	wrong = find_policy(settings->policy, scheme);
	if (wrong)
		return wrong;
	emu_fill_defaults(&config);
	if (!emu_config_is_valid(&config, &invalid))
		return invalid.why;
	return config.tlb_entries < MIN_PROGRAM_TLB ? "a program needs a TLB of at least 16 entries"
						    : NULL;
}

/* A run that goes on after an exec starts from the report's counts. */
static struct emu_machine *create_machine(uintptr_t window, size_t *size)
{
	struct emu_machine *machine = emu_create(&config, size);
	int frames_fd;

	if (!machine || !window_map_frames(machine))
		run_fail("cannot build the emulated machine: %s", os_error_text(errno));
	frames_fd = run_hide_descriptor(machine->frames_fd);
	if (frames_fd < 0 ||
	    os_syscall(SYS_mmap, window, WINDOW_SIZE, PROT_NONE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE,
		       -1) != (long)window)
		run_fail("cannot reserve a descriptor and %lu GiB of addresses after the program's "
			 "heap",
			 WINDOW_SIZE / GIB);
	machine->frames_fd = frames_fd;
	machine->window = (char *)window;
	machine->words = PAGE / sizeof(uint64_t);
	machine->host_table[FILE_FRAME] = FILE_FRAME;
	machine->config.engine = thread_engine(config.engine);
	machine->op_ns = report->call_ns;
	machine->violations = &report->result.violations;
	machine->began = report->began = report->began ?: os_now_ns();
	machine->ops_done = report->result.ops;
	machine->pools.peak_held_pages = report->result.peak_held_bytes / PAGE;
	for (int i = 0; i < EMU_COUNTERS; i++)
		machine->cores->count[i] = report->result.count[i];
	report->window = window;
	return machine;
}

static void build(void)
{
	uintptr_t heap_end = os_syscall(SYS_brk, 0);
	size_t machine_size;

	self = create_machine(round_up(heap_end, PAGE), &machine_size)->cores;
	files_init();
	view_init(config.engine);
	thread_init();
	user_init();
	buffers_init();
	memory_init(heap_end);
	signals_init();
	robust_init();
	usage_init();
	clone_init(machine_size);
	exec_init(launcher_fd < 0 ? -1 : run_hide_descriptor(launcher_fd));
	startup_share();
	thread_attach(self);
	supervisor_start();
	report->running = true;
}

static const char *find_obstacle(void)
{
	struct rlimit size = { 0 };

	if (!trap_is_available())
		return "this kernel has no syscall user dispatch, which came with Linux 5.11";
	getrlimit(RLIMIT_FSIZE, &size);
	if (size.rlim_cur != RLIM_INFINITY)
		return "its memory is kept in large files, so `ulimit -f` must be unlimited";
	return config.engine->why_unavailable ? config.engine->why_unavailable() : NULL;
}

int start_run(struct cores_report *its_report, const struct ecotlb_emu_scheme *scheme,
	      int report_fd)
{
	const char *wrong = configure(its_report, scheme);
	int error;

	if (wrong) {
		os_log("cannot emulate under '%s': %s", its_report->policy, wrong);
		return -EINVAL;
	}
	os_features_init();
	wrong = find_obstacle();
	error = wrong ? -ENOTSUP : startup_read();
	if (error) {
		os_log("cannot emulate a program: %s",
		       wrong
			       ?: error == -EBUSY ? "it has started a thread already"
						  : "/proc cannot be read");
		return error;
	}
	/* Every core would inherit the first thread's area, and Linux would write to it for each.
	 */
	if (&__rseq_offset)
		os_syscall(SYS_rseq, (char *)pthread_self() + __rseq_offset, RSEQ_SIZE,
			   RSEQ_UNREGISTER, RSEQ_SIGNATURE);
	launcher_fd = report_fd;
	run_init(its_report);
	ecotlb_set_log(*report->library ? run_log_failure : NULL);
	trap_start(build, calls_serve);
	return 0;
}
