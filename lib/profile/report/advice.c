/* SPDX-License-Identifier: MIT */
#include "profile/report/advice.h"

#include "profile/report/reach.h"
#include "util/shell.h"

#include <stdlib.h>

#define MIN_TIP_SHARE 0.03 /* of the cost */

static enum remedy_id remedy_of_free(const struct reach *reach, const struct part *part)
{
	static const enum remedy_id settings[] = {
		[OWNER_JEMALLOC] = REMEDY_JEMALLOC, [OWNER_RUST_JEMALLOC] = REMEDY_RUST_JEMALLOC,
		[OWNER_MIMALLOC] = REMEDY_MIMALLOC, [OWNER_TCMALLOC] = REMEDY_TCMALLOC,
		[OWNER_ECOTLB] = REMEDY_NONE,
	};
	const struct callers *callers = &part->callers;
	const struct site *site = part->site;
	enum remedy_id by_run = reach_remedy(reach, part);

	if (callers->allocator > OWNER_MALLOC)
		return settings[callers->allocator];
	if (callers->entry == OWNER_GO && site->cause == CAUSE_MADVISE)
		return site_calls(site, "MADV_DONTNEED") ? REMEDY_GO : REMEDY_NONE;
	if (by_run)
		return site->traits & TRAIT_LIMITED ? REMEDY_UNLIMIT : by_run;
	if (part_frees_stack(part))
		return REMEDY_THREADS;
	/* A heap that keeps its pages helps only a program that wants them again. */
	if (part_is_mallocs(part) && reach->timed && !site->counts.refaults)
		return REMEDY_NONE;
	if (part_is_mallocs(part))
		return site->cause == CAUSE_MUNMAP || site->cause == CAUSE_MREMAP
			       ? REMEDY_GLIBC_MMAP
			       : REMEDY_GLIBC_TRIM;
	if (callers->entry == OWNER_LINKER || !site->entry)
		return REMEDY_NONE;
	return site->cause == CAUSE_MREMAP ? REMEDY_MREMAP : REMEDY_REUSE;
}

static enum remedy_id remedy_of(const struct summary *summary, const struct reach *reach,
				const struct part *part)
{
	switch (part->site->cause) {
	case CAUSE_MUNMAP:
	case CAUSE_MADVISE:
	case CAUSE_MREMAP:
	case CAUSE_BRK:
		return part->site->traits & TRAIT_FOREIGN ? REMEDY_NONE
							  : remedy_of_free(reach, part);
	case CAUSE_MPROTECT:
		/* The user can change neither an allocator's calls nor libc's. */
		return part->callers.allocator || part_is_mallocs(part) ||
				       part->callers.entry == OWNER_LINKER
			       ? REMEDY_NONE
			       : REMEDY_MPROTECT;
	case CAUSE_COPY_ON_WRITE:
		return part->site->traits & TRAIT_READ_FIRST ||
				       !summary->causes[CAUSE_FORK].requests
			       ? REMEDY_WRITE_FIRST
			       : REMEDY_SPAWN;
	case CAUSE_FORK:
		return REMEDY_SPAWN;
	case CAUSE_RECLAIM:
		return REMEDY_RECLAIM;
	case CAUSE_MIGRATION:
		return REMEDY_MIGRATION;
	case CAUSE_HUGE_PAGES:
		return REMEDY_HUGE_PAGES;
	case CAUSE_WRITEBACK:
		return REMEDY_WRITEBACK;
	default:
		return site_calls(part->site, "mmap") && part->site->counts.refaults &&
				       !part->callers.allocator
			       ? REMEDY_REUSE
			       : REMEDY_NONE;
	}
}

static int by_cost(const void *a, const void *b)
{
	const struct tip *first = a, *second = b;

	return (first->cost_ns < second->cost_ns) - (first->cost_ns > second->cost_ns);
}

static void add_tips(struct advice *advice, const struct summary *summary,
		     const struct reach *reach)
{
	struct tip tips[REMEDIES] = { 0 };

	vec_each(struct part, part, &summary->parts) {
		struct tip *tip = &tips[remedy_of(summary, reach, part)];

		tip->cost_ns += cost_ns(&part->cost);
		tip->requests += part->counts.requests;
	}
	for (int id = REMEDY_NONE + 1; id < REMEDIES; id++) {
		tips[id].remedy = &remedies[id];
		if (share_of(tips[id].cost_ns, cost_ns(&summary->cost)) >= MIN_TIP_SHARE)
			advice->tips[advice->count++] = tips[id];
	}
	qsort(advice->tips, advice->count, sizeof(*advice->tips), by_cost);
}

double share_of_cpu(const struct summary *summary, uint64_t ns)
{
	/* The CPU time is sampled, so a very short run may seem to have had less than it spent. */
	return share_of(ns, max_u64(summary->about->cpu_ns, max_u64(ns, cost_ns(&summary->cost))));
}

struct advice advice_for(const struct summary *summary)
{
	const struct about *about = summary->about;
	struct reach reach = reach_of(summary);
	uint64_t cost = cost_ns(&summary->cost);
	struct advice advice = { .decided = about->timed && about->clocked && !about->silent,
				 .share_of_cpu = share_of_cpu(summary, cost),
				 .run_share = reach.run_share,
				 .files_share = reach.files_share,
				 .madvise_share = reach.madvise_share };

	advice.worth_fixing = advice.share_of_cpu >= WORTH_FIXING_SHARE && cost >= WORTH_FIXING_NS;
	if (advice.worth_fixing || !advice.decided)
		add_tips(&advice, summary, &reach);
	reach_free(&reach);
	return advice;
}

/* Returns `word`, a NAME=VALUE, joined to any list that the words from `env` to `end` give it. */
static const char *joined(struct string_table *strings, const char *word, const char *env,
			  const char *end)
{
	size_t length = strcspn(word, "=");
	const char *separator =
		remedy_separator(string_table_format(strings, "%.*s", (int)length, word));
	const char *result = word;

	for (const char *next; separator && env < end; env = next) {
		next = shell_next_word(env);
		if (!strncmp(env + strspn(env, "$'"), word, length + 1) && env[length + 1] != ' ')
			result = string_table_format(strings, "%.*s%s%s", (int)(next - 1 - env),
						     env, separator, word + length + 1);
	}
	return result;
}

const char *remedy_command(const struct summary *summary, const struct remedy *remedy)
{
	struct string_table *strings = &summary->recording->strings;
	const char *command = summary->about->command, *rest, *line;
	const char *option = option_of_run((enum remedy_id)(remedy - remedies));

	if (!remedy->prefix)
		return NULL;
	/* A line that was cut short must not be pasted. */
	if (!command || strlen(remedy->prefix) + strlen(command) > MAX_TEXT / 2)
		command = "COMMAND";
	rest = arguments_of_run(command);
	if (rest && option)
		return string_table_format(strings, "%.*s%s %s", (int)(rest - command), command,
					   option, rest);
	/* After the command's own variables, which would undo it. */
	rest = shell_skip_env(command);
	line = string_table_format(strings, "%.*s", (int)(rest - command), command);
	for (const char *word = remedy->prefix; *word; word = shell_next_word(word)) {
		const char *alone =
			string_table_format(strings, "%.*s", (int)strcspn(word, " "), word);

		line = string_table_format(strings, "%s%s ", line ?: "",
					   joined(strings, alone, command, rest));
	}
	return string_table_format(strings, "%s%s", line, rest);
}
