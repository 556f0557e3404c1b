/* SPDX-License-Identifier: MIT */
/* What a program does to its whole process, for `ecotlb run --far` with a budget of 4 MiB. */
#include "far_test.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define SIZE (16 * MIB)

static char *mapped(void)
{
	char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Whether new memory goes out, and comes back. */
static bool pages(void)
{
	char *memory = mapped();
	bool is_far;

	fill(memory, SIZE, 1);
	is_far = resident_bytes(memory, SIZE) <= SIZE / 2;
	CHECK(holds(memory, SIZE, 1) && !munmap(memory, SIZE));
	return is_far;
}

static void *page_last(void *unused)
{
	sleep_ms(50);
	CHECK(pages());
	return unused;
}

static void last_thread_exits(void)
{
	pthread_t thread;

	CHECK(pages() && !pthread_create(&thread, NULL, page_last, NULL));
	alarm(60);
	pthread_exit(NULL);
}

static void check_no_thread_has_rights(void)
{
	DIR *threads = opendir("/proc/self/task");
	int count = 0;

	for (struct dirent *entry; threads && (entry = readdir(threads));) {
		struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3,
							   (int)strtol(entry->d_name, NULL, 10) };
		struct __user_cap_data_struct data[2];

		CHECK(!syscall(SYS_capget, &header, data) && !data[0].permitted);
		count += header.pid != 0;
	}
	CHECK(count == 3 && !closedir(threads));
}

static void *drop_capabilities(void *unused)
{
	struct __user_cap_data_struct none[2] = { 0 };

	CHECK(!syscall(SYS_capset,
		       &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 }, none));
	return unused;
}

static void forks_without_proc(void)
{
	char *memory = mapped();
	pid_t child;

	skip_unless(!geteuid(), "root");
	fill(memory, SIZE, 1);
	CHECK(!chroot("."));
	if (!(child = fork()))
		_exit(!holds(memory, SIZE, 1));
	_exit(status_of(child) != 0);
}

/* As setpriv does. */
static void keeps_capabilities(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct data[2], none[2] = { 0 };
	pthread_t thread;

	skip_unless(!geteuid(), "root");
	CHECK(pages() && !pthread_create(&thread, NULL, drop_capabilities, NULL) &&
	      !pthread_join(thread, NULL));
	CHECK(!prctl(PR_SET_KEEPCAPS, 1) && !setuid(65534) && setgid(65534) && errno == EPERM);
	CHECK(!syscall(SYS_capget, &header, data));
	data[0].effective = data[0].permitted;
	CHECK(!syscall(SYS_capset, &header, data) && !setgid(65534));
	CHECK(!syscall(SYS_capset, &header, none) && pages());
	check_no_thread_has_rights();
	_exit(0);
}

/* The filter kills for two calls that only the pager makes. */
static void install_filter(unsigned flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_userfaultfd, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ppoll, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
	};

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		       &(struct sock_fprog){ ARRAY_SIZE(code), code }));
}

static void stays_local(void)
{
	CHECK(!pages());
}

static void filters_its_thread(void)
{
	pid_t child;

	/* A probe, as libseccomp makes. */
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL));
	install_filter(0);
	CHECK(pages());
	if (!(child = fork())) {
		stays_local();
		execl("/proc/self/exe", "program", "stays-local", NULL);
		_exit(1);
	}
	CHECK(!status_of(child) && pages());
}

static void filters_all_threads(void)
{
	char *memory = mapped();

	fill(memory, SIZE, 2);
	install_filter(SECCOMP_FILTER_FLAG_TSYNC);
	CHECK(holds(memory, SIZE, 2) && !munmap(memory, SIZE) && !pages());
}

static void loads_inline_calls(void)
{
	char *memory = mapped();
	void (*discard)(void *, size_t);

	fill(memory, SIZE, 1);
	discard = dlsym(dlopen(INLINE_LIBRARY, RTLD_NOW), "discard_inline");
	CHECK(discard && holds(memory, SIZE, 1));
	discard(memory, SIZE);
	CHECK(holds(memory, SIZE, 0) && !pages());
}

static void frees_twice(void)
{
	pid_t child = fork();
	void *volatile block;

	if (!child) {
		CHECK(pages());
		free(block = malloc(2 * MIB));
		free(block); /* NOLINT(clang-analyzer-unix.Malloc): that is the test */
		_exit(0);
	}
	CHECK(WIFSIGNALED(status_of(child)));
}

static void pins_over_budget(void)
{
	int ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });
	char *buffer = mapped();

	skip_unless(ring >= 0 && !syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
					  &(struct iovec){ buffer, SIZE }, 1),
		    "io_uring, and 16 MiB of locked memory");
	skip_unless(pages(), "UFFDIO_MOVE");
	CHECK(resident_bytes(buffer, SIZE) > SIZE / 2);
}

const struct far_case process_cases[] = {
	{ "last-thread", last_thread_exits },	{ "capabilities", keeps_capabilities },
	{ "chroot", forks_without_proc },	{ "filter", filters_its_thread },
	{ "filter-all", filters_all_threads },	{ "stays-local", stays_local },
	{ "loads-inline", loads_inline_calls }, { "double-free", frees_twice },
	{ "over-budget", pins_over_budget },	{ 0 },
};
