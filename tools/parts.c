/* SPDX-License-Identifier: MIT */
#include "parts.h"

#include "cli.h"
#include "emu/machine.h"
#include "emu/own.h"
#include "emu/registry.h"
#include "sys/log.h"

#include <ctype.h>
#include <dlfcn.h>
#include <signal.h>
#include <sys/auxv.h>
#include <unistd.h>

#define MAX_NAME 32

static const void *find_built_in(const char *option, const struct emu_label *const *parts,
				 const char *name)
{
	const void *found = emu_find(parts, name);
	char choices[256] = "";

	if (found)
		return found;
	for (size_t used = 0; *parts; parts++, used = strlen(choices))
		snprintf(choices + used, sizeof(choices) - used, "%s%s", used ? ", " : "",
			 (*parts)->name);
	cli_exit(EXIT_USAGE, "%s: '%.64s' is not one of: %s", option, name, choices);
}

static bool is_file(const char *name)
{
	const char *extension = strrchr(name, '.');

	return strchr(name, '/') || (extension && !strcmp(extension, ".so"));
}

/* The simulator runs a file's code in this process. */
static void on_fault(int number, siginfo_t *info, void *context)
{
	const char *why = emu_explain_fault(info->si_addr);

	(void)context;
	if (why) {
		os_log("%s", why);
		_exit(EXIT_FAILURE);
	}
	raise(number);
}

static const void *load(const char *option, const char *file, const char *symbol)
{
	char path[PATH_MAX];
	void *object, *found;

	if (getauxval(AT_SECURE))
		cli_exit(EXIT_FAILURE,
			 "%s: this command has file capabilities or is setuid, so it loads no "
			 "code; use a plain copy of it",
			 option);
	/* A bare name would have dlopen() search the system's folders. */
	if (!realpath(file, path))
		cli_exit(EXIT_FAILURE, "%s: cannot load '%s': %s", option, file, strerror(errno));
	object = dlopen(path, RTLD_NOW);
	if (!object)
		cli_exit(EXIT_FAILURE, "%s: cannot load %s; it must be built with cc -shared -fPIC",
			 option, dlerror());
	found = dlsym(object, symbol);
	if (!found)
		cli_exit(EXIT_FAILURE, "%s: '%s' defines no `%s`, or it is static or hidden",
			 option, file, symbol);
	sigaction(SIGSEGV,
		  &(struct sigaction){ .sa_sigaction = on_fault,
				       .sa_flags = SA_SIGINFO | SA_RESETHAND },
		  NULL);
	return found;
}

/* Such a name needs no escaping in a table, CSV, JSON or a trace. */
static bool is_plain(const char *name)
{
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (length && name[length] && strchr(" +-._", name[length])))
		length++;
	return length && length <= MAX_NAME && !name[length];
}

static void check(const char *option, const char *file, const char *wrong,
		  const struct emu_label *label)
{
	if (wrong)
		cli_exit(EXIT_FAILURE, "%s: '%s': %s", option, file, wrong);
	if (!is_plain(label->name))
		cli_exit(EXIT_FAILURE,
			 "%s: '%s': `name` must be up to %d ASCII letters, digits, spaces or "
			 "+-._, and start with a letter or digit",
			 option, file, MAX_NAME);
}

const struct emu_engine *parts_engine(const char *name)
{
	return find_built_in("--engine", emu_engines, name);
}

const struct emu_workload *parts_workload(const char *name)
{
	static struct emu_workload own;

	if (!is_file(name))
		return find_built_in("--workload", emu_workloads, name);
	check("--workload", name,
	      own_workload_init(&own, load("--workload", name, "ecotlb_workload")), &own.label);
	return &own;
}

static const struct emu_policy *find_policy(const char *name, struct own_policy *own)
{
	if (!is_file(name))
		return find_built_in("--policy", emu_policies, name);
	check("--policy", name, own_policy_init(own, load("--policy", name, "ecotlb_scheme")),
	      &own->policy.label);
	own->policy.file = realpath(name, own->file);
	return &own->policy;
}

void parts_add_policies(struct emu_policy_list *policies, char *names)
{
	static struct own_policy own[EMU_MAX_POLICIES];

	for (char *name; (name = strsep(&names, ",")); policies->count++) {
		if (policies->count == EMU_MAX_POLICIES)
			cli_exit(EXIT_USAGE, "--policy: more than %d schemes", EMU_MAX_POLICIES);
		policies->all[policies->count] =
			find_policy(name + strspn(name, " "), &own[policies->count]);
	}
}

static uint32_t read_cores_from(uint32_t least)
{
	return (uint32_t)cli_value("--cores",
				   &(struct unit_rule){ UNIT_COUNT, least, ECOTLB_EMU_MAX_CORES });
}

void parts_read_cores(uint32_t *first, uint32_t *last, uint32_t *step)
{
	char *dots = strstr(optarg, ".."), *colon = dots ? strchr(dots, ':') : NULL;

	if (dots)
		*dots = '\0';
	if (colon)
		*colon = '\0';
	*first = read_cores_from(1);
	optarg = dots ? dots + strlen("..") : optarg;
	*last = read_cores_from(*first);
	optarg = colon ? colon + 1 : "1";
	*step = read_cores_from(1);
}
