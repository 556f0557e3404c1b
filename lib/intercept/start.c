/* SPDX-License-Identifier: MIT */
/* The library's constructor, and the report when the process ends. */
#include "intercept/far/start.h"
#include "intercept/config.h"
#include "intercept/next.h"
#include "intercept/tally.h"
#include "intercept/threads.h"
#include "sys/call.h"
#include "sys/log.h"
#include "sys/output.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* libc's: a shell's own is not ready yet. */
NEXT(setenv);

static struct tally *tally;
static bool print_stats;
static char json_path[PATH_MAX];

/* Fixes the path now, since the program may change its directory. */
static void read_json_path(void)
{
	const char *path = secure_getenv(JSON_VARIABLE);
	char directory[PATH_MAX] = "";
	bool relative;

	if (!path || !*path)
		return;
	relative = *path != '/' && strcmp(path, "-") != 0 && getcwd(directory, sizeof(directory));
	if (snprintf(json_path, sizeof(json_path), "%s%s%s", directory, relative ? "/" : "",
		     path) >= (int)sizeof(json_path)) {
		os_log(JSON_VARIABLE ": the path is too long; writing no file");
		*json_path = '\0';
	}
}

static void open_tally(void)
{
	const char *name = secure_getenv(TALLY_VARIABLE);

	tally = name ? tally_attach(name) : NULL;
	if (name && !tally && errno == EACCES) {
		os_log("process %d runs as another user, and is left out of the counts", getpid());
	} else if (!tally && (print_stats || *json_path)) {
		tally = tally_create();
		if (tally)
			NEXT_FUNCTION(setenv)(TALLY_VARIABLE, tally->name, 1);
		else
			os_log("counts are unavailable: shmget: %s", strerror(errno));
	}
}

__attribute__((constructor)) static void start(void)
{
	int saved = errno;

	if (!config_init())
		return;
	config_saw_mapping = true;
	threads_init();
	print_stats = config_read(SETTING_STATS);
	read_json_path();
	open_tally();
	if (tally)
		lazy_share_counters(&tally->lazy);
	if (WITH_FAR)
		far_init(tally ? &tally->far : NULL);
	errno = saved;
}

static bool reports(void)
{
	return tally && (print_stats || *json_path);
}

/* Without `ecotlb run`. A daemon outlives the first process, so the last one reports too. */
__attribute__((destructor)) static void finish(void)
{
	char json[TALLY_JSON_SIZE];
	int error;

	if (!reports() || (tally->owner != getpid() && !tally_is_last_user(tally)))
		return;
	if (print_stats)
		tally_print(tally);
	if (*json_path) {
		tally_format_json(tally, json);
		error = os_write_output(json_path, json);
		if (error)
			os_log("cannot write '%s': %s", json_path, strerror(-error));
	}
}

/* Shells end this way, which runs no destructor. */
HOOK void _exit(int status)
{
	if (reports() && tally->owner == getpid())
		finish();
	for (;;)
		os_syscall(SYS_exit_group, status);
}

/*
 * AddressSanitizer refuses to start unless it is the first library, lest another malloc hide its
 * own. Ours hands every call on.
 */
HOOK const char *__asan_default_options(void) /* NOLINT(bugprone-reserved-identifier) */
{
	return ASAN_ANY_ORDER;
}
