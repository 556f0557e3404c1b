/* SPDX-License-Identifier: MIT */
/* The options with which top and record choose what to watch. */
#ifndef ECOTLB_TOOLS_SCOPE_H
#define ECOTLB_TOOLS_SCOPE_H

#include "cli.h"
#include "profile/profiler.h"

#define SCOPE_OPTIONS \
	{ "pid", required_argument, NULL, 'p' }, { "cgroup", required_argument, NULL, 'G' }, \
	{ \
		"cpu", required_argument, NULL, 'C' \
	}

#define SCOPE_LETTERS "p:C:"

#define SCOPE_USAGE \
	"  -p, --pid PID       only this process, and the children that it starts\n" \
	"  --cgroup PATH       only this cgroup (version 2), and those below it\n" \
	"  -C, --cpu LIST      only what these CPUs send or receive, as in 0,4-7\n"

struct scope {
	struct trace_scope trace;
	cpu_set_t cpus;
	int pid_fd; /* with a pid: readable once it has ended */
	char text[MAX_TEXT];
};

/* Takes the option that was just read. False if it is not one of ours. */
bool scope_option(struct scope *scope, int option);
void scope_describe(struct scope *scope, const char *format, ...) PRINTF_LIKE(2, 3);
const char *scope_text(const struct scope *scope);

/* Exits with the reason if it cannot start. */
struct profiler *scope_start(const struct scope *scope);

/* Returns a descriptor that they make readable. They also interrupt any call that blocks. */
int catch_ending_signals(void);

#endif
