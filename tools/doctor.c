/* SPDX-License-Identifier: MIT */
/* ecotlb doctor: tries each thing that a part of the product needs. */
#include "cli.h"
#include "commands.h"
#include "emu/registry.h"
#include "far/pager.h"
#include "intercept/settings.h"
#include "output.h"
#include "profile/sideband.h"
#include "profile/tracer.h"
#include "sys/call.h"
#include "sys/cgroups.h"
#include "sys/cpus.h"
#include "sys/features.h"
#include "sys/memory.h"
#include "sys/proc.h"
#include "sys/uffd.h"

#include <limits.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#define GRANT_BPF \
	"sudo ecotlb ..., or sudo setcap cap_bpf,cap_perfmon+ep \"$(command -v ecotlb)\"; for " \
	"Docker, --cap-add BPF --cap-add PERFMON"
#define NEW_KERNEL(version) \
	"boot Linux " version \
	" or later; on Debian, sudo apt install linux-image-amd64, from backports if need be"

static const char usage[] =
	"usage: ecotlb doctor [--json]\n"
	"\n"
	"Says what this kernel offers each part of ecotlb, what is missing, and how to get it.\n"
	"It changes nothing, and succeeds whatever it finds.\n";

/* All NULL if the thing is there. */
struct problem {
	const char *why;
	const char *fix;
	bool untried;
};

static struct tracer tracer;
static const char *tracer_failure;

static struct problem unless(bool present, const char *why, const char *fix)
{
	return present ? (struct problem){ 0 } : (struct problem){ why, fix, false };
}

#define NEEDS_EBPF \
	(struct problem) \
	{ \
		"it cannot be tried without eBPF", NULL, true \
	}

static struct problem check_btf(void)
{
	return unless(!access("/sys/kernel/btf/vmlinux", R_OK),
		      "/sys/kernel/btf/vmlinux is missing",
		      "boot a distribution's kernel, or build with CONFIG_DEBUG_INFO_BTF=y");
}

static struct problem check_bpf(void)
{
	if (tracer_failure && !strcmp(tracer_failure, TRACER_ABSENT))
		return unless(false, tracer_failure, TRACER_REBUILD);
	if (!os_feature_allowed(OS_BPF))
		return unless(false, tracer_failure, "unset " FEATURES_VARIABLE);
	return unless(!tracer_failure, tracer_failure,
		      tracer_failure && !strcmp(tracer_failure, TRACER_DENIED) ? GRANT_BPF
									       : NEW_KERNEL("6.1"));
}

static struct problem check_flush_events(void)
{
	if (tracer_failure)
		return NEEDS_EBPF;
	return unless(!tracer.silent, tracer.silent, "profile on bare metal or under KVM");
}

static struct problem check_every_flush(void)
{
	if (tracer_failure)
		return NEEDS_EBPF;
	return unless(!tracer.caveat, tracer.caveat,
		      tracer.caveat && strstr(tracer.caveat, "broadcast")
			      ? "run the program under taskset -c 0-2"
			      : "taskset -c 0,1 ecotlb ...");
}

static struct problem check_csd_events(void)
{
	if (tracer_failure)
		return NEEDS_EBPF;
	return unless(tracer.joined,
		      "without them, each sender's interrupts and times are unavailable",
		      NEW_KERNEL("6.5"));
}

static struct problem check_perf_events(void)
{
	struct sideband *sideband = tracer_failure ? NULL : sideband_open();
	bool present = sideband;

	sideband_close(sideband);
	if (tracer_failure)
		return NEEDS_EBPF;
	return unless(present, "reports have no verdict, and short processes no user frames",
		      "sudo sysctl kernel.perf_event_paranoid=2");
}

static struct problem check_cgroups(void)
{
	return unless(os_cgroup_root(), "there is no --cgroup, and no cgroup label",
		      "sudo mount -t cgroup2 none /sys/fs/cgroup");
}

static struct problem check_two_cpus(void)
{
	struct os_cpus cpus;

	return unless(!os_allowed_cpus(&cpus) && cpus.count > 1,
		      "one CPU has no shootdowns to measure", "taskset -c 0,1 ecotlb ...");
}

static struct problem check_interrupts(void)
{
	return unless(os_tlb_interrupts() >= 0, OS_NO_TLB_ROW,
		      "use an x86-64 machine with /proc mounted");
}

static struct problem check_preload(void)
{
	char path[PATH_MAX];

	return unless(!cli_find_file(PRELOAD_NAME, path), PRELOAD_NAME " is missing",
		      "install ecotlb again");
}

static struct problem check_address_limit(void)
{
	return unless(!os_address_space_limited(),
		      "under RLIMIT_AS or RLIMIT_DATA nothing is deferred",
		      "ulimit -v unlimited -d unlimited");
}

static struct problem check_process_madvise(void)
{
	size_t size = os_page_size();
	char *page = os_map(size);
	bool works = page && (*page = 1, os_discard_ranges(&(struct iovec){ page, size }, 1)) &&
		     !*(volatile char *)page;

	munmap(page, size);
	return unless(works, "only neighbouring ranges share a flush",
		      NEW_KERNEL("6.16") "; for Docker, --cap-add SYS_PTRACE");
}

