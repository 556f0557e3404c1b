/* SPDX-License-Identifier: MIT */
/*
 * An ordinary program, which knows nothing of ecotlb. A CASE must pass on Linux, and under every
 * scheme. A SCENE is for a script to watch.
 */
#ifndef ECOTLB_TESTS_CORES_CASES_H
#define ECOTLB_TESTS_CORES_CASES_H

#include "../check.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define PAGE ((size_t)4096)
#define RW (PROT_READ | PROT_WRITE)
#define ANON (MAP_PRIVATE | MAP_ANONYMOUS)

void add_case(const char *name, void (*run)(void), bool is_scene);

#define DEFINE(name, is_scene) \
	static void name(void); \
	static __attribute__((constructor)) void add_##name(void) \
	{ \
		add_case(#name, name, is_scene); \
	} \
	static void name(void)
#define CASE(name) DEFINE(name, false)
#define SCENE(name) DEFINE(name, true)

/* The word after a scene's name, or "". */
extern const char *argument;

char *map(size_t pages);
/* A file of that many pages, each filled with 1 more than its index. */
int make_file(size_t pages);
pthread_t start(void *(*run)(void *), void *arg);
void *join(pthread_t thread);
/* The signal and code of an access, as in SIGSEGV * 100 + SEGV_MAPERR, or 0. */
int fault_of(volatile char *address, bool store);
int status_of(pid_t child);

/* A thread that keeps running, and so never sweeps unasked. It calls what it is given. */
void helper_call(void (*function)(void *), void *arg);

#endif
