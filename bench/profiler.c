/* SPDX-License-Identifier: MIT */
/*
 * What the profiler costs. A host's speed drifts by more than that within a second, so most pairs
 * are far shorter than a command takes to start: each tool stays loaded, and attaches on request.
 */
#include "profile/profiler.h"

#include "bench.h"
#include "print.h"
#include "profile/report/summary.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "sys/spinners.h"
#include "util/samples.h"
#include "util/units.h"

#include <err.h>
#include <fcntl.h>
#include <math.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#define TOOLS 3
#define MAX_PAIRS 100
#define WARM_UP_NS (3 * NS_PER_MS)
#define MEMORY_STEPS 4
#define MEMORY_STEP_NS (10 * NS_PER_S)

#define WITH_STDERR ARGS("sh", "-c", "exec \"$@\" 2>&1", "sh")
/* perf reads tracefs, which may not be mounted; this mounts it for perf alone. */
#define WITH_TRACEFS \
	ARGS("unshare", "-m", "sh", "-c", \
	     "mount -t tracefs none /sys/kernel/tracing 2>&-; exec \"$@\" 2>&1", "sh")

struct tool {
	const char *name;
	unsigned pairs;
	double slowdowns[MAX_PAIRS * MAX_ROUNDS];
	double timed_cycles[2]; /* detached, and attached */
	double cycles, counted, lost;
};

struct load {
	const char *name;
	double (*run_for)(uint64_t ns);
	uint64_t window_ns;
	int pairs; /* in each turn of a tool */
};

static const struct load *load;
static struct os_cpus cpus;
static struct os_spinners *spinner;

static double cycle_for(uint64_t ns)
{
	size_t page = os_page_size();
	uint64_t cycles = 0;

	for (uint64_t began = os_now_ns(); cycles % 8 || os_now_ns() - began < ns; cycles++) {
		char *memory = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				    -1, 0);

		*(volatile char *)memory = 1;
		munmap(memory, page);
	}
	return (double)cycles;
}

/* Reads and compresses a file, 4 KiB at a time. Returns the cycles that `ns` had room for. */
static double compress_for(uint64_t ns)
{
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	uint64_t began = os_now_ns(), cycles = 0;
	Bytef in[4 * KIB], out[8 * KIB];
	static z_stream stream;

	if (!stream.state)
		deflateInit(&stream, Z_DEFAULT_COMPRESSION);
	for (; os_now_ns() - began < ns; cycles++) {
		stream.next_in = in;
		stream.avail_in = sizeof(in);
		stream.next_out = out;
		stream.avail_out = sizeof(out);
		if (pread(fd, in, sizeof(in), 0) < 0 ||
		    deflate(&stream, Z_FINISH) != Z_STREAM_END || deflateReset(&stream) != Z_OK)
			err(1, "cannot compress");
	}
	close(fd);
	return (double)cycles * (double)ns / (double)(os_now_ns() - began);
}

/* In perf's words, which run_profiler() takes too. */
static bool send_control(int control, const char *word)
{
	char answer[16];

	return send(control, word, strlen(word), MSG_NOSIGNAL) > 0 &&
	       read(control, answer, sizeof(answer)) > 0;
}

static void run_pairs(struct tool *tool, int control)
{
	os_pin_thread(cpus.id[0]);
	os_spinners_set(spinner, load->run_for == cycle_for);
	for (int pair = 0; pair < load->pairs; pair++) {
		double cycles[2];

		for (int attached = 0; attached < 2; attached++) {
			double warm_up;

			if (!send_control(control, attached ? "enable\n" : "disable\n"))
				goto out;
			warm_up = load->run_for(WARM_UP_NS);
			cycles[attached] = load->run_for(load->window_ns);
			tool->timed_cycles[attached] += cycles[attached];
			tool->cycles += attached * (warm_up + cycles[attached]);
		}
		tool->slowdowns[tool->pairs++] = 100 * (cycles[0] / cycles[1] - 1);
	}
out:
	os_spinners_set(spinner, 0);
	os_unpin_thread(&cpus);
}

/* The loop of top and record, in a process of its own. `results` is shared. */
static _Noreturn void run_profiler(bool stacks, int control, double results[2])
{
	const struct trace_scope scope = { .by_pid = true,
					   .pid = getppid(),
					   .stacks = stacks,
					   .events = stacks ? DEFAULT_EVENTS : 0 };
	const char *why;
	struct profiler *profiler = profiler_start(&scope, &why);
	struct summary summary;
	char word[16];

	if (!profiler) {
		warnx("%s", why);
		_exit(1);
	}
	while (profiler_wait(profiler, &(struct pollfd){ control, POLLIN, 0 }, 1, OS_NO_DEADLINE) &&
	       read(control, word, sizeof(word)) > 0) {
		if (*word == 'e')
			tracer_attach(profiler_tracer(profiler));
		else
			tracer_detach(profiler_tracer(profiler));
		send(control, "ack\n", 4, MSG_NOSIGNAL);
	}
	summary = summary_of(profiler_finish(profiler));
	results[0] = (double)summary.total.requests;
	results[1] = (double)summary.lost;
	_exit(0);
}

