/* SPDX-License-Identifier: MIT */
/* far.h: a region is one mapping with a pager of its own. */
#include "far/pager.h"
#include "sys/features.h"
#include "sys/log.h"
#include "sys/memory.h"
#include "util/units.h"

#include <stdlib.h>
#include <unistd.h>

#define SPARE_BYTES (16 * GIB) /* of a larger store, for page_relocate() */

struct ecotlb_far {
	struct pager *pager;
	char *base;
	size_t length;
	pid_t owner;
	struct ecotlb_far *next;
};

static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ecotlb_far *regions;

static void lock_regions(void)
{
	pthread_mutex_lock(&regions_lock);
}

static void unlock_regions(void)
{
	pthread_mutex_unlock(&regions_lock);
}

static void in_child(void)
{
	for (; regions; regions = regions->next)
		pager_fence_off(regions->pager);
	unlock_regions();
}

static void init(void)
{
	os_features_init();
	pthread_atfork(lock_regions, unlock_regions, in_child);
}

static int check_range(const char *name, enum unit_kind kind, uint64_t value, uint64_t least,
		       uint64_t most, struct far_reason *why)
{
	if (value >= least && value <= most)
		return 0;
	return give_reason(why, -EINVAL, "far memory: %s %s", name,
			   unit_complaint(&(struct unit_rule){ kind, least, most }, -ERANGE).text);
}

static int open_region(struct ecotlb_far *region, const struct ecotlb_far_opts *opts,
		       struct far_reason *why)
{
	char temporary[PATH_MAX + sizeof(FILE_PREFIX)];
	const char *folder = secure_getenv("TMPDIR");
	struct pager_config config = {
		.store = opts->store ?: temporary,
		.least_bytes = round_up(opts->region_bytes, os_page_size()),
		.most_bytes = round_up(opts->region_bytes, os_page_size()),
		.budget = opts->local_bytes,
		.epoch = opts->epoch_ns ?: FAR_DEFAULT_EPOCH,
		.deadline = opts->deadline_ns ?: FAR_DEFAULT_DEADLINE,
		.evict = opts->evict,
	};

	/* /tmp is often in memory. The last slash keeps a missing folder from being made a file. */
	snprintf(temporary, sizeof(temporary), FILE_PREFIX "%s/",
		 folder && *folder ? folder : "/var/tmp");
	region->length = config.least_bytes;
	if (!pager_store_is_file(config.store))
		config.most_bytes += SPARE_BYTES;
	return check_range("region_bytes", UNIT_SIZE, opts->region_bytes, 1, FAR_MAX_BYTES, why)
		       ?: check_range("local_bytes", UNIT_SIZE, config.budget, FAR_MIN_BUDGET, FAR_MAX_BYTES, why)
		       ?: check_range("epoch_ns", UNIT_TIME, config.epoch, FAR_MIN_EPOCH, FAR_MAX_EPOCH, why)
		       ?: check_range("deadline_ns", UNIT_TIME, config.deadline, FAR_MIN_DEADLINE, FAR_MAX_DEADLINE, why)
		       ?: check_range("evict", UNIT_COUNT, opts->evict, 0, ECOTLB_FAR_BATCHED, why)
		       ?: pager_open(&config, &region->pager, why);
}

static int map_region(struct ecotlb_far *region, struct far_reason *why)
{
	/* Not yet accessible, so that mlockall() does not fill it. */
	long base = os_syscall(SYS_mmap, NULL, region->length, PROT_NONE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	long error = base;

	if (!os_failed(base)) {
		os_syscall(SYS_munlock, base, region->length);
		error = os_syscall(SYS_mprotect, base, region->length, PROT_READ | PROT_WRITE)
				?: pager_ask(region->pager, PAGER_ADOPT, base,
					     (long)region->length);
		if (error)
			os_syscall(SYS_munmap, base, region->length);
	}
	region->base = (char *)base;
	if (!error)
		return 0;
	pager_close(region->pager);
	return give_reason(why, (int)error, "far memory: cannot map the region: %s",
			   os_error_text((int)-error));
}

struct ecotlb_far *ecotlb_far_create(const struct ecotlb_far_opts *theirs)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct far_reason why = { "far memory: the options are not of this version" };
	int saved = errno, error;
	struct ecotlb_far_opts opts;
	struct ecotlb_far *region = calloc(1, sizeof(*region));

	if (!region)
		return api_null(-ENOMEM);
	pthread_once(&once, init);
	error = api_copy_opts(&opts, sizeof(opts), theirs)
			?: open_region(region, &opts, &why) ?: map_region(region, &why);
	if (error) {
		os_log("%s", why.text);
		free(region);
		return api_null(error);
	}
	region->owner = getpid();
	lock_regions();
	region->next = regions;
	regions = region;
	unlock_regions();
	errno = saved;
	return region;
}

void ecotlb_far_destroy(struct ecotlb_far *region)
{
	int saved = errno;

	if (!region)
		return;
	lock_regions();
	for (struct ecotlb_far **link = &regions; *link; link = &(*link)->next) {
		if (*link == region) {
			*link = region->next;
			break;
		}
	}
	unlock_regions();
	/* A child leaves its copy alone: the staging area has holes there, which may have been
	 * filled. */
	if (region->owner == getpid()) {
		pager_close(region->pager);
		os_syscall(SYS_munmap, region->base, region->length);
	}
	free(region);
	errno = saved;
}

void *ecotlb_far_base(const struct ecotlb_far *region)
{
	return region ? region->base : api_null(-EINVAL);
}

static int check_owner(const struct ecotlb_far *region)
{
	return !region ? -EINVAL : region->owner != getpid() ? -ECHILD : 0;
}

static int ask_for_range(struct ecotlb_far *region, enum pager_request request, void *address,
			 size_t length)
{
	int error = check_owner(region);
	size_t offset = error ? 0 : (uintptr_t)address - (uintptr_t)region->base;

	if (!error && (offset > region->length || length > region->length - offset))
		error = -EINVAL;
	if (!error && length)
		error = (int)pager_ask(region->pager, request, (long)address, (long)length);
	return api_result(error);
}

int ecotlb_far_pin(struct ecotlb_far *region, void *address, size_t length)
{
	return ask_for_range(region, PAGER_PIN, address, length);
}

int ecotlb_far_unpin(struct ecotlb_far *region, void *address, size_t length)
{
	return ask_for_range(region, PAGER_UNPIN, address, length);
}

int ecotlb_far_prefetch(struct ecotlb_far *region, void *address, size_t length)
{
	return ask_for_range(region, PAGER_PREFETCH, address, length);
}

int ecotlb_far_discard(struct ecotlb_far *region, void *address, size_t length)
{
	if (((uintptr_t)address | length) % os_page_size())
		return api_result(-EINVAL);
	return ask_for_range(region, PAGER_DISCARD, address, length);
}

int ecotlb_far_set_budget(struct ecotlb_far *region, uint64_t local_bytes)
{
	if (local_bytes < FAR_MIN_BUDGET || local_bytes > FAR_MAX_BYTES)
		return api_result(-EINVAL);
	return api_result(
		check_owner(region)
			?: (int)pager_ask(region->pager, PAGER_SET_BUDGET, (long)local_bytes));
}

int ecotlb_far_get_stats(struct ecotlb_far *region, struct ecotlb_far_stats *theirs)
{
	struct ecotlb_far_stats stats;
	int error = !api_is_sized(theirs)
			    ? -EINVAL
			    : check_owner(region) ?: pager_stats(region->pager, &stats);

	if (error)
		return api_result(error);
	api_copy_out(theirs, &stats, sizeof(stats));
	return 0;
}
