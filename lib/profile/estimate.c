/* SPDX-License-Identifier: MIT */
#include "profile/estimate.h"

#include <math.h>

/* The timed calls from one place, by any thread. */
struct timed {
	const char *call;
	uint64_t entry;
	uint64_t frame;

	struct counts counts;
	const struct site *busiest;
};

static struct timed *timed_like(struct vec *all, const struct site *site)
{
	return vec_get(all,
		       &(struct timed){ site->call, site->entry, site->frame, .busiest = NULL });
}

static void estimate(struct site *site, const struct timed *timed)
{
	double scale = (double)site->counts.requests / (double)timed->counts.requests;
	struct counts *counts = &site->counts;

	counts->calls = (uint64_t)llround(scale * (double)timed->counts.calls);
	counts->call_ns = (uint64_t)(scale * (double)timed->counts.call_ns);
	counts->freed = (uint64_t)(scale * (double)timed->counts.freed);
	counts->refaults = (uint64_t)(scale * (double)timed->counts.refaults);
	counts->refault_ns = (uint64_t)(scale * (double)timed->counts.refault_ns);
	site->flags = timed->busiest->flags;
	site->prot = timed->busiest->prot;
	site->size_class = timed->busiest->size_class;
	site->filesystem = timed->busiest->filesystem;
	site->traits |= timed->busiest->traits & (TRAIT_WRITABLE | TRAIT_PLACED | TRAIT_HUGE);
}

void estimate_untimed_sites(struct recording *recording)
{
	struct vec all = VEC_OF(struct timed, counts);

	vec_each(struct site, site, &recording->sites) {
		struct timed *timed = timed_like(&all, site);

		if (site->traits & TRAIT_UNTIMED || !site->counts.calls)
			continue;
		counts_add(&timed->counts, &site->counts);
		if (!timed->busiest || site->counts.requests > timed->busiest->counts.requests)
			timed->busiest = site;
	}
	vec_each(struct site, site, &recording->sites) {
		const struct timed *timed = timed_like(&all, site);

		if (site->traits & TRAIT_UNTIMED && timed->busiest && timed->counts.requests)
			estimate(site, timed);
	}
	vec_free(&all);
}
