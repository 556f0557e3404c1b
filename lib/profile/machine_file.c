/* SPDX-License-Identifier: MIT */
#include "profile/machine_file.h"
#include "sys/call.h"
#include "sys/cpus.h"
#include "sys/memory.h"

#include <sys/utsname.h>

static json_int_t whole(double ns)
{
	return (json_int_t)(ns + 0.5);
}

static json_t *spread_to_json(struct spread spread)
{
	return json_pack("{s:I, s:I}", "p50", whole(spread.p50), "p99", whole(spread.p99));
}

static json_t *shootdown_to_json(const struct calibration_point *point)
{
	if (point->probed)
		return spread_to_json(point->shootdown);
	return json_pack("{s:I, s:n}", "p50", whole(point->shootdown.p50), "p99");
}

static json_t *point_to_json(const struct calibration_point *point)
{
	/* clang-format off */
	return json_pack("{s:i, s:i, s:i, s:i, s:s, s:o, s:o, s:o, s:o, s:o, s:o?, s:o?, s:o?}",
		"pages", point->pages,
		"targets", point->targets,
		"samples", point->samples,
		"probed_samples", point->probed,
		"method", point->probed ? "ebpf" : "timing",
		"munmap_ns", spread_to_json(point->munmap),
		"munmap_alone_ns", spread_to_json(point->munmap_alone),
		"madvise_ns", spread_to_json(point->madvise),
		"mprotect_ns", spread_to_json(point->mprotect),
		"shootdown_ns", shootdown_to_json(point),
		"delivery_ns", point->probed ? spread_to_json(point->delivery) : NULL,
		"handler_ns", point->probed ? spread_to_json(point->handler) : NULL,
		"interrupts_per_munmap", point->interrupts < 0 ? NULL : json_real(point->interrupts));
	/* clang-format on */
}

/* NULL for one that was not measured. The most that a machine file takes is 10 ms. */
static json_t *parameter_to_json(double ns)
{
	return whole(ns) > 0 && ns <= 10 * NS_PER_MS
		       ? json_pack("{s:I, s:s}", "value", whole(ns), "from", "measured")
		       : NULL;
}

json_t *calibration_to_json(const struct calibration *calibration)
{
	const struct calibration_point *first = calibration->points;
	json_t *points = json_array();
	struct utsname host;

	uname(&host);
	for (unsigned i = 0; i < calibration->point_count; i++)
		json_array_append_new(points, point_to_json(&calibration->points[i]));
	/* clang-format off */
	return json_pack("{s:i, s:s, s:s, s:s*, s:s*, s:o*, s:s, s:s, s:i, s:i, s:i, s:I, s:I,"
		"s:{s:o*, s:o*, s:o*, s:o*}, s:o}",
		"format", 1,
		"basis", "measured",
		"method", calibration->events ? "ebpf" : "timing",
		"why", calibration->why,
		"events", calibration->events,
		"probe_ns", calibration->events ? json_integer(whole(calibration->probe_ns)) : NULL,
		"kernel", host.release,
		"architecture", host.machine,
		"cpus", calibration->cpus,
		"nodes", os_count_nodes(),
		"page_size", (int)os_page_size(),
		"shootdown_ns", whole(first->shootdown.p50),
		"munmap_ns", whole(first->munmap.p50),
		"parameters",
			"page_ns", parameter_to_json(calibration->page_ns),
			"fault_ns", parameter_to_json(calibration->fault_ns),
			"copy_ns", parameter_to_json(calibration->copy_ns),
			"wake_ns", parameter_to_json(calibration->wake_ns),
		"points", points);
	/* clang-format on */
}
