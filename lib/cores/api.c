/* SPDX-License-Identifier: MIT */
/* The three ways to start: by the launcher, by a variable, and by a call. */
#include "cores/start.h"
#include "cores/thread.h"
#include "emu/config.h"
#include "emu/own.h"
#include "sys/log.h"

#include <ecotlb/cores.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct cores_report *map_report(int fd)
{
	return mmap(NULL, sizeof(struct cores_report), PROT_READ | PROT_WRITE,
		    MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

int ecotlb_cores_start(const struct ecotlb_cores_opts *theirs)
{
	struct ecotlb_cores_opts opts;
	struct cores_report *settings;
	int error = api_copy_opts(&opts, sizeof(opts), theirs);

	if (error || report)
		return api_result(error ?: self ? 0 : -ENOTSUP);
	settings = map_report(-1);
	if (settings == MAP_FAILED)
		return -errno;
	snprintf(settings->engine, sizeof(settings->engine), "%s", opts.engine ?: "mprotect");
	snprintf(settings->policy, sizeof(settings->policy), "%s", opts.policy ?: "ecotlb");
	settings->config = (struct emu_config){ .tick_ns = opts.tick_ns,
						.slice_ns = opts.slice_ns,
						.slots = opts.slots,
						.tlb_entries = opts.tlb_entries,
						.seed = 1 };
	error = start_run(settings, opts.own_scheme, -1);
	if (error)
		munmap(settings, sizeof(*settings));
	return api_result(error);
}

int ecotlb_cores_read(struct ecotlb_emu_result *theirs)
{
	struct emu_result result = { .ops = 0 };
	double *samples;

	if (!api_is_sized(theirs) || !self)
		return api_result(self ? -EINVAL : -ESRCH);
	thread_sum(self->machine, &result);
	samples = malloc(sizeof(report->call_ns));
	if (!samples)
		return -errno;
	memcpy(samples, report->call_ns, min_u64(result.ops, TIMED_CALLS) * sizeof(*samples));
	report_add_times(report, samples, &result);
	result.untimed = emu_why_untimed(&self->machine->config, result.ops);
	own_copy_result(&result, theirs);
	free(samples);
	return 0;
}

/* Not by unsetenv(), which a shell defines for itself. */
static void remove_variable(const char *value)
{
	char **place = environ;

	while (strchr(*place, '=') != value - 1)
		place++;
	for (; *place; place++)
		place[0] = place[1];
}

/* The program and its children see the environment that the launcher was given. */
static void start_for_launcher(const char *descriptor)
{
	int fd = (int)strtol(descriptor, NULL, 10);
	struct cores_report *settings = map_report(fd);
	char *preload = secure_getenv("LD_PRELOAD"), *rest = preload ? strchr(preload, ':') : NULL;

	if (settings == MAP_FAILED || settings->size != sizeof(*settings)) {
		os_log(CORES_LIBRARY " is not of the same build as the command");
		_exit(EXIT_FAILURE);
	}
	remove_variable(descriptor);
	if (rest)
		memmove(preload, rest + 1, strlen(rest + 1) + 1);
	else if (preload)
		remove_variable(preload);
	if (start_run(settings, NULL, fd)) {
		settings->failed = true;
		_exit(EXIT_FAILURE);
	}
}

/* The first of all constructors, so that no allocator or thread has started. libc's is yet to run.
 */
static __attribute__((constructor)) void start_if_asked(int argc, char **argv, char **variables)
{
	static struct ecotlb_cores_opts opts = { .size = sizeof(opts) };
	const char *descriptor;

	(void)argc, (void)argv;
	environ = environ ?: variables;
	descriptor = secure_getenv(REPORT_VARIABLE);
	opts.policy = secure_getenv("ECOTLB_POLICY");
	opts.engine = secure_getenv("ECOTLB_ENGINE");
	if (descriptor)
		start_for_launcher(descriptor);
	else if (opts.policy && *opts.policy && ecotlb_cores_start(&opts))
		_exit(EXIT_FAILURE);
}
