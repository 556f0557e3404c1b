/* SPDX-License-Identifier: MIT */
/* Which remedies apply to a command, from its first run. */
#ifndef ECOTLB_TOOLS_TRY_SURVEY_H
#define ECOTLB_TOOLS_TRY_SURVEY_H

#include "advice/remedies.h"
#include "util/vec.h"

#include <sys/types.h>

struct survey {
	bool has_signature[REMEDIES];
	bool is_static;
	bool replaces_malloc;
	bool maps_data;		/* a process with several threads mapped a file that is not code */
	uint64_t most_threads;	/* at once, in one process */
	uint64_t tasks_started; /* on the whole machine */
	double faults, peak_rss;
};

struct surveyor {
	struct survey survey;
	struct vec files;
};

struct surveyor survey_begin(void);
void survey_note(struct surveyor *surveyor, pid_t pid);
/* Reads the files, and frees the list. */
struct survey survey_end(struct surveyor *surveyor);

/* The number in a row of /proc/PID/status, or 0. */
uint64_t process_status(pid_t pid, const char *row);

/* False if it needs a library that is not there. */
bool remedy_is_installed(enum remedy_id id);
bool survey_allows(const struct survey *survey, enum remedy_id id);

#endif
