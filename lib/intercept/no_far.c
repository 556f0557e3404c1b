/* SPDX-License-Identifier: MIT */
/*
 * Far memory needs hooks on malloc() and open(), which other programs should not pay for. So it has
 * a preload library of its own, and a program that asks this one for it is started again with that.
 */
#include "intercept/settings.h"
#include "intercept/symbols.h"
#include "sys/log.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LIST_PREFIX "LD_PRELOAD="

/* glibc gives constructors the arguments of main(). This one runs before the library's other. */
__attribute__((constructor(101))) static void change_library(int argc, char **argv)
{
	char program[PATH_MAX] = "", **entry = environ, *name;

	(void)argc;
	if (!symbols_libc() || !far_store_name())
		return;
	while (*entry && strncmp(*entry, LIST_PREFIX, strlen(LIST_PREFIX)) != 0)
		entry++;
	name = *entry ? strstr(*entry, PRELOAD_NAME) : NULL;
	if (name && readlink("/proc/self/exe", program, sizeof(program) - 1) > 0 &&
	    asprintf(entry, "%.*s" FAR_PRELOAD_NAME "%s", (int)(name - *entry), *entry,
		     name + strlen(PRELOAD_NAME)) > 0)
		execv(program, argv);
	os_log(FAR_VARIABLE " needs " FAR_PRELOAD_NAME " in LD_PRELOAD");
	_exit(EXIT_FAILURE);
}
