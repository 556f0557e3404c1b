/* SPDX-License-Identifier: MIT */
/* ecotlb try */
#include "child.h"
#include "cli.h"
#include "commands.h"
#include "sys/clock.h"
#include "try/ranking.h"

#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_ROUNDS 7

/* A side that takes this much longer than stock has hung. */
#define TIMEOUT_FACTOR 20
#define TIMEOUT_MARGIN_NS (10 * NS_PER_S)

static const char usage[] =
	"usage: ecotlb try [OPTION...] -- COMMAND [ARG...]\n"
	"\n"
	"Runs a command many times: stock, under 'ecotlb run', and with each allocator or runtime\n"
	"setting that applies to it. Names the fastest, if it beats the noise. Needs no "
	"privilege.\n"
	"\n"
	"  --rounds N     the most times to run each side: 2 to 200 (7). It stops sooner if the\n"
	"                 answer is clear\n"
	"  --sides A,B    run only these beside stock, as 'ecotlb report' names them\n"
	"  --load CMD     the command is a server; time this shell command against it. It must do\n"
	"                 a fixed amount of work, and fail while the server is not ready\n"
	"  --json         print JSON instead of a table\n"
	"\n"
	"  ecotlb try -- python3 job.py\n"
	"  ecotlb try -- sh -c 'zcat log.gz | sort'\n"
	"  ecotlb try --load 'ab -n 20000 -c 16 http://127.0.0.1:8080/' -- ./server\n";

struct plan {
	struct contest contest;
	struct string_table strings;
	bool json;
	bool has_choice, chosen[REMEDIES];
	uint64_t timeout_ns;
	uint64_t output; /* of the first stock run */
};

static _Noreturn void refuse_side(struct plan *plan, const char *name)
{
	const char *names = "stock";

	for (int id = REMEDY_RUN; remedies[id].prefix; id++)
		names = string_table_format(&plan->strings, "%s, %s", names, remedies[id].name);
	cli_exit(EXIT_USAGE, "--sides: '%.64s' is not one of %s",
		 string_table_add(&plan->strings, name) ?: "", names);
}