static void turn_of_ours(struct tool *tool, bool stacks, const int control[2])
{
	double *results = mmap(NULL, 2 * sizeof(double), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = fork();

	if (!child) {
		close(control[0]);
		run_profiler(stacks, control[1], results);
	}
	close(control[1]);
	run_pairs(tool, control[0]);
	close(control[0]);
	waitpid(child, NULL, 0);
	tool->counted += results[0];
	tool->lost += results[1];
	munmap(results, 2 * sizeof(double));
}

static void turn_of_perf(struct tool *tool, const int control[2])
{
	char pid[16], fds[32], *file = scratch_path("perf.data"), *output, *count;
	struct child child;

	snprintf(pid, sizeof(pid), "%d", getpid());
	snprintf(fds, sizeof(fds), "fd:%d,%d", control[1], control[1]);
	child = child_start(WITH_TRACEFS,
			    ARGS("perf", "record", "-g", "-N", "-e", "tlb:tlb_flush", "--filter",
				 "reason == 4", "--control", fds, "-o", file, "-p", pid));
	close(control[1]);
	run_pairs(tool, control[0]);
	output = child_interrupt(&child);
	close(control[0]);
	count = strstr(output, " samples)") ? strrchr(output, '(') : NULL;
	tool->counted += count ? strtod(count + 1, NULL) : 0;
	tool->lost = NAN;
	free(output);
	free(file);
}

/* The median alone would miss a probe that runs only now and then. */
static void print_tool(struct tool *tool)
{
	double overall = 100 * (tool->timed_cycles[0] / tool->timed_cycles[1] - 1);
	double median = spread_of(tool->slowdowns, tool->pairs).p50;

	if (!tool->pairs || (!tool->counted && load->run_for == cycle_for)) {
		printf("  %-7s unavailable: it counted nothing here\n", tool->name);
		return;
	}
	printf("  %-7s %5u %8.1f%% %6.1f%% %7.1f to %5.1f%% %16.4f %9s\n", tool->name, tool->pairs,
	       overall, median, tool->slowdowns[tool->pairs / 4],
	       tool->slowdowns[tool->pairs * 3 / 4], tool->counted / tool->cycles,
	       isnan(tool->lost) ? "-" : unit_format(UNIT_COUNT, (uint64_t)tool->lost).text);
}

static double seconds_to_first_output(void)
{
	uint64_t began = os_now_ns(), waited;
	struct child child = child_start(NULL, ARGS(ecotlb_command, "top"));

	while (lseek(child.output_fd, 0, SEEK_END) <= 0 && child_running(&child))
		os_sleep_ns(NS_PER_MS);
	waited = os_now_ns() - began;
	child_stop(&child);
	return (double)waited / NS_PER_S;
}

static void compare_tools(void)
{
	struct tool tools[TOOLS] = { { .name = "top" }, { .name = "record" }, { .name = "perf" } };
	int control[2];

	for (unsigned turn = 0; turn < TOOLS * bench_rounds; turn++) {
		if (socketpair(AF_UNIX, SOCK_STREAM, 0, control))
			err(1, "socketpair");
		fcntl(control[0], F_SETFD, FD_CLOEXEC);
		if (turn % TOOLS == 2)
			turn_of_perf(&tools[2], control);
		else
			turn_of_ours(&tools[turn % TOOLS], turn % TOOLS, control);
	}
	printf("  %s\n", load->name);
	puts("          pairs  slowdown  median      middle half  counted a cycle      lost");
	for (int i = 0; i < TOOLS; i++)
		print_tool(&tools[i]);
}

void bench_profiler(void)
{
	static const struct load loads[] = {
		{ "A storm that lasts", cycle_for, 800 * NS_PER_MS, 5 },
		{ "Bursts of it, too short for record to pause its probes", cycle_for,
		  20 * NS_PER_MS, 40 },
		{ "Reading and compressing", compress_for, 20 * NS_PER_MS, MAX_PAIRS },
	};

	if (os_allowed_cpus(&cpus) || !(spinner = os_spinners_start(cpus.id + 1, 1)))
		err(1, "cannot start a thread");
	for (load = loads; load < loads + ARRAY_SIZE(loads); load++)
		compare_tools();
	os_spinners_stop(spinner);
	print_figure("top's first output", seconds_to_first_output(), " s");
}

static double resident_mib(const struct child *child)
{
	return status_bytes(child->pid, "VmRSS") / MIB;
}

void bench_profiler_memory(void)
{
	char *file = scratch_path("recording");
	struct child storm = child_start(
		NULL, ARGS("sh", "-c", "while :; do \"$0\" threads 500; done", STRESS_COMMAND));
	struct child tools[] = {
		child_start(WITH_STDERR, ARGS(ecotlb_command, "top", "--prometheus", "0")),
		child_start(WITH_STDERR, ARGS(ecotlb_command, "record", "-a", "-o", file)),
	};

	puts("  RSS in MiB      top   record");
	for (int step = 1; step <= MEMORY_STEPS; step++) {
		os_sleep_ns(MEMORY_STEP_NS);
		printf("  at %3d s   %8.1f %8.1f\n", (int)(step * MEMORY_STEP_NS / NS_PER_S),
		       resident_mib(&tools[0]), resident_mib(&tools[1]));
	}
	free(child_interrupt(&storm));
	for (int i = 0; i < 2; i++) {
		char *output = child_interrupt(&tools[i]);

		if (tools[i].status)
			printf("  unavailable: %s", output);
		else
			print_figure(i ? "record's peak, with its symbols" : "top's peak",
				     tools[i].peak_rss / MIB, " MiB");
		free(output);
	}
	free(file);
}
