/* SPDX-License-Identifier: MIT */
/*
 *   hazards NAME              runs a case in every mode
 *   hazards --case NAME MODE  runs it once, here
 *   hazards --churn N [KILL]  a program for the tests of the command
 */
#include "hazard.h"

#include <limits.h>
#include <signal.h>

static const struct mode {
	const char *name;
	const char *variable;
} modes[] = {
	{ "kernel", NULL },
	{ "default", "ECOTLB_NO_REUSE=0" },
	{ "no-reuse", "ECOTLB_NO_REUSE=1" },
	{ "madvise", "ECOTLB_MADVISE=1" },
	{ "fallbacks", "ECOTLB_DISABLE=process_madvise,mincore,wipeonfork" },
};

static struct hazard *hazards;

void add_hazard(struct hazard *hazard)
{
	hazard->next = hazards;
	hazards = hazard;
}

static struct hazard *find(const char *name)
{
	struct hazard *hazard = hazards;

	while (hazard && strcmp(hazard->name, name) != 0)
		hazard = hazard->next;
	CHECK(hazard);
	return hazard;
}

static int run_in_mode(const struct hazard *hazard, const struct mode *mode)
{
	char self[PATH_MAX] = "", folder[] = TESTS_DIR "/hazard-XXXXXX";
	const char *epoch = hazard->flags & DEFAULT_EPOCH ? "ECOTLB_EPOCH="
			    : hazard->flags & SHORT_EPOCH ? "ECOTLB_EPOCH=3ms"
							  : "ECOTLB_EPOCH=60s";
	const char *files = hazard->flags & FILES ? "ECOTLB_FILES=1" : "ECOTLB_FILES=";
	const char *command[] = { "env",	  mode->variable, epoch,      files,
				  ECOTLB_COMMAND, "run",	  "--",	      self,
				  "--case",	  hazard->name,	  mode->name, NULL };
	const char **argv = mode->variable ? command : command + 7;
	int status;
	pid_t child;

	CHECK(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0 && mkdtemp(folder));
	child = fork();
	if (!child) {
		CHECK(!chdir(folder));
		CHECK(!execvp(*argv, (char **)argv));
	}
	CHECK(waitpid(child, &status, 0) == child);
	remove_folder(folder);
	if (WIFSIGNALED(status))
		printf("%s: %s\n", mode->name, strsignal(WTERMSIG(status)));
	else if (status)
		printf("%s: exit status %d\n", mode->name, WEXITSTATUS(status));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

int main(int argc, char **argv)
{
	int status = 0;

	CHECK(argc > 1);
	page = (size_t)getpagesize();
	if (argc > 2 && !strcmp(argv[1], "--churn")) {
		warm_up();
		start_idle_thread();
		for (long i = strtol(argv[2], NULL, 10); i > 0; i--)
			CHECK(!munmap(map_filled(page, 1), page));
		return argc > 3 ? raise(SIGKILL) : 0;
	}
	if (argc == 4) {
		lazy = strcmp(argv[3], "kernel") != 0;
		reusing = lazy && strcmp(argv[3], "no-reuse") != 0;
		if (!(find(argv[2])->flags & COLD))
			warm_up();
		if (!(find(argv[2])->flags & ALONE))
			start_idle_thread();
		find(argv[2])->run();
		return 0;
	}
	for (size_t i = 0; !status && i < ARRAY_SIZE(modes); i++)
		status = run_in_mode(find(argv[1]), &modes[i]);
	return status;
}
