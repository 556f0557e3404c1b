/* SPDX-License-Identifier: MIT */
#include "compare/machines.h"

#include "render/document.h"
#include "sys/input.h"
#include "sys/log.h"
#include "util/string_table.h"

#include <math.h>
#include <stdlib.h>

#define MAX_FILE (256 * KIB)

EMBED(commodity, "machines/commodity-16.json");
EMBED(haswell, "machines/haswell-48.json");
EMBED(no_invpcid, "machines/no-invpcid-12.json");
EMBED(numa_120, "machines/numa-120.json");
EMBED(rdma, "machines/rdma-12.json");
EMBED(skylake, "machines/skylake-8.json");

static const struct {
	const char *name;
	const char *text;
} shipped[] = {
	{ "commodity-16", commodity }, { "haswell-48", haswell }, { "no-invpcid-12", no_invpcid },
	{ "numa-120", numa_120 },      { "rdma-12", rdma },	  { "skylake-8", skylake }
};

#define REFUSE(costs, format, ...) \
	(os_log("machine '%s': " format, (costs)->name, ##__VA_ARGS__), false)

static bool set(struct emu_costs *costs, enum emu_parameter which, double value, const char *from)
{
	const struct emu_parameter_rule *rule = &emu_parameter_rules[which];
	bool whole = which < COST_CALL;

	if (!(value >= rule->least && value <= rule->most) || (whole && value != floor(value)))
		return REFUSE(costs, "%s must be a %snumber from %.0f to %.0f", rule->key,
			      whole ? "whole " : "", rule->least, rule->most);
	costs->value[which] = value;
	snprintf(costs->from[which], sizeof(costs->from[which]), "%s", from);
	return true;
}

/* It names what the value is instead. */
static bool is_number(const struct emu_costs *costs, const char *key, const json_t *json)
{
	static const char *const types[] = {
		[JSON_OBJECT] = "an object",
		[JSON_ARRAY] = "an array",
		[JSON_STRING] = "a string; remove its quotes",
		[JSON_TRUE] = "true",
		[JSON_FALSE] = "false",
		[JSON_NULL] = "null",
	};

	return json_is_number(json) || REFUSE(costs, "%s must be a number, and is %s", key,
					      json ? types[json_typeof(json)] : "missing");
}

static bool is_source(const char *from)
{
	return !strncmp(from, "measured", strlen("measured")) ||
	       !strncmp(from, "input", strlen("input")) ||
	       !strncmp(from, "assumed", strlen("assumed"));
}

static bool read_parameter(struct emu_costs *costs, const char *key, json_t *json)
{
	const char *from;
	double value;

	for (int i = 0; i < EMU_PARAMETERS; i++) {
		if (strcmp(key, emu_parameter_rules[i].key) != 0)
			continue;
		if (json_is_null(json))
			return REFUSE(costs, "%s is null; leave it out to get its default", key);
		if (json_is_object(json) && !is_number(costs, key, json_object_get(json, "value")))
			return false;
		if (json_is_null(json_object_get(json, "from")))
			return REFUSE(costs,
				      "the \"from\" of %s is null, and must start with measured, "
				      "input or assumed",
				      key);
		if (json_unpack(json, "{sFss!}", "value", &value, "from", &from) ||
		    !is_source(from) || strlen(from) >= sizeof(*costs->from))
			return REFUSE(costs,
				      "%s must have only a \"value\", and a \"from\" of up to %zu "
				      "bytes that starts with measured, input or assumed",
				      key, sizeof(*costs->from) - 1);
		return set(costs, i, value, from);
	}
	return REFUSE(costs, "there is no parameter '%.64s'", key);
}

/* A median from calibration, or NAN. With no `targets`, of the point that has the most. */
static double median_of(json_t *points, int pages, int targets, const char *field, int *most)
{
	double value = NAN;
	json_t *point;
	size_t index;

	json_array_foreach(points, index, point) {
		json_t *median = json_object_get(json_object_get(point, field), "p50");
		int its_pages, its_targets;

		if (json_unpack(point, "{sisi}", "pages", &its_pages, "targets", &its_targets) ||
		    its_pages != pages || !json_is_number(median))
			continue;
		if (targets ? its_targets == targets : its_targets > *most)
			value = json_number_value(median);
		if (!targets && its_targets > *most)
			*most = its_targets;
	}
	return value;
}

static bool measured(struct emu_costs *costs, enum emu_parameter which, double value)
{
	return isnan(value) || set(costs, which, fmax(value, 0), "measured");
}

#define ONE(pages, field) median_of(points, pages, 1, field, NULL)

/*
 * What calibration has timed is split so that the simulator's sum gives it back. The two largest
 * sizes both flush everything, so their difference is the pages' alone.
 */
static bool read_points(struct emu_costs *costs, json_t *points)
{
	const double *value = costs->value;
	int targets = 1;
	double widest = median_of(points, 1, 0, "shootdown_ns", &targets);
	double send = (widest - ONE(1, "shootdown_ns")) / (targets - 1);

	return measured(costs, COST_INVLPG, (ONE(32, "handler_ns") - ONE(1, "handler_ns")) / 31) &&
	       measured(costs, COST_PAGE,
			(ONE(512, "munmap_alone_ns") - ONE(64, "munmap_alone_ns")) / 448) &&
	       measured(costs, COST_UNMAP,
			ONE(1, "munmap_alone_ns") - value[COST_PAGE] - value[COST_INVLPG]) &&
	       measured(costs, COST_HANDLER, ONE(1, "handler_ns") - value[COST_INVLPG]) &&
	       /* A send that seems dearer than a whole shootdown has waited for a descheduled CPU.
		*/
	       measured(costs, COST_SEND, send > ONE(1, "shootdown_ns") ? NAN : send) &&
	       measured(costs, COST_DELIVERY,
			ONE(1, "munmap_ns") - ONE(1, "munmap_alone_ns") - value[COST_SEND] -
				value[COST_HANDLER] - 2 * value[COST_LINE]) &&
	       set(costs, COST_OLD_UNMAP, value[COST_UNMAP], "assumed: as unmap_ns") &&
	       set(costs, COST_OLD_SEND, value[COST_SEND], "assumed: as send_ns");
}

/* After read_points(). A one-page call has the same shootdown as munmap. */
static bool read_other_calls(struct emu_costs *costs, json_t *points)
{
	const double *value = costs->value;
	double flush = ONE(1, "munmap_ns") - value[COST_UNMAP] - value[COST_PAGE];

	return measured(costs, COST_CALL, ONE(1, "madvise_ns") - flush - value[COST_PAGE]) &&
	       measured(costs, COST_ENTRY,
			(ONE(512, "mprotect_ns") - ONE(64, "mprotect_ns")) / 448) &&
	       measured(costs, COST_PROTECT, ONE(1, "mprotect_ns") - flush - value[COST_ENTRY]);
}

static bool is_cost(const struct emu_costs *costs, const char *key, json_t *json)
{
	return !json || (is_number(costs, key, json) &&
			 (json_number_value(json) >= 0 ||
			  REFUSE(costs, "%s must be a number, and at least 0", key)));
}

/* By subtraction, calibration may find a shootdown to cost less than nothing; not so these. */
static bool check_points(struct emu_costs *costs, json_t *points)
{
	static const char *const fields[] = { "munmap_ns", "munmap_alone_ns", "handler_ns",
					      "madvise_ns", "mprotect_ns" };
	json_t *point;
	size_t index;

	if (!json_is_array(points))
		return REFUSE(costs, "points must be an array%s",
			      json_is_null(points) ? ", and is null" : "");
	json_array_foreach(points, index, point) {
		if (!json_is_object(point))
			return REFUSE(costs, "points[%zu] must be an object", index);
		if (!is_cost(costs, "a point's pages", json_object_get(point, "pages")) ||
		    !is_cost(costs, "a point's targets", json_object_get(point, "targets")))
			return false;
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
			char key[64];

			snprintf(key, sizeof(key), "points[%zu].%s.p50", index, fields[i]);
			if (!is_cost(costs, key,
				     json_object_get(json_object_get(point, fields[i]), "p50")))
				return false;
		}
	}
	return true;
}

static bool is_known(const char *key)
{
	static const char *const known[] = { "format",	  "about",	  "parameters", "basis",
					     "method",	  "why",	  "events",	"probe_ns",
					     "kernel",	  "architecture", "cpus",	"nodes",
					     "page_size", "shootdown_ns", "munmap_ns",	"points" };

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (!strcmp(key, known[i]))
			return true;
	}
	return false;
}

