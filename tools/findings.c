/* SPDX-License-Identifier: MIT */
/* The places of a run's violations and stale hits. */
#include "emulate.h"
#include "profile/place.h"
#include "util/units.h"

#include <inttypes.h>

#define SHOWN 10
#define PROGRAM_PAGE 4096

const char *const freeing_call_names[FREEING_CALLS] = { "munmap", "madvise", "mprotect",
							"mremap", "brk",     "mmap" };

static const struct {
	const char *key;
	const char *text;
} kinds[VIOLATION_KINDS] = {
	[VIOLATION_FREED_FRAME] = { "freed_frame", "a TLB entry outlived its frame" },
	[VIOLATION_REVOKED_ENTRY] = { "revoked_entry",
				      "a TLB entry outlived its shootdown or its address" },
	[VIOLATION_WRONG_FRAME] = { "wrong_frame",
				    "an access reached a frame that was freed or reused" },
	[VIOLATION_WRONG_VALUE] = { "wrong_value", "a load did not find what was written" },
	[VIOLATION_UNWRITTEN] = { "unwritten", "a write did not reach the file's disk" },
	[VIOLATION_BAD_FREE] = { "bad_free",
				 "a frame was freed twice, or written while it was free" },
};

#define each_violation(it, result, most) \
	for (const struct emu_violation *(it) = (result)->violations.first; \
	     (it) < (result)->violations.first + min_u64((result)->violations.count, most); \
	     (it)++)

static uint64_t address_of(const struct cores_report *report, const struct emu_violation *it)
{
	return report->window + (uint64_t)it->page * PROGRAM_PAGE;
}

static json_t *violations_to_json(const struct plan *plan, unsigned index)
{
	const struct cores_report *report = plan->reports[index];
	json_t *list = json_array();

	each_violation(it, &plan->results[index], EMU_KEPT_VIOLATIONS)
	{
		json_array_append_new(
			list,
			json_pack("{ss si si so? so* sI}", "kind", kinds[it->kind].key, "core",
				  it->core, "space", it->space, "page",
				  it->page == NO_PAGE ? NULL : json_integer(it->page), "address",
				  report ? json_sprintf("%#" PRIx64, address_of(report, it)) : NULL,
				  "time_ns", (json_int_t)it->ns));
	}
	return list;
}

static void print_violations(FILE *out, const struct plan *plan, unsigned index)
{
	const struct emu_result *result = &plan->results[index];

	if (result->violations.count)
		fprintf(out, "\nViolations under %s:\n", plan->policies.all[index]->label.name);
	each_violation(it, result, SHOWN)
	{
		fprintf(out, "  at %.3f ms, core %u, ", (double)it->ns / NS_PER_MS, it->core);
		if (it->page == NO_PAGE)
			fputs("page unknown", out);
		else if (plan->reports[index])
			fprintf(out, "page %#" PRIx64, address_of(plan->reports[index], it));
		else if (it->kind == VIOLATION_UNWRITTEN)
			fprintf(out, "page %u of the file", it->page);
		else
			fprintf(out, "page %u of space %u", it->page, it->space);
		fprintf(out, ": %s\n", kinds[it->kind].text);
	}
	if (result->violations.count > SHOWN)
		fprintf(out, "  and %" PRIu64 " more; --json lists the first %d\n",
			result->violations.count - SHOWN, EMU_KEPT_VIOLATIONS);
}

/* Stale hits */

/* Returns how many frames are known: the second is the caller, as of memcpy(). */
static int name_site(struct string_table *strings, const struct stale_site *site,
		     struct frame frames[2])
{
	bool is_leaf = place_name(strings, site->code.path, site->code.offset, &frames[0]);

	if (!is_leaf || !*site->caller.path)
		return 1;
	place_name(strings, site->caller.path, site->caller.offset - 1, &frames[1]);
	return 2;
}

static json_t *frame_to_json(const struct frame *frame)
{
	return json_pack("{ss? ss? so? ss? sI}", "function", frame->inlined ?: frame->function,
			 "file", frame->file, "line",
			 frame->file ? json_integer((json_int_t)frame->line) : NULL, "module",
			 frame->module, "offset", (json_int_t)frame->offset);
}

static json_t *sites_to_json(const struct cores_report *report)
{
	struct string_table strings = string_table_new();
	json_t *list = json_array();

	for (const struct stale_site *site = report->sites;
	     site < report->sites + report->site_count; site++) {
		struct frame frames[2];
		int count = name_site(&strings, site, frames);
		json_t *json = frame_to_json(frames);
		json_t *rest = json_pack(
			"{so? ss sI si so}", "caller", count > 1 ? frame_to_json(&frames[1]) : NULL,
			"after", freeing_call_names[site->call], "hits", (json_int_t)site->hits,
			"core", site->core, "address", json_sprintf("%#" PRIx64, site->address));

		json_object_update(json, rest);
		json_decref(rest);
		json_array_append_new(list, json);
	}
	string_table_free(&strings);
	return list;
}

static void print_frame(FILE *out, const struct frame *frame)
{
	fputs(frame->inlined ?: frame->function ?: "an unnamed function", out);
	if (frame->file)
		fprintf(out, " at %s:%" PRIu64, frame->file, frame->line);
	else if (frame->module)
		fprintf(out, " at %s+%#" PRIx64, frame->module, frame->offset);
}

static void print_sites(FILE *out, const struct plan *plan, unsigned index)
{
	const struct cores_report *report = plan->reports[index];
	struct string_table strings = string_table_new();
	bool has_refills = false;

	fprintf(out,
		"\nStale hits under %s, where a thread used a page after another had freed it:\n",
		plan->policies.all[index]->label.name);
	for (const struct stale_site *site = report->sites;
	     site < report->sites + report->site_count; site++) {
		struct frame frames[2];
		int count = name_site(&strings, site, frames);

		fprintf(out, "  %" PRIu64 " after %s, in ", site->hits,
			freeing_call_names[site->call]);
		for (int i = 0; i < count; i++) {
			fputs(i ? ", called by " : "", out);
			print_frame(out, &frames[i]);
		}
		fputc('\n', out);
		has_refills |= site->call != BY_MUNMAP;
	}
	if (has_refills)
		fputs("  A real kernel with this scheme would have given old bytes, or lost a "
		      "write, on a page that\n"
		      "  was still mapped. The emulator gave the new page, so that the output is "
		      "right.\n",
		      out);
	string_table_free(&strings);
}

void findings_add(json_t *json, const struct plan *plan, unsigned index)
{
	json_object_set_new(json, "first_violations", violations_to_json(plan, index));
	if (plan->reports[index])
		json_object_set_new(json, "stale_sites", sites_to_json(plan->reports[index]));
}

void findings_print(FILE *out, const struct plan *plan, unsigned index)
{
	if (plan->reports[index] && plan->reports[index]->site_count)
		print_sites(out, plan, index);
	print_violations(out, plan, index);
}
