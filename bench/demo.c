/* SPDX-License-Identifier: MIT */
/* The three parts of the product in one table, beside the papers' figures. */
#include "emulated_field.h"
#include "measure/apache.h"
#include "published.h"
#include "sys/clock.h"

#include <err.h>
#include <math.h>

#define ROUNDS 5

/* A figure, and its basis or its place in a paper. */
struct cell {
	char figure[32];
	const char *source;
};

static const struct cell blank;

static struct cell number(double value, int decimals, const char *unit, const char *source)
{
	struct cell cell = { "unavailable", source };

	if (!isnan(value))
		snprintf(cell.figure, sizeof(cell.figure), "%.*f%s", decimals, value, unit);
	return cell;
}

static void row(const char *what, struct cell here, struct cell paper)
{
	printf("  %-34s%13s  %s", what, here.figure, here.source);
	if (paper.source)
		printf("%*s  %s", 20 - (int)strlen(here.source), paper.figure, paper.source);
	putchar('\n');
}

static double microseconds(json_t *machine, const char *field)
{
	return machine ? json_number_value(json_object_get(machine, field)) / NS_PER_US : NAN;
}

static void print_calibration(json_t *machine)
{
	const char *why = json_string_value(json_object_get(machine, "why"));

	printf("See: ecotlb calibrate%s\n", !machine ? " (it failed; see above)"
					    : why    ? ", by timing"
						     : ", with eBPF");
	row("one shootdown", number(microseconds(machine, "shootdown_ns"), 2, " us", "measured"),
	    number(ECOTLB_LINUX_SHOOTDOWN_US, 2, " us", "ecoTLB, Table 3"));
	row("munmap of one page", number(microseconds(machine, "munmap_ns"), 2, " us", "measured"),
	    number(ECOTLB_LINUX_MUNMAP_US, 2, " us", "ecoTLB, Table 3"));
}

static struct cell emulated(json_t *run, const char *policy, const char *field)
{
	return number(emulated_field(run, policy, field), 0, "", "emulated");
}

/* The search is real, and is run once for each scheme. */
static json_t *emulate_search(void)
{
	char *path = scratch_path("emulated.json");
	struct child child = child_start(
		ARGS(ecotlb_command, "emulate", "--policy", "pcid,ecotlb", "--json", "--output",
		     path, "--"),
		ARGS("rg", "--no-config", "-j2", "--mmap", "-c", "mmap", "/usr/include"));
	json_t *run;

	free(child_finish(&child));
	run = json_load_file(path, 0, NULL);
	free(path);
	return run;
}

static void print_emulation(json_t *run)
{
	double pcid = emulated_field(run, "pcid", "op_p50_ns") / NS_PER_US;
	double ecotlb = emulated_field(run, "ecotlb", "op_p50_ns") / NS_PER_US;

	printf("\nStudy: ecotlb emulate -- rg -j2 --mmap, medians of %.0f frees\n",
	       emulated_field(run, "pcid", "ops"));
	row("a free under pcid (Linux 4.14)", number(pcid, 2, " us", "emulated"),
	    number(ECOTLB_LINUX_MUNMAP_US, 2, " us", "ecoTLB, Table 3"));
	row("a free under ecotlb", number(ecotlb, 2, " us", "emulated"),
	    number(ECOTLB_MUNMAP_US, 2, " us", "ecoTLB, Table 3"));
	row("time saved", number(100 * (1 - ecotlb / pcid), 1, " %", "emulated"),
	    number(ECOTLB_MUNMAP_SAVED, 1, " %", "ecoTLB, Figure 8"));
	row("interrupts under pcid", emulated(run, "pcid", "interrupts"), blank);
	row("interrupts under ecotlb", emulated(run, "ecotlb", "interrupts"), blank);
	row("stale hits under ecotlb", emulated(run, "ecotlb", "stale_hits"), blank);
	row("violations under ecotlb", emulated(run, "ecotlb", "violations"), blank);
}

static struct cell interrupts(const struct side *side)
{
	return number(side->median.interrupts < 0 ? NAN : side->median.interrupts, 3, "",
		      "measured");
}