static bool read_count(struct emu_costs *costs, enum emu_parameter which, json_t *machine,
		       const char *key)
{
	json_t *json = json_object_get(machine, key);

	return !json || (is_number(costs, key, json) &&
			 set(costs, which, json_number_value(json), "measured"));
}

static bool read_machine(json_t *json, struct machine_file *machine)
{
	json_t *value, *points = json_object_get(json, "points"),
		       *parameters = json_object_get(json, "parameters"),
		       *shootdown = json_object_get(json, "shootdown_ns");
	struct emu_costs *costs = &machine->costs;
	const char *key;

	if (!json_is_object(json))
		return REFUSE(costs, "it must be a JSON object, and is an array");
	if (!is_number(costs, "format", json_object_get(json, "format")))
		return false;
	if (json_number_value(json_object_get(json, "format")) != 1)
		return REFUSE(costs, "format must be 1");
	json_object_foreach(json, key, value) {
		if (!is_known(key))
			return REFUSE(costs, "there is no key '%.64s'", key);
	}
	machine->shootdown_ns = shootdown ? json_number_value(shootdown) : -1;
	if (!is_cost(costs, "shootdown_ns", shootdown) ||
	    !is_cost(costs, "munmap_ns", json_object_get(json, "munmap_ns")))
		return false;
	if (parameters && !json_is_object(parameters))
		return REFUSE(costs, "parameters must be an object%s",
			      json_is_null(parameters) ? ", and is null" : "");
	if (!read_count(costs, COST_CORES, json, "cpus") ||
	    !read_count(costs, COST_SOCKETS, json, "nodes") ||
	    (points && (!check_points(costs, points) || !read_points(costs, points) ||
			!read_other_calls(costs, points))))
		return false;
	json_object_foreach(parameters, key, value) {
		if (!read_parameter(costs, key, value))
			return false;
	}
	return is_power_of_two((uint64_t)costs->value[COST_TLB_ENTRIES]) ||
	       REFUSE(costs, "tlb_entries must be a power of two");
}

