/* SPDX-License-Identifier: MIT */
/* Code that looks up libc's own functions, or watches them. */
#include "hazard.h"

#include <dlfcn.h>

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

static void unseen_change_does_no_harm(const char *library, int flags)
{
	pid_t child = fork_threaded();
	int (*protect)(void *, size_t, int);
	char *memory;

	if (child) {
		wait_for_success(child);
		return;
	}
	memory = map(page);
	protect = dlsym(dlopen(library, flags), "mprotect");
	CHECK(protect && !protect(memory, page, PROT_READ) && !munmap(memory, page));
	_exit(!map_filled(page, 1));
}

HAZARD(libraries_that_go_round_the_hooks, 0)
{
	unseen_change_does_no_harm("libc.so.6", RTLD_NOW);
	unseen_change_does_no_harm("libthreaded.so", RTLD_NOW | RTLD_DEEPBIND);
}

/* Puts a file where we have a record of anonymous memory, and frees it. */
static void file_keeps_its_bytes(__typeof__(mmap) *their_mmap)
{
	char *memory = map(page), byte = 0;
	int fd;

	write_file("data", page, 7);
	fd = open("data", O_RDWR);
	CHECK(their_mmap && their_mmap(memory, page, RW, MAP_SHARED | MAP_FIXED, fd, 0) == memory);
	CHECK(!munmap(memory, page));
	map(page);
	CHECK(read(fd, &byte, 1) == 1 && byte == 7);
}

/* As foreign function interfaces do. */
HAZARD(functions_from_any_handle_are_safe_and_lazy, 0)
{
	void *handles[] = { dlopen("libm.so.6", RTLD_NOW), dlopen("libc.so.6", RTLD_NOW),
			    dlopen(NULL, RTLD_NOW), RTLD_DEFAULT };

	for (size_t i = 0; i < ARRAY_SIZE(handles); i++) {
		__typeof__(dlsym) *their_dlsym = dlsym(handles[i], "dlsym");
		__typeof__(munmap) *their_munmap = dlsym(handles[i], "munmap");
		char *memory = map(page);

		file_keeps_its_bytes(dlsym(handles[i], "mmap"));
		file_keeps_its_bytes(their_dlsym(handles[i], "mmap64"));
		file_keeps_its_bytes(dlvsym(handles[i], "mmap", FIRST_VERSION));
		CHECK(!their_munmap(memory, page) && is_mapped(memory) == lazy);
		CHECK(!dlerror() && !dlsym(handles[i], "no_such_function") && dlerror());
		CHECK(!dlvsym(handles[i], "mmap", "NO_SUCH_VERSION") && dlerror());
	}
	/* From the program, the next function is ours. */
	file_keeps_its_bytes(dlsym(RTLD_NEXT, "mmap"));
	unmap_deferred(map(page), page);
}

static void *load_patcher(const char *function)
{
	return dlsym(dlopen("libpatcher.so", RTLD_NOW), function);
}

HAZARD(library_that_asks_for_the_next_function, 0)
{
	void *(*find_next)(const char *) = load_patcher("find_next");

	CHECK(find_next("getpid") == (void *)getpid);
	CHECK(find_next("syscall") == (void *)syscall && find_next("vmsplice") == (void *)vmsplice);
	unmap_deferred(map(page), page);
	file_keeps_its_bytes(find_next("mmap"));
}

/* tcmalloc has an mmap() of its own, between ours and libc's. */
HAZARD(functions_from_a_handle_are_safe_beside_tcmalloc, 0)
{
	char preload[1024];

	skip_unless(*TCMALLOC, "tcmalloc");
	if (!dlsym(RTLD_DEFAULT, "tc_malloc")) {
		snprintf(preload, sizeof(preload), "%s " TCMALLOC, getenv("LD_PRELOAD") ?: "");
		run_again_with(__func__, "LD_PRELOAD", preload);
	}
	file_keeps_its_bytes(dlsym(dlopen("libm.so.6", RTLD_NOW), "mmap"));
	unmap_deferred(map(page), page);
}

static void watcher_sees_every_call(const _Atomic long *seen)
{
	long before = *seen;

	for (int i = 0; i < 100; i++)
		unmap_promptly(map_filled(page, 1), page);
	CHECK(*seen - before == 100);
}

HAZARD(interposer_sees_every_call, 0)
{
	char preload[1024];

	if (!dlsym(RTLD_DEFAULT, "unmaps_seen")) {
		snprintf(preload, sizeof(preload), "%s " TESTS_DIR "/plugins/libinterposer.so",
			 getenv("LD_PRELOAD") ?: "");
		run_again_with(__func__, "LD_PRELOAD", preload);
	}
	watcher_sees_every_call(dlsym(RTLD_DEFAULT, "unmaps_seen"));
}

/* It finds libc's function by another name, so that only the patching gives it away. */
HAZARD(patcher_sees_every_call, 0)
{
	int (*patch)(void *) = load_patcher("patch");
	void *function = dlsym(RTLD_DEFAULT, "__munmap");

#ifndef __x86_64__
	function = NULL;
#endif
	skip_unless(function, "x86-64, and libc's __munmap");
	unmap_deferred(map(page), page);
	CHECK(!patch(function));
	watcher_sees_every_call(load_patcher("unmaps_seen"));
}

static _Atomic long events;

static void count_event(void)
{
	events++;
}

HAZARD(ucx_sees_every_call, 0)
{
	const int munmap_event = 1 << 1;
	void *ucx = dlopen("libucs.so.0", RTLD_NOW);
	int (*set_handler)(int, int, void (*)(void), void *);

	skip_unless(ucx, "UCX");
	set_handler = dlsym(ucx, "ucm_set_event_handler");
	CHECK(set_handler && !(signed char)set_handler(munmap_event, 0, count_event, NULL));
	watcher_sees_every_call(&events);
}

HAZARD(open_mpi_sees_every_call, 0)
{
	void *opal = dlopen("libopen-pal.so.40", RTLD_NOW | RTLD_GLOBAL);
	int (*init)(int *, char ***), (*open_framework)(void *, int),
		(*watch)(void (*)(void), void *);

	skip_unless(opal, "Open MPI 4");
	init = dlsym(opal, "opal_init");
	open_framework = dlsym(opal, "mca_base_framework_open");
	watch = dlsym(opal, "opal_mem_hooks_register_release");
	CHECK(!init(NULL, NULL) && !open_framework(dlsym(opal, "opal_memory_base_framework"), 0) &&
	      !watch(count_event, NULL));
	watcher_sees_every_call(&events);
	_exit(0);
}
