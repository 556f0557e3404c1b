/* SPDX-License-Identifier: MIT */
#include "far_test.h"

#include <pthread.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char lines[8192];

static void keep_line(const char *message)
{
	pthread_mutex_lock(&log_lock);
	snprintf(lines + strlen(lines), sizeof(lines) - strlen(lines), "%s\n", message);
	fprintf(stderr, "log: %s\n", message);
	pthread_mutex_unlock(&log_lock);
}

const char *take_log(void)
{
	static char taken[sizeof(lines)];

	pthread_mutex_lock(&log_lock);
	memcpy(taken, lines, sizeof(lines));
	*lines = '\0';
	pthread_mutex_unlock(&log_lock);
	return taken;
}

static struct ecotlb_far *create(struct ecotlb_far_opts opts)
{
	struct ecotlb_far *far;

	opts.size = sizeof(opts);
	far = ecotlb_far_create(&opts);
	skip_unless(far || errno != EPERM, "userfaultfd");
	return far;
}

struct region region_new(struct ecotlb_far_opts opts)
{
	struct ecotlb_far *far = create(opts);

	CHECK(far);
	return (struct region){ far, ecotlb_far_base(far), opts.region_bytes };
}

int error_of_create(struct ecotlb_far_opts opts)
{
	return create(opts) ? 0 : errno;
}

struct ecotlb_far_stats stats_of(struct region region)
{
	struct ecotlb_far_stats stats = { .size = sizeof(stats) };

	CHECK(!ecotlb_far_get_stats(region.far, &stats));
	return stats;
}

int main(int argc, char **argv)
{
	ecotlb_set_log(keep_line);
	return run_case(
		argc, argv,
		(const struct far_case *const[]){ linked_cases, store_cases, torture_cases, NULL });
}