bool machine_parse(const char *name, const char *text, size_t length, struct machine_file *machine)
{
	size_t mark = (size_t)(skip_byte_order_mark(text) - text);
	json_error_t error;
	json_t *json = json_loadb(text + mark, length - mark, JSON_REJECT_DUPLICATES, &error);
	bool good;

	emu_costs_init(&machine->costs, name);
	good = json ? read_machine(json, machine)
		    : REFUSE(&machine->costs, "line %d: %s", error.line, error.text);
	json_decref(json);
	return good;
}

bool machine_load(const char *name, struct machine_file *machine)
{
	size_t length;
	char *text;
	bool good;

	for (size_t i = 0; i < ARRAY_SIZE(shipped); i++) {
		if (!strcmp(name, shipped[i].name))
			return machine_parse(name, shipped[i].text, strlen(shipped[i].text),
					     machine);
	}
	text = read_whole_file(name, MAX_FILE, &length);
	if (!text && errno == EFBIG)
		os_log("machine '%s': it is over the limit of 256 KiB", name);
	else if (!text)
		os_log("machine '%s': %s, and none is shipped by that name; see 'ecotlb emulate "
		       "--help'",
		       name, strerror(errno));
	good = text && machine_parse(name, text, length, machine);
	free(text);
	return good;
}

json_t *costs_to_json(const struct emu_costs *costs)
{
	json_t *json = json_object();

	for (int i = 0; i < EMU_PARAMETERS; i++)
		json_object_set_new(
			json, emu_parameter_rules[i].key,
			json_pack("{sfss}", "value", costs->value[i], "from", costs->from[i]));
	return json;
}

char *costs_to_text(const struct emu_costs *costs)
{
	json_t *parameters = costs_to_json(costs),
	       *json = json_pack("{siso}", "format", 1, "parameters", parameters);
	char *text;

	for (int i = 0; i < EMU_PARAMETERS; i++) {
		if (emu_cost_is_assumed(costs, i) &&
		    costs->value[i] == emu_parameter_rules[i].assumed)
			json_object_del(parameters, emu_parameter_rules[i].key);
	}
	text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(6));
	json_decref(json);
	return text;
}
