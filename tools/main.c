/* SPDX-License-Identifier: MIT */
#include "cli.h"
#include "module.h"

#include <ecotlb/ecotlb.h>

static const struct {
	const char *name;
	const char *summary;
} commands[] = {
	{ "try", "time a command under each remedy, and name the fastest" },
	{ "top", "watch who sends shootdowns, and whom they hit" },
	{ "record", "record them, with call sites and stacks" },
	{ "report", "say what is worth fixing in a recording, or compare two" },
	{ "run", "run a program with lazy frees, and so fewer shootdowns" },
	{ "calibrate", "measure what a shootdown costs on this machine" },
	{ "emulate", "run published schemes on software TLBs" },
	{ "compare", "simulate the papers' experiments, beside their results" },
	{ "predict", "simulate a recorded program under each shootdown scheme" },
	{ "doctor", "say what this kernel offers, and how to get the rest" },
};

static int help(void)
{
	puts("usage: ecotlb COMMAND [OPTION...]\n\nSee, remove and study TLB shootdowns.\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %-11s %s\n", commands[i].name, commands[i].summary);
	puts("\n'ecotlb COMMAND --help' lists a command's options.");
	return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
	if (!argc)
		cli_exit(EXIT_USAGE, "no command given; see 'ecotlb --help'");
	if (!strcmp(*argv, "--help") || !strcmp(*argv, "-h") || !strcmp(*argv, "help"))
		return help();
	if (!strcmp(*argv, "--version"))
		return printf("ecotlb %s\n", ecotlb_version()) < 0;
	if (!strcmp(*argv, "run"))
		return command_run(argc, argv);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(*argv, commands[i].name))
			return module_find(*argv)(argc, argv);
	}
	cli_exit(EXIT_USAGE, "unknown %s '%s'; see 'ecotlb --help'",
		 **argv == '-' ? "option" : "command", *argv);
}

int main(int argc, char **argv)
{
	int status = dispatch(argc - 1, argv + 1);

	if (fflush(stdout) || ferror(stdout))
		cli_exit(EXIT_FAILURE, "cannot write the results: %s", strerror(errno));
	return status;
}
