/* SPDX-License-Identifier: MIT */
/*
 * The ways in which a deferred unmap can break a program. Each case is an ordinary program with a
 * second thread, and must pass on the kernel alone and under `ecotlb run` with several settings.
 * Unless a case says otherwise the epoch is a minute, so that nothing depends on timing.
 */
#ifndef ECOTLB_TESTS_HAZARD_H
#define ECOTLB_TESTS_HAZARD_H

#include "../check.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define RW (PROT_READ | PROT_WRITE)
#define ANON (MAP_PRIVATE | MAP_ANONYMOUS)

enum {
	ALONE = 1,	 /* the case starts its own threads, if any */
	SHORT_EPOCH = 2, /* ranges age out while it runs */
	DEFAULT_EPOCH = 4,
	FILES = 8, /* with --files */
	COLD = 16, /* with no warm_up() first */
};

struct hazard {
	const char *name;
	void (*run)(void);
	unsigned flags;
	struct hazard *next;
};

/* The build makes a test of each line that starts with this. */
#define HAZARD(name, flags) \
	static void name(void); \
	__attribute__((constructor)) static void register_##name(void) \
	{ \
		static struct hazard self = { #name, name, flags, NULL }; \
		add_hazard(&self); \
	} \
	static void name(void)

void add_hazard(struct hazard *hazard);

extern size_t page;
extern bool lazy;    /* under the library */
extern bool reusing; /* and not with --no-reuse */

/* A system call that the library cannot see. Returns a negative errno on failure. */
#define unseen(number, a, b, c, d) unseen_syscall(number, (long)(a), (long)(b), c, d)
long unseen_syscall(long number, long a, long b, long c, long d);

/* Anonymous, and checked to be zero. */
char *map(size_t length);
char *map_filled(size_t length, int byte);
/* Free, and far from where the kernel puts anything unasked. */
char *remote_address(void);
bool is_filled(const char *memory, size_t length, int byte);
bool is_mapped(const void *address);
bool is_readable(const void *address);
size_t resident_bytes(const char *memory, size_t length);

/* These also check that the library did defer, or did not: a case must not pass by luck. */
void unmap_deferred(void *address, size_t length);
void unmap_promptly(void *address, size_t length);
void *defer_one(void *unused);

/* Has everything that is held released. */
void drain(void);
/* Maps, checks, fills and unmaps. Safe in a signal handler. */
void churn(unsigned cycles);
void churn_in_background(void);

pthread_t start_thread(void *(*fn)(void *), void *argument);
void start_idle_thread(void);
int count_threads(void);
/* Makes root, whom limits do not bind, an ordinary user. The process must have one thread. */
bool leave_root(void);
/* Forks. The child, which starts cold and alone, is warmed up and given a second thread. */
pid_t fork_threaded(void);
void wait_for_success(pid_t child);
void sleep_ms(unsigned ms);
void handle(int signal, void (*handler)(int));
uint64_t read_number(const char *path);
/* A size in /proc/self/status, such as "VmRSS:", in bytes. */
uint64_t read_status(const char *label);
/* Becomes that case, with the variable set. */
void run_again_with(const char *name, const char *variable, const char *value);

/* The limit is for a case that fails, and says nothing of speed. */
#define CHECK_EVENTUALLY(...) \
	for (int tries = 0; !(__VA_ARGS__); sleep_ms(1)) \
	CHECK(tries++ < 10000 && #__VA_ARGS__)

/* In the case's own folder, which is its working directory. */
void write_file(const char *name, size_t length, int byte);
char *map_file(int fd, size_t length, int flags);

#endif
