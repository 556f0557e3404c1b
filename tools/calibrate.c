/* SPDX-License-Identifier: MIT */
/* ecotlb calibrate */
#include "profile/calibrate.h"
#include "profile/machine_file.h"

#include "cli.h"
#include "commands.h"
#include "output.h"
#include "sys/cpus.h"
#include "sys/features.h"
#include "sys/output.h"

#define DEFAULT_FILE "ecotlb-machine.json"

static const char usage[] =
	"usage: ecotlb calibrate [-o FILE] [--json]\n"
	"\n"
	"Measures what a TLB shootdown costs here, by page count and number of target CPUs.\n"
	"Uses eBPF as root or with CAP_BPF and CAP_PERFMON, and timing alone otherwise.\n"
	"\n"
	"  -o, --output FILE   the machine file to write (" DEFAULT_FILE "; none with --json)\n"
	"  --json              print the machine file instead of a table\n";

static void show_progress(unsigned done, unsigned total)
{
	cli_progress("calibrating", done, total);
}

static void print_spread(struct spread spread, bool available)
{
	if (available)
		printf(" %7.2f %7.2f ", spread.p50 / NS_PER_US, spread.p99 / NS_PER_US);
	else
		printf(" %15s ", "unavailable");
}

static void print_table(const struct calibration *calibration)
{
	if (calibration->events)
		printf("Measured with eBPF (tlb_flush and %s events), less %.0f ns for each "
		       "probe.\n",
		       calibration->events, calibration->probe_ns);
	else
		puts("Measured by timing: the shootdown is munmap less munmap with the targets "
		     "idle,\nwhich gives a median and no tail.");
	puts("Times are in microseconds: the median, then the 99th percentile.\n");
	printf("pages targets %15s  %15s  %15s  %15s  %15s   interrupts\n", "delivery", "handler",
	       "shootdown", "munmap", "munmap, idle");
	for (unsigned i = 0; i < calibration->point_count; i++) {
		const struct calibration_point *point = &calibration->points[i];

		printf("%5u %7u", point->pages, point->targets);
		print_spread(point->delivery, point->probed);
		print_spread(point->handler, point->probed);
		if (point->probed)
			print_spread(point->shootdown, true);
		else
			printf(" %7.2f %7s ", point->shootdown.p50 / NS_PER_US, "-");
		print_spread(point->munmap, true);
		print_spread(point->munmap_alone, true);
		if (point->interrupts < 0)
			puts(" unavailable");
		else
			printf(" %11.2f\n", point->interrupts);
	}
	printf("\npages targets %15s  %15s\n", "madvise", "mprotect");
	for (unsigned i = 0; i < calibration->point_count; i++) {
		const struct calibration_point *point = &calibration->points[i];

		printf("%5u %7u", point->pages, point->targets);
		print_spread(point->madvise, true);
		print_spread(point->mprotect, true);
		putchar('\n');
	}
	printf("\n%7.2f  freeing one more page\n%7.2f  a page fault\n"
	       "%7.2f  copying a page, as a migration does\n%7.2f  waking a thread on an idle "
	       "CPU\n",
	       calibration->page_ns / NS_PER_US, calibration->fault_ns / NS_PER_US,
	       calibration->copy_ns / NS_PER_US, calibration->wake_ns / NS_PER_US);
}

int command_calibrate(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct calibration calibration;
	const char *path = NULL;
	bool json = false;
	int status;

	for (int option; (option = cli_next_option(argc, argv, "o:", options)) != -1;) {
		if (option == 'h')
			return fputs(usage, stdout) < 0;
		if (option == 'o' && strcmp(optarg, "-") != 0)
			path = optarg;
		else
			json = true;
	}
	cli_no_more_arguments(argc, argv);
	if (path)
		cli_check_output(path);
	else if (!json && os_check_output(DEFAULT_FILE))
		os_log("cannot write " DEFAULT_FILE " here; -o names another file");
	else if (!json)
		path = DEFAULT_FILE;

	os_features_init();
	status = calibrate(&calibration, false, show_progress);
	cli_progress_end();
	if (status)
		return EXIT_FAILURE;
	if (calibration.why)
		os_log("%s; fell back to timing and /proc/interrupts", calibration.why);
	if (calibration.points->interrupts < 0)
		os_log("interrupt counts are unavailable: " OS_NO_TLB_ROW);

	if (json)
		cli_write_json("-", calibration_to_json(&calibration));
	else
		print_table(&calibration);
	if (path) {
		fflush(stdout);
		cli_write_json(path, calibration_to_json(&calibration));
		os_log("wrote %s", path);
	}
	return EXIT_SUCCESS;
}
