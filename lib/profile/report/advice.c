/* SPDX-License-Identifier: MIT */
#include "profile/report/advice.h"

#include "profile/report/deferral.h"
#include "util/shell.h"

#include <stdlib.h>
#include <sys/mman.h>

#define MIN_TIP_SHARE 0.03 /* of the cost */
#define LONG_FREE_NS NS_PER_MS
#define LARGE_PROTECTION (128 * KIB)

static bool is_free(const struct site *site)
{
	return site->cause == CAUSE_MUNMAP || site->cause == CAUSE_MADVISE ||
	       site->cause == CAUSE_BRK;
}

/* Its memory is not wanted again, but other threads may wait for it. */
static bool is_long_free(const struct site *site)
{
	const struct counts *counts = &site->counts;

	return is_free(site) && !(site->traits & TRAIT_ONE_THREAD) && counts->calls > 1 &&
	       counts->refaults < counts->freed / 8 + 1 &&
	       counts->call_ns / counts->calls >= LONG_FREE_NS;
}

static bool is_avoidable(const struct summary *summary, const struct site *site)
{
	return !is_free(site) || did_harm(summary, &site->counts) || is_long_free(site);
}

/* The shootdown comes once for each page, as a part of its first touch. */
static bool is_read_first(const struct site *site)
{
	return site->cause == CAUSE_COPY_ON_WRITE && site->traits & TRAIT_READ_FIRST;
}

static enum remedy_id remedy_of_allocator(const struct part *part)
{
	static const enum remedy_id settings[] = {
		[OWNER_MUSL] = REMEDY_MUSL,	    [OWNER_JEMALLOC] = REMEDY_JEMALLOC,
		[OWNER_MIMALLOC] = REMEDY_MIMALLOC, [OWNER_RUST_JEMALLOC] = REMEDY_RUST_JEMALLOC,
		[OWNER_TCMALLOC] = REMEDY_TCMALLOC, [OWNER_ECOTLB] = REMEDY_NONE,
	};
	enum remedy_id setting = settings[part->callers.allocator];

	if (part->callers.purpose == FOR_PURGE)
		return REMEDY_PURGE_LESS;
	if (setting == REMEDY_MUSL && part->site->flags && !(part->site->flags & MAP_ANONYMOUS))
		return REMEDY_REUSE;
	return part->callers.purpose == FOR_ZEROS && site_calls(part->site, "MADV_DONTNEED") &&
			       (setting == REMEDY_JEMALLOC || setting == REMEDY_RUST_JEMALLOC)
		       ? REMEDY_CALLOC
		       : setting;
}

static enum remedy_id remedy_of_free(const struct deferral *deferral, const struct part *part)
{
	const struct callers *callers = &part->callers;
	const struct site *site = part->site;
	enum remedy_id by_run = deferral_remedy(deferral, part);

	if (deferral_is_trimmed(deferral, part))
		return REMEDY_TRIM_LESS;
	if (callers->allocator > OWNER_MALLOC)
		return remedy_of_allocator(part);
	if (callers->entry == OWNER_GO && site->cause == CAUSE_MADVISE)
		return site_calls(site, "MADV_DONTNEED") ? REMEDY_GO : REMEDY_NONE;
	if (is_long_free(site))
		return REMEDY_UNLOCKED;
	if (by_run)
		return site->traits & TRAIT_LIMITED ? REMEDY_UNLIMIT : by_run;
	if (part_frees_stack(part))
		return site->cause == CAUSE_MUNMAP ? REMEDY_STACK_CACHE : REMEDY_THREADS;
	/* A heap that keeps its pages helps only a program that wants them again. */
	if (part_is_mallocs(part) && deferral->summary->about->timed && !site->counts.refaults)
		return REMEDY_NONE;
	if (part_is_mallocs(part))
		return site->cause == CAUSE_MUNMAP || site->cause == CAUSE_MREMAP
			       ? REMEDY_GLIBC_MMAP
			       : REMEDY_GLIBC_TRIM;
	if (callers->entry == OWNER_LINKER || !site->entry)
		return REMEDY_NONE;
	return site->cause == CAUSE_MREMAP ? REMEDY_MREMAP : REMEDY_REUSE;
}

/* The user can change neither an allocator's calls nor libc's. */
static bool is_users_call(const struct part *part)
{
	return !part->callers.allocator && !part_is_mallocs(part) && !part_frees_stack(part) &&
	       part->callers.entry != OWNER_LINKER;
}

static enum remedy_id remedy_of_fixed_mapping(const struct part *part)
{
	const struct site *site = part->site;

	if (!site->counts.refaults || !is_users_call(part))
		return REMEDY_NONE;
	return site->flags & MAP_ANONYMOUS && site->prot & PROT_WRITE ? REMEDY_MEMSET
								      : REMEDY_REUSE;
}

static enum remedy_id remedy_of(const struct deferral *deferral, const struct part *part)
{
	const struct counts *forks = &deferral->summary->causes[CAUSE_FORK];
	const struct site *site = part->site;