static struct problem check_mincore(void)
{
	char *page = os_map(os_page_size());
	unsigned char resident;
	bool works = os_feature_allowed(OS_MINCORE) && !mincore(page, 1, &resident);

	munmap(page, os_page_size());
	return unless(works, "reusing a range of several pages takes a flush",
		      "allow mincore in the seccomp filter");
}

static struct problem check_memfd(void)
{
	int fd = memfd_create("ecotlb", MFD_CLOEXEC);

	return unless(fd >= 0 && !close(fd), "the emulator has no frames",
		      "allow memfd_create in the seccomp filter");
}

static struct problem check_dispatch(void)
{
	return unless(
		os_feature_allowed(OS_SYSCALL_DISPATCH) &&
			!os_syscall(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF),
		"only the built-in workloads can be emulated",
		"use Linux 5.11 or later, on x86-64");
}

static struct problem check_uffd(void)
{
	const struct emu_engine *engine = emu_find(emu_engines, "uffd");

	return unless(!engine->why_unavailable(), "there is no --engine uffd",
		      "for Docker, --security-opt seccomp=unconfined; " NEW_KERNEL("5.14"));
}

static struct problem check_user_faults(void)
{
	return unless(os_uffd_works(true, 0), "there is no far memory", GRANT_USERFAULTFD);
}

static struct problem check_kernel_faults(void)
{
	return unless(os_uffd_works(false, 0),
		      "run --far is refused, and far.h needs pins for system calls",
		      GRANT_USERFAULTFD);
}

static struct problem check_pins(void)
{
	return unless(
		pager_detects_fuse_reads(),
		pager_detects_pins()
			? "opening a FUSE file stops eviction"
			: "O_DIRECT, io_uring and FUSE stop eviction, and run --far needs mbind",
		NEW_KERNEL("6.10"));
}

static struct problem check_nbd(void)
{
	static struct far_reason why;

	return unless(!pager_prepare("nbd://", &why), why.text, "sudo apt install libnbd0");
}

static const struct check {
	const char *name;
	const char *parts;
	const char *title;
	struct problem (*run)(void);
} checks[] = {
	{ "btf", "top, record, calibrate", "the kernel's type information", check_btf },
	{ "bpf", "top, record, calibrate", "loading eBPF programs", check_bpf },
	{ "flush_events", "top, record", "flushes fire events", check_flush_events },
	{ "every_flush", "top, record", "no flush goes unseen", check_every_flush },
	{ "csd_events", "top, record", "the csd events, which join senders to victims",
	  check_csd_events },
	{ "cgroup2", "top, record", "the unified cgroup hierarchy", check_cgroups },
	{ "perf_events", "record", "perf's clock, and its record of new mappings",
	  check_perf_events },
	{ "two_cpus", "calibrate, emulate", "two CPUs", check_two_cpus },
	{ "interrupts", "calibrate", "the count of TLB interrupts", check_interrupts },
	{ "preload", "run", "the preload library", check_preload },
	{ "address_limit", "run", "no limit on the address space", check_address_limit },
	{ "process_madvise", "run, libecotlb", "dropping many ranges in one call",
	  check_process_madvise },
	{ "mincore", "run, libecotlb", "mincore", check_mincore },
	{ "memfd", "emulate", "memfd_create", check_memfd },
	{ "syscall_dispatch", "emulate -- COMMAND", "syscall user dispatch", check_dispatch },
	{ "userfaultfd", "emulate", "userfaultfd with minor faults", check_uffd },
	{ "user_faults", "far.h", "userfaultfd", check_user_faults },
	{ "kernel_faults", "run --far, far.h", "userfaultfd within system calls",
	  check_kernel_faults },
	{ "uffd_move", "run --far, far.h", "finding pinned pages with UFFDIO_MOVE", check_pins },
	{ "libnbd", "run --far, far.h", "NBD stores", check_nbd },
};

static void print_check(const struct check *check, const char *state, struct problem problem)
{
	printf("  %-8s %-23s %s\n", state, check->parts, check->title);
	if (problem.why && !problem.untried)
		printf("%11s%s\n%11sfix: %s\n", "", problem.why, "", problem.fix);
}

int command_doctor(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	struct utsname host = { 0 };
	json_t *list = NULL;

	for (int option; (option = cli_next_option(argc, argv, "", options)) != -1;) {
		if (option == 'h')
			return fputs(usage, stdout) < 0;
		list = list ?: json_array();
	}
	cli_no_more_arguments(argc, argv);
	os_features_init();
	uname(&host);
	tracer_failure =
		tracer_open(&tracer, &(struct trace_scope){ .by_pid = true, .stacks = true });
	if (!list)
		printf("Linux %s on %s\n", host.release, host.machine);
	for (const struct check *check = checks; check < checks + ARRAY_SIZE(checks); check++) {
		struct problem problem = check->run();
		const char *state = problem.untried ? "untried" : problem.why ? "missing" : "ok";

		if (list)
			json_array_append_new(
				list, json_pack("{ssssssssss?ss?}", "name", check->name, "state",
						state, "for", check->parts, "what", check->title,
						"why", problem.why, "fix", problem.fix));
		else
			print_check(check, state, problem);
	}
	if (list)
		cli_write_json("-", json_pack("{sissso}", "format", 1, "kernel", host.release,
					      "checks", list));
	tracer_close(&tracer);
	return EXIT_SUCCESS;
}
