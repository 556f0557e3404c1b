/* SPDX-License-Identifier: MIT */
#include "cli.h"

#include <ecotlb/ecotlb.h>

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "top", command_top, "watch who sends shootdowns, and whom they hit" },
	{ "record", command_record, "record them, with call sites and stacks" },
	{ "report", command_report, "explain a recording, or compare two" },
	{ "run", command_run, "run a program with lazy frees, and so fewer shootdowns" },
	{ "calibrate", command_calibrate, "measure what a shootdown costs on this machine" },
	{ "emulate", command_emulate, "run published schemes on software TLBs" },
	{ "compare", command_compare, "simulate the papers' experiments, beside their results" },
	{ "doctor", command_doctor, "say what this kernel offers, and how to get the rest" },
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
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(*argv, commands[i].name))
			return commands[i].run(argc, argv);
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