	if (site->traits & TRAIT_FOREIGN && site->cause <= CAUSE_FORK)
		return REMEDY_NONE;
	if (part->callers.by_wasmtime && is_users_call(part) && site->cause <= CAUSE_COPY_ON_WRITE)
		return site->cause == CAUSE_MUNMAP ? REMEDY_WASM_POOL : REMEDY_WASM_RESIDENT;
	switch (site->cause) {
	case CAUSE_MUNMAP:
	case CAUSE_MADVISE:
	case CAUSE_MREMAP:
	case CAUSE_BRK:
		return remedy_of_free(deferral, part);
	case CAUSE_MPROTECT:
		if (!is_users_call(part))
			return REMEDY_NONE;
		return site->size_class >= size_class_of(LARGE_PROTECTION) ? REMEDY_PROTECT_LESS
									   : REMEDY_MPROTECT;
	case CAUSE_MMAP:
		return remedy_of_fixed_mapping(part);
	case CAUSE_COPY_ON_WRITE:
		return is_read_first(site) || !(forks->requests || forks->calls)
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
		return site_calls(site, "mmap") ? remedy_of_fixed_mapping(part) : REMEDY_NONE;
	}
}

static int by_cost(const void *a, const void *b)
{
	const struct tip *first = a, *second = b;

	return (first->cost_ns < second->cost_ns) - (first->cost_ns > second->cost_ns);
}

static void merge_tip(struct tip *into, struct tip *from)
{
	into->cost_ns += from->cost_ns;
	into->requests += from->requests;
	*from = (struct tip){ 0 };
}

static void add_tips(struct advice *advice, const struct summary *summary)
{
	struct deferral deferral = deferral_of(summary);
	struct tip tips[REMEDIES] = { 0 };

	vec_each(struct part, part, &summary->parts) {
		if (is_avoidable(summary, part->site))
			merge_tip(
				&tips[remedy_of(&deferral, part)],
				&(struct tip){ NULL, cost_ns(&part->cost), part->counts.requests });
	}
	deferral_free(&deferral);
	/* wasmtime keeps pages resident only in a pool, and a pool unmaps little. */
	if (tips[REMEDY_WASM_POOL].cost_ns > tips[REMEDY_WASM_RESIDENT].cost_ns / 8)
		merge_tip(&tips[REMEDY_WASM_POOL], &tips[REMEDY_WASM_RESIDENT]);
	if (advice->touches_lead)
		tips[REMEDY_USE_HUGE_PAGES].cost_ns = summary->about->anonymous_touch_ns;
	for (int id = REMEDY_NONE + 1; id < REMEDIES; id++) {
		tips[id].remedy = &remedies[id];
		if (share_of(tips[id].cost_ns, cost_ns(&summary->cost) ?: 1) >= MIN_TIP_SHARE)
			advice->tips[advice->count++] = tips[id];
	}
	qsort(advice->tips, advice->count, sizeof(*advice->tips), by_cost);
}

uint64_t cpu_time_ns(const struct summary *summary)
{
	/* It is sampled, so a very short run may seem to have had less than it spent. */
	return max_u64(summary->about->cpu_ns, cost_ns(&summary->cost) + summary->about->touch_ns);
}

double share_of_cpu(const struct summary *summary, uint64_t ns)
{
	return share_of(ns, max_u64(cpu_time_ns(summary), ns));
}

struct advice advice_for(const struct summary *summary)
{
	const struct about *about = summary->about;
	uint64_t touch_ns = about->anonymous_touch_ns;
	struct advice advice = { .decided = about->timed && about->clocked && !about->silent,
				 .share_of_cpu = share_of_cpu(summary, cost_ns(&summary->cost)) };

	vec_each(struct part, part, &summary->parts) {
		if (is_read_first(part->site))
			touch_ns += cost_ns(&part->cost);
		else if (is_avoidable(summary, part->site))
			advice.avoidable_ns += cost_ns(&part->cost);
	}
	advice.touches_lead = touch_ns > advice.avoidable_ns;
	advice.worth_fixing = (advice.avoidable_ns >= WORTH_FIXING_NS &&
			       share_of_cpu(summary, advice.avoidable_ns) >= WORTH_FIXING_SHARE) ||
			      (touch_ns >= WORTH_HUGE_PAGES_NS &&
			       share_of_cpu(summary, touch_ns) >= WORTH_HUGE_PAGES_SHARE);
	if (advice.worth_fixing || !advice.decided)
		add_tips(&advice, summary);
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

/* A line that was cut short must not be pasted. */
static const char *whole_command(const struct summary *summary)
{
	const char *command = summary->about->command;

	return command && strlen(command) < MAX_TEXT / 2 ? command : "COMMAND";
}

const char *remedy_trial(const struct summary *summary, const struct remedy *remedy)
{
	if (!remedy->prefix && !remedy->sides)
		return NULL;
	return string_table_format(&summary->recording->strings, "ecotlb try --sides %s -- %s",
				   remedy->sides ?: remedy->name, whole_command(summary));
}

const char *remedy_command(const struct summary *summary, const struct remedy *remedy)
{
	struct string_table *strings = &summary->recording->strings;
	const char *command = whole_command(summary), *rest, *line;
	const char *option = option_of_run((enum remedy_id)(remedy - remedies));

	if (!remedy->prefix)
		return NULL;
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