static void print_apache(const struct side sides[2], unsigned bodies)
{
	struct cell gain = number(speedup(&sides[0], &sides[1]), 2, " x", "measured");

	printf("\nRemove: ecotlb run --files -- apache2, a 10 KB page, medians of %d rounds\n",
	       ROUNDS);
	row("requests a second, stock", number(NS_PER_S / sides[0].median.ns, 0, "", "measured"),
	    blank);
	row("requests a second, with ecotlb",
	    number(NS_PER_S / sides[1].median.ns, 0, "", "measured"), blank);
	row("gain, beside ecoTLB's", gain,
	    number(ECOTLB_APACHE_TIMES, 2, " x", "ecoTLB, Figure 10"));
	row("gain, beside LATR's", gain, number(LATR_APACHE_TIMES, 2, " x", "LATR, Figure 9"));
	row("interrupts a request, stock", interrupts(&sides[0]), blank);
	row("interrupts a request, with ecotlb", interrupts(&sides[1]), blank);
	row("bodies checked, all identical", number(bodies, 0, "", "measured"), blank);
	if (sides[0].median.interrupts < 0)
		puts("  (/proc/interrupts shows no TLB interrupts here)");
}

static struct sample run_python(const struct side *side, void *first_output)
{
	uint64_t began = os_now_ns();
	struct child child = child_start(
		side->prefix, ARGS("/usr/bin/python3", "-I", SCRIPTS_FOLDER "/growing.py"));
	char *output = child_finish(&child), **first = first_output;
	struct sample sample = sample_of(&child, 1, (double)(os_now_ns() - began), -1);

	if (*first && strcmp(*first, output) != 0)
		errx(1, "Python had a different output under '%s'", side->name);
	free(*first);
	*first = output;
	return sample;
}

static void print_python(const struct side sides[2])
{
	printf("\nRemove: ecotlb run -- python3 bench/scripts/growing.py, medians of %d rounds\n",
	       ROUNDS);
	row("time, stock", number(sides[0].median.ns / NS_PER_MS, 0, " ms", "measured"), blank);
	row("time, with ecotlb", number(sides[1].median.ns / NS_PER_MS, 0, " ms", "measured"),
	    blank);
	row("gain, with identical output",
	    number(speedup(&sides[0], &sides[1]), 2, " x", "measured"), blank);
	row("page faults, stock", number(sides[0].median.faults, 0, "", "measured"), blank);
	row("page faults, with ecotlb", number(sides[1].median.faults, 0, "", "measured"), blank);
}

int main(int argc, char **argv)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--files", "--") };
	struct side python[] = { STOCK, ECOTLB_RUN(((struct proof){ "malloc_reused", 0 }), "--") };
	json_t *machine, *emulation;
	char *output = NULL;
	unsigned bodies;

	if (argc > 1)
		errx(2, "unexpected argument '%s'", argv[1]);
	children_init(BUILT_COMMAND);
	fputs("[1/4] timing real shootdowns\n", stderr);
	machine = ecotlb_json(ARGS("calibrate", "--json"));
	fputs("[2/4] running ripgrep on software TLBs, under two schemes\n", stderr);
	emulation = emulate_search();
	fputs("[3/4] loading Apache with and without ecotlb, for about 25 seconds\n", stderr);
	bench_rounds = ROUNDS;
	bodies = apache_compare(sides, 2, 1, 2);
	fputs("[4/4] running Python with and without ecotlb, for about 10 seconds\n", stderr);
	interleave(python, 2, run_python, &output);
	free(output);

	putchar('\n');
	row("", (struct cell){ "this machine", "basis" }, (struct cell){ "published", "source" });
	print_calibration(machine);
	print_emulation(emulation);
	print_apache(sides, bodies);
	print_python(python);
	puts("\nThe published figures are of patched kernels on a 16-core server:\n"
	     "\"" ECOTLB_TITLE "\" and \"" LATR_TITLE "\".");
	json_decref(machine);
	json_decref(emulation);
	return 0;
}