static void read_sides(struct plan *plan, char *list)
{
	char *rest;

	if (!list[strspn(list, ", ")])
		refuse_side(plan, "");
	plan->has_choice = true;
	for (char *name = strtok_r(list, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
		int id = REMEDY_RUN;

		while (remedies[id].prefix && strcasecmp(name, remedies[id].name) != 0)
			id++;
		if (remedies[id].prefix)
			plan->chosen[id] = true;
		else if (strcasecmp(name, "stock") != 0)
			refuse_side(plan, name);
	}
}

/* Returns false after --help. */
static bool read_options(int argc, char **argv, struct plan *plan)
{
	static const struct option options[] = {
		{ "rounds", required_argument, NULL, 'r' },
		{ "sides", required_argument, NULL, 's' },
		{ "load", required_argument, NULL, 'l' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	static const struct unit_rule rounds = { UNIT_COUNT, 2, MAX_TRY_ROUNDS };

	for (int option; (option = cli_next_option(argc, argv, "", options)) != -1;) {
		if (option == 'r')
			plan->contest.most_rounds = (unsigned)cli_value("--rounds", &rounds);
		else if (option == 's')
			read_sides(plan, optarg);
		else if (option == 'l')
			plan->contest.load = optarg;
		else if (option == 'j')
			plan->json = true;
		else
			return false;
	}
	if (plan->contest.load && (!*plan->contest.load || !strcmp(plan->contest.load, "--")))
		cli_exit(EXIT_USAGE, "try: --load needs a command");
	if (optind == argc)
		cli_exit(EXIT_USAGE, "try: no command given; as in 'ecotlb try -- COMMAND'");
	return true;
}

/* NULL if it succeeded. */
static const char *failure_of(struct plan *plan, const struct outcome *outcome)
{
	const char *who = outcome->ending == SERVER_FAILED ? "the server"
			  : plan->contest.load		   ? "the load"
							   : "the command";
	struct string_table *strings = &plan->strings;
	int status = outcome->status;

	if (outcome->ending == NOT_STARTED)
		return string_table_format(strings, "it could not be run: %s", strerror(status));
	if (outcome->ending == TIMED_OUT)
		return string_table_format(strings, "%s was still running after %s", who,
					   unit_format(UNIT_TIME, plan->timeout_ns).text);
	if (outcome->ending == NEVER_READY)
		return string_table_format(strings, "the load kept failing for %d s",
					   READY_SECONDS);
	if (WIFSIGNALED(status))
		return string_table_format(strings, "%s was killed by signal %d (%s)", who,
					   WTERMSIG(status), strsignal(WTERMSIG(status)));
	return status ? string_table_format(strings, "%s ended with exit status %d", who,
					    WEXITSTATUS(status))
		      : NULL;
}

static _Noreturn void exit_for_stock(struct plan *plan, struct outcome *outcome, const char *why)
{
	char *rest;

	cli_progress_end();
	if (outcome->ending == NOT_STARTED)
		exit_not_started(*(char **)vec_at(&plan->contest.sides->command, 1),
				 outcome->status);
	for (char *line = strtok_r(outcome->complaint, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest))
		os_log("| %s", string_table_add(&plan->strings, line));
	cli_exit(EXIT_FAILURE, "try: in a stock run, %s; there is nothing to compare with", why);
}

static struct outcome run_side(struct plan *plan, struct try_side *side, bool survey, bool idle)
{
	struct outcome outcome = trial_run(&(struct trial){
		.command = vec_at(&side->command, 1),
		.variables = vec_at(&side->variables, 1),
		.load = plan->contest.load,
		.timeout_ns = side->remedy ? plan->timeout_ns : 0,
		.survey = survey,
		.idle = idle,
	});

	plan->contest.runs++;
	side->dropped = failure_of(plan, &outcome);
	if (side->dropped && !side->remedy)
		exit_for_stock(plan, &outcome, side->dropped);
	return outcome;
}

/* A load that waits for its server is stopped when it has had more time than it needs with one. */
static bool load_succeeds_alone(const char *load, uint64_t usual_ns)
{
	struct outcome outcome = trial_run(&(struct trial){
		.command = (char *[]){ "/bin/sh", "-c", (char *)load, NULL },
		.timeout_ns = 2 * usual_ns + NS_PER_S,
	});

	return outcome.ending == ENDED && !outcome.status;
}

/* From a stock run that is not timed, and that also warms the caches. */
static void choose_sides(struct plan *plan, char **command)
{
	struct contest *contest = &plan->contest;
	uint64_t began = os_now_ns(), took;
	struct outcome first;

	side_init(&contest->sides[contest->count++], REMEDY_NONE, command, &plan->strings);
	os_log("the command will run many times, with its output discarded; Ctrl-C stops it");
	first = run_side(plan, contest->sides, true, false);
	took = os_now_ns() - began;
	plan->output = first.output;
	plan->timeout_ns = TIMEOUT_FACTOR * took + TIMEOUT_MARGIN_NS;
	contest->load_needs_no_server =
		contest->load &&
		load_succeeds_alone(contest->load, (uint64_t)first.figures[WALL_NS]);
	if (contest->load_needs_no_server)
		os_log(NO_SERVER_WARNING);
	for (int id = REMEDY_RUN; remedies[id].prefix; id++) {
		struct try_side *side = &contest->sides[contest->count];

		if (plan->has_choice ? !plan->chosen[id] : !survey_allows(&first.survey, id))
			continue;
		side_init(side, id, command, &plan->strings);
		side->dropped = remedy_is_installed(id) ? NULL : "that allocator is not installed";
		contest->count++;
	}
	for (unsigned i = 0; i < contest->count; i++)
		contest->speedups[i].times = contest->sides[i].figures[WALL_NS];
	os_log("%u sides make from %u to %u more runs, of about %s each", contest->count,
	       2 * contest->count, contest->most_rounds * contest->count,
	       unit_format(UNIT_TIME, took).text);
}

static void run_round(struct plan *plan, unsigned round)
{
	struct contest *contest = &plan->contest;
	unsigned count = contest->count;

	if (!isatty(STDERR_FILENO))
		os_log("round %u of at most %u", round + 1, contest->most_rounds);
	for (unsigned turn = 0; turn < count; turn++) {
		/* No side always goes first, or always follows the same one. */
		struct try_side *side =
			&contest->sides[(round + (round % 2 ? count - turn : turn)) % count];
		struct outcome outcome;

		if (side->dropped || contest->speedups[side - contest->sides].stopped)
			continue;
		cli_progress(
			string_table_format(&plan->strings, "round %u, %s", round + 1, side->name),
			round * count + turn, contest->most_rounds * count);
		outcome = run_side(plan, side, false, !round);
		side->idle_rss = side->idle_rss ?: outcome.idle_rss;
		side->output_differs |= outcome.output != plan->output;
		for (int figure = 0; figure < FIGURES; figure++)
			side->figures[figure][round] = outcome.figures[figure];
	}
}

/* Returns false if the answer is clear. */
static bool judge_round(struct contest *contest, unsigned rounds)
{
	for (unsigned i = 1; i < contest->count; i++) {
		struct try_side *side = &contest->sides[i];

		if (side->output_differs && !contest->sides->output_differs)
			side->dropped = side->dropped ?: "its output differs from stock's";
		if (side->dropped)
			contest->speedups[i] = (struct speedup){ .stopped = true };
	}
	return speedups_update(contest->speedups, contest->count, rounds, contest->most_rounds);
}

int command_try(int argc, char **argv)
{
	static struct plan plan;
	struct contest *contest = &plan.contest;

	contest->most_rounds = DEFAULT_ROUNDS;
	plan.strings = string_table_new();
	if (!read_options(argc, argv, &plan))
		return fputs(usage, stdout) < 0;
	trials_init();
	choose_sides(&plan, argv + optind);
	for (unsigned round = 0; round < contest->most_rounds; round++) {
		run_round(&plan, round);
		if (round && !judge_round(contest, round + 1))
			break;
	}
	cli_progress_end();
	if (plan.json)
		ranking_print_json(contest);
	else
		ranking_print(contest);
	for (unsigned i = 0; i < contest->count; i++)
		side_free(&contest->sides[i]);
	string_table_free(&plan.strings);
	return EXIT_SUCCESS;
}
