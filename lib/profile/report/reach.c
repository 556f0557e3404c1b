/* SPDX-License-Identifier: MIT */
#include "profile/report/reach.h"

#include "util/shell.h"
#include "vm/rules.h"

#include <math.h>

/* From here, one range fills what the library may hold, so it is released by itself. */
#define UNBATCHED_BYTES (8 * MIB)

static bool is_libcs_own(const struct part *part)
{
	return part->callers.entry == OWNER_LIBC && part->callers.direct == OWNER_LIBC;
}

bool part_frees_stack(const struct part *part)
{
	return is_libcs_own(part) &&
	       (part->site->flags & MAP_STACK ||
		(part->callers.only_libc && part->site->cause == CAUSE_MADVISE));
}

bool part_is_mallocs(const struct part *part)
{
	return part->callers.allocator == OWNER_MALLOC || part->site->cause == CAUSE_BRK ||
	       (is_libcs_own(part) && !part_frees_stack(part));
}

static uint64_t pid_of(const struct reach *reach, const struct site *site)
{
	return ((const struct task *)vec_at(&reach->recording->tasks, site->task))->pid;
}

/* A range with no flags is part of a mapping, or older than the recording. */
static bool may_linger(const struct site *site)
{
	int flags = (int)site->flags, prot = (int)site->prot;

	if (!flags)
		return true;
	if (flags & MAP_ANONYMOUS)
		return anon_may_linger(prot, flags);
	return file_may_linger(prot, flags) && !(site->traits & TRAIT_WRITABLE) &&
	       filesystem_is_local((uint32_t)site->filesystem);
}

/*
 * The kernel does not see the size of the block whose free trims a heap. But malloc maps large
 * blocks until it has unmapped one, so a process that never did so has none in its heaps.
 */
static bool frees_held_block(const struct reach *reach, const struct site *site)
{
	uint64_t pid = pid_of(reach, site);

	if (reach->timed && !site->counts.refaults)
		return false;
	return site->cause == CAUSE_MUNMAP ||
	       (site->cause != CAUSE_MREMAP && site->size_class >= size_class_of(MIN_BLOCK) &&
		(!reach->from_start || vec_find(&reach->with_blocks, &pid)));
}

static enum remedy_id remedy_by_rules(const struct reach *reach, const struct part *part)
{
	const struct site *site = part->site;
	const struct frame *entry = vec_at(&reach->recording->frames, site->entry);
	bool is_free = site_calls(site, "munmap") || site_calls(site, "brk") ||
		       site_calls(site, "MADV_DONTNEED") || site_calls(site, "MADV_FREE");
	bool is_alone = site->traits & TRAIT_ONE_THREAD;

	if (!is_free || part->callers.entry != OWNER_LIBC ||
	    part->callers.allocator == OWNER_ECOTLB || site->traits & TRAIT_FOREIGN ||
	    part_frees_stack(part) || (is_alone && site->size_class > size_class_of(ALONE_LIMIT)) ||
	    (!part->callers.hooked && entry->function && strstr(entry->function, "syscall")))
		return REMEDY_NONE;
	if (part_is_mallocs(part))
		return is_libcs_own(part) && frees_held_block(reach, site) ? REMEDY_RUN
									   : REMEDY_NONE;
	if (!may_linger(site))
		return REMEDY_NONE;
	if (site->flags && !(site->flags & MAP_ANONYMOUS))
		return site->cause == CAUSE_MUNMAP && !is_alone ? REMEDY_FILES : REMEDY_NONE;
	if (site->cause == CAUSE_MUNMAP)
		return REMEDY_RUN;
	return site->size_class <= size_class_of(DEFAULT_MAX_KEPT) ? REMEDY_MADVISE : REMEDY_NONE;
}

const char *option_of_run(enum remedy_id remedy)
{
	return remedy == REMEDY_FILES ? "--files" : remedy == REMEDY_MADVISE ? "--madvise" : NULL;
}

const char *arguments_of_run(const char *command)
{
	const char *first = shell_skip_env(command ?: ""), *second = shell_next_word(first);

	return shell_starts_with(first, "ecotlb") && shell_starts_with(second, "run")
		       ? shell_next_word(second)
		       : NULL;
}

enum remedy_id reach_remedy(const struct reach *reach, const struct part *part)
{
	const char *arguments = arguments_of_run(reach->recording->about.command);
	enum remedy_id remedy = remedy_by_rules(reach, part);
	const char *option = option_of_run(remedy);

	if (part->site->traits & TRAIT_LIMITED || !(arguments || part->callers.hooked))
		return remedy;
	/* The library has had its chance at this free, unless it lacked the option. */
	return option && !(arguments && strstr(arguments, option)) ? remedy : REMEDY_NONE;
}

/* How much of what the site freed was wanted again. */
static double reused_share(const struct reach *reach, const struct site *site)
{
	return reach->timed ? fmin(1, share_of(site->counts.refaults, site->counts.freed)) : 1;
}

struct reach reach_of(const struct summary *summary)
{
	const struct about *about = summary->about;
	struct reach reach = { .timed = about->timed,
			       .from_start = about->command,
			       .with_blocks = vec_new(sizeof(uint64_t), sizeof(uint64_t)),
			       .recording = summary->recording };
	double gone[REMEDIES] = { 0 }, total = (double)(summary->total.requests ?: 1);

	vec_each(struct part, part, &summary->parts) {
		if (part->site->cause == CAUSE_MUNMAP && part_is_mallocs(part))
			vec_put(&reach.with_blocks, &(uint64_t){ pid_of(&reach, part->site) });
	}
	vec_each(struct part, part, &summary->parts) {
		const struct site *site = part->site;
		enum remedy_id remedy =
			site->traits & TRAIT_LIMITED ? 0 : reach_remedy(&reach, part);
		double requests = (double)part->counts.requests;
		double reused = requests * reused_share(&reach, site);
		bool is_batched =
			!part_is_mallocs(part) && site->size_class < size_class_of(UNBATCHED_BYTES);

		gone[remedy] += remedy == REMEDY_MADVISE || is_batched ? requests : reused;
	}
	reach.run_share = gone[REMEDY_RUN] / total;
	reach.files_share = gone[REMEDY_FILES] / total;
	reach.madvise_share = gone[REMEDY_MADVISE] / total;
	return reach;
}

void reach_free(struct reach *reach)
{
	vec_free(&reach->with_blocks);
}
