/* SPDX-License-Identifier: MIT */
#include "profile/report/deferral.h"

#include "util/shell.h"
#include "vm/rules.h"

#define MANY_CALLS 100
#define REPEATED_TRIMS 10

struct process {
	uint64_t pid;
	const char *name; /* an exec keeps the pid, and nothing else */

	bool unmaps_blocks;
	bool remaps_blocks;
	bool calls_inline;
	uint64_t trims;
	uint64_t heat; /* of its own munmap calls, over the whole recording */
};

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

static struct process key_of(const struct summary *summary, const struct site *site)
{
	const struct task *task = vec_at(&summary->recording->tasks, site->task);

	return (struct process){ .pid = task->pid, .name = task->process };
}

/* A recording of format 1 has no flags. */
static bool may_linger(const struct about *about, const struct site *site)
{
	int flags = (int)site->flags, prot = (int)site->prot;

	if (!flags)
		return !about->timed;
	if (flags & MAP_ANONYMOUS)
		return anon_may_linger(prot, flags);
	return file_may_linger(prot, flags) && !(site->traits & TRAIT_WRITABLE) &&
	       filesystem_is_local((uint32_t)site->filesystem);
}

/*
 * The kernel does not see the size of the block whose free trims a heap. But malloc maps large
 * blocks until it has unmapped one, so a process that never did so has none in its heaps.
 */
static bool frees_held_block(const struct about *about, const struct process *process,
			     const struct site *site)
{
	if (site->cause == CAUSE_MREMAP)
		return true;
	if (about->timed && !site->counts.refaults)
		return false;
	/* Left alone, glibc would have raised its threshold. So it is tuned, and keeps its blocks.
	 */
	if (site->cause == CAUSE_MUNMAP && site->counts.calls >= MANY_CALLS &&
	    !process->remaps_blocks && site->size_class < size_class_of(MAX_MMAP_THRESHOLD))
		return false;
	return site->cause == CAUSE_MUNMAP || (site->size_class >= size_class_of(MIN_BLOCK) &&
					       (!about->command || process->unmaps_blocks));
}

/* The library then leaves blocks to glibc. */
static bool tunes_malloc(const char *command)
{
	return command && (strstr(command, "_threshold=") || strstr(command, "_THRESHOLD_=") ||
			   strstr(command, "top_pad=") || strstr(command, "TOP_PAD_="));
}

static bool is_free(const struct site *site)
{
	return site_calls(site, "munmap") || site_calls(site, "brk") ||
	       site_calls(site, "MADV_DONTNEED") || site_calls(site, "MADV_FREE");
}

static enum remedy_id remedy_of_mapping(const struct about *about, const struct process *process,
					const struct site *site)
{
	bool is_file = site->flags && !(site->flags & MAP_ANONYMOUS);

	if (!is_free(site) || !may_linger(about, site) || process->calls_inline)
		return REMEDY_NONE;
	if (site->cause != CAUSE_MUNMAP)
		return is_file || site->size_class > size_class_of(DEFAULT_MAX_KEPT)
			       ? REMEDY_NONE
			       : REMEDY_MADVISE;
	/* Half of the calls, at the least, must come after the process has become hot. */
	if (site->traits & TRAIT_PLACED || (about->timed && process->heat < 2 * HOT_BYTES))
		return REMEDY_NONE;
	if (is_file)
		return site->traits & TRAIT_ONE_THREAD ? REMEDY_NONE : REMEDY_FILES;
	return REMEDY_RUN;
}

static const struct process *process_of(const struct deferral *deferral, const struct site *site)
{
	struct process key = key_of(deferral->summary, site);

	return vec_at(&deferral->processes, vec_find(&deferral->processes, &key));
}

/* The library also calls malloc_trim by itself. */
static bool is_users_trim(const struct part *part)
{
	return part->callers.purpose == FOR_TRIM &&
	       (part->callers.allocator != OWNER_ECOTLB ||
		!strcmp(part->callers.via ?: "", "malloc_trim"));
}

bool deferral_is_trimmed(const struct deferral *deferral, const struct part *part)
{
	return is_users_trim(part) ||
	       (part_is_mallocs(part) && process_of(deferral, part->site)->trims >= REPEATED_TRIMS);
}

static enum remedy_id remedy_by_rules(const struct deferral *deferral, const struct part *part)
{
	const struct summary *summary = deferral->summary;
	const struct site *site = part->site;
	const struct frame *entry = frame_of(summary, site->entry);
	const struct process *process = process_of(deferral, site);

	if (part->callers.entry != OWNER_LIBC || part->callers.allocator == OWNER_ECOTLB ||
	    site->traits & TRAIT_FOREIGN || part_frees_stack(part) ||
	    (site->traits & TRAIT_ONE_THREAD && site->traits & TRAIT_HUGE) ||
	    (!part->callers.hooked && entry->function && strstr(entry->function, "syscall")))
		return REMEDY_NONE;
	if (!part_is_mallocs(part))
		return remedy_of_mapping(summary->about, process, site);
	return is_libcs_own(part) && frees_held_block(summary->about, process, site) &&
			       !tunes_malloc(summary->about->command)
		       ? REMEDY_RUN
		       : REMEDY_NONE;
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

enum remedy_id deferral_remedy(const struct deferral *deferral, const struct part *part)
{
	const char *arguments = arguments_of_run(deferral->summary->about->command);
	enum remedy_id remedy = remedy_by_rules(deferral, part);
	const char *option = option_of_run(remedy);

	if (part->site->traits & TRAIT_LIMITED || !(arguments || part->callers.hooked))
		return remedy;
	/* The library has had its chance at this free, unless it lacked the option. */
	return option && !(arguments && strstr(arguments, option)) ? remedy : REMEDY_NONE;
}

struct deferral deferral_of(const struct summary *summary)
{
	struct deferral deferral = { summary, VEC_OF(struct process, unmaps_blocks) };

	vec_each(struct part, part, &summary->parts) {
		struct process key = key_of(summary, part->site);
		struct process *process = vec_get(&deferral.processes, &key);

		process->calls_inline |=
			part->site->entry && is_free(part->site) &&
			!module_is_libc(frame_of(summary, part->site->entry)->module) &&
			part->callers.entry != OWNER_LINKER && !part->callers.hooked &&
			part->callers.entry != OWNER_ECOTLB;
		process->trims += is_users_trim(part) ? part->counts.calls : 0;
		process->remaps_blocks |=
			part->site->cause == CAUSE_MREMAP && part_is_mallocs(part);
		if (part->site->cause == CAUSE_MUNMAP && part_is_mallocs(part))
			process->unmaps_blocks = true;
		else if (part->site->cause == CAUSE_MUNMAP)
			process->heat +=
				part->counts.calls * HEAT_OF_A_CALL + part->counts.freed * 4 * KIB;
	}
	return deferral;
}

void deferral_free(struct deferral *deferral)
{
	vec_free(&deferral->processes);
}
