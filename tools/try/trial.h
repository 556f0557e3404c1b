/* SPDX-License-Identifier: MIT */
/* One measured run of a command, which leaves no process behind, however it or we end. */
#ifndef ECOTLB_TOOLS_TRY_TRIAL_H
#define ECOTLB_TOOLS_TRY_TRIAL_H

#include "survey.h"

#define READY_SECONDS 20
#define IDLE_SECONDS 3

struct trial {
	char *const *command;
	char *const *variables; /* NAME=VALUE; they end with NULL */
	const char *load;	/* for sh. If not NULL, the command is a server */
	uint64_t timeout_ns;	/* or 0 */
	bool survey;
	bool idle; /* leave the server idle after its load, and measure it then */
};

enum ending {
	ENDED, /* the command did, or else the load */
	NOT_STARTED,
	TIMED_OUT,
	SERVER_FAILED,
	NEVER_READY,
};

enum figure {
	WALL_NS,
	CPU_NS,
	FAULTS,
	INTERRUPTS, /* of the whole machine; negative if unavailable */
	PEAK_RSS,
	FIGURES
};

struct outcome {
	enum ending ending;
	int status; /* as from wait(); for NOT_STARTED, an errno */
	double figures[FIGURES];
	uint64_t idle_rss; /* of the largest process, or 0 */
	uint64_t output;   /* a checksum */
	struct survey survey;
	char complaint[512]; /* the end of its standard error */
};

/* Call first. From then on, a signal that would end us does so only inside trial_run(). */
void trials_init(void);
struct outcome trial_run(const struct trial *trial);

#endif
