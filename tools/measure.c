/* SPDX-License-Identifier: MIT */
#include "measure.h"

#include "cli.h"
#include "sys/spawn.h"
#include "util/string_table.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define HELPER "ecotlb-measure"
#define MAX_OUTPUT 4096

static json_t *why(const char *text)
{
	struct string_table strings = string_table_new();
	json_t *json =
		json_pack("{ss}", "why", string_table_add(&strings, text) ?: HELPER " failed");

	string_table_free(&strings);
	return json;
}

/* The last line that was written to the file. */
static const char *last_line(int fd, char text[MAX_OUTPUT])
{
	off_t from = lseek(fd, 0, SEEK_END) - (MAX_OUTPUT - 1);
	ssize_t length = pread(fd, text, MAX_OUTPUT - 1, from < 0 ? 0 : from);

	while (length > 0 && text[length - 1] == '\n')
		length--;
	text[length < 0 ? 0 : length] = '\0';
	return strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
}

static void prepare(void *output)
{
	/* It then stops its servers. */
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(*(int *)output, STDOUT_FILENO);
	dup2(*(int *)output, STDERR_FILENO);
}

json_t *measure_job(const char *job)
{
	char helper[PATH_MAX], self[PATH_MAX], text[MAX_OUTPUT];
	char *argv[] = { helper, self, (char *)job, NULL };
	int output, status = -1;
	const char *line;
	pid_t child;

	if (cli_find_file(HELPER, helper) || cli_own_path(self))
		return why(HELPER " is not installed");
	output = memfd_create("output", MFD_CLOEXEC);
	if (output < 0)
		return why(strerror(errno));
	signal(SIGCHLD, SIG_DFL);
	child = os_spawn(argv, prepare, &output);
	if (child > 0)
		waitpid(child, &status, 0);
	line = last_line(output, text);
	close(output);
	if (!strncmp(line, HELPER ": ", strlen(HELPER ": ")))
		line += strlen(HELPER ": ");
	return (status ? NULL : json_loads(line, 0, NULL)) ?: why(line);
}
