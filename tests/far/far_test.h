/* SPDX-License-Identifier: MIT */
/* What the tests of far memory share: pages that check themselves, and servers to keep them. */
#ifndef ECOTLB_TESTS_FAR_FAR_TEST_H
#define ECOTLB_TESTS_FAR_FAR_TEST_H

#include "../check.h"

#include <ecotlb/far.h>
#include <sys/types.h>

#define PAGE ((size_t)getpagesize())
#define ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A list of them ends with no name. */
struct far_case {
	const char *name;
	void (*run)(void);
};

extern const struct far_case linked_cases[], store_cases[], torture_cases[], program_cases[],
	holder_cases[], process_cases[];

/* helpers.c */

/* Runs the case that the first argument names, in a new folder. */
int run_case(int argc, char **argv, const struct far_case *const lists[]);

/* Every word depends on its offset and on `stamp`. A stamp of 0 stands for zeros. */
void fill(void *memory, size_t length, uint64_t stamp);
bool holds(const void *memory, size_t length, uint64_t stamp);
bool holds_from(const void *memory, size_t offset, size_t length, uint64_t stamp);

size_t resident_bytes(const void *memory, size_t length);
/* The signal that reading there gives, or 0. */
int signal_from(const void *address);
void sleep_ms(unsigned ms);
#define AWAIT(condition) \
	for (int waited = 0; !(condition); sleep_ms(1)) \
	CHECK(waited++ < 60000 && #condition)

/* The status that wait() gives. */
int status_of(pid_t child);
pid_t start_program(const char *const *command);

/* nbdkit with these arguments, in the current folder. Returns its URI. */
const char *server_start(const char *const *arguments);
void server_signal(int signal);
void server_kill(void);
/* It then outlives the case, and ends with this process. */
void server_keep_until_exit(void);

/* fuse.c */

/* Returns the path of a file with these contents, which must be shared memory. Skips if it cannot.
 */
const char *fuse_start(const char *contents, size_t size);
void fuse_stop(void);

/* relay.c */

/*
 * Stands between the pager and the server, and returns its own URI. With a seed that is not 0, it
 * cuts each connection after a random number of bytes.
 */
const char *relay_start(const char *server, uint64_t seed);
unsigned relay_connections(void);
/* Waits for the first connection's end, and says whether its last request was NBD_CMD_DISC. */
bool relay_saw_disconnect(void);
/* Holds back the first connection's requests. */
void relay_stall(void);
/* Drops the first connection's requests from now on, as a firewall does that has forgotten it. */
void relay_forget(void);
/* Waits until the pager has shut that connection down, with its requests still held back. */
void relay_await_hang_up(void);
/* Lets them through, and waits until the server has served them. */
void relay_resume(void);

/* regions.c */

struct region {
	struct ecotlb_far *far;
	char *base;
	size_t size;
};

/* Skips the test without userfaultfd. */
struct region region_new(struct ecotlb_far_opts opts);
int error_of_create(struct ecotlb_far_opts opts);
struct ecotlb_far_stats stats_of(struct region region);
/* The log since the last call. */
const char *take_log(void);

#endif
