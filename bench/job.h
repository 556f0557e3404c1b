/* SPDX-License-Identifier: MIT */
/* Jobs: whole processes, each compared on several sides for its time and its memory. */
#ifndef ECOTLB_BENCH_JOB_H
#define ECOTLB_BENCH_JOB_H

#include "measure/sides.h"
#include "setup.h"

/* A file of bench/scripts/, as a word for the shell. */
#define SCRIPT(name) QUOTED(SCRIPTS_FOLDER "/" name)
/* The distribution's Python, without the user's own modules and settings. */
#define PYTHON "/usr/bin/python3 -I "

/*
 * A table of these ends with one that has no name. Commands are for sh, in the scratch folder.
 * Each run starts with an empty folder out/, for its standard output and any files that it writes.
 */
struct job {
	const char *name;
	const char *command;
	const char *allocator; /* a library to preload on every side */
	const char *settings;  /* variables to export on every side */
	const char *input;     /* what scripts/inputs.sh must make first */
	const char *output;    /* prints what must be the same in every run; out/ by default */
	bool times_itself;     /* it prints nothing but the nanoseconds to report */
	bool chosen;	       /* on the command line */
};

/* Indexed by setup. */
struct job_result {
	const struct job *job;
	unsigned measured; /* a bit for each setup */
	struct side sides[SETUPS];
	double idle_rss[SETUPS];
};

/* In programs.c and patterns.c. */
extern struct job program_jobs[], shape_jobs[], huge_free_jobs[], python_jobs[], allocator_jobs[];

/* The setups that the command line allows. */
extern unsigned chosen_setups;

/*
 * Measures the job under stock and the chosen setups among `wanted`, and prints a table. Ends the
 * program if two runs differ in their output.
 */
struct job_result job_compare(const struct job *job, unsigned wanted);

/* Against stock. */
double job_speed(const struct job_result *result, enum setup_id id);

#endif
