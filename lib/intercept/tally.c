/* SPDX-License-Identifier: MIT */
#include "intercept/tally.h"

#include "advice/remedies.h"
#include "intercept/settings.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "util/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <unistd.h>

static const struct {
	const char *key;
	const char *meaning;
} reasons[LAZY_COUNTERS] = {
	[PASS_STOPPED] = { "one_thread", "no thread of ours could have released it in time" },
	[PASS_COLD] = { "cold", "the process had not yet freed enough for it to matter" },
	[PASS_UNKNOWN] = { "not_seen_mapped", "a file, shared, executable, populated or placed "
					      "mapping, or one made while cold" },
	[PASS_KIND] = { "kind", "locked or often changed memory, or a process with a userfaultfd" },
	[PASS_LOCKED] = { "locked", "a locked file, or after mlockall" },
	[PASS_LARGE] = { "large", "not reusable, and larger than all that may be held" },
	[PASS_LIMIT] = { "limit", "under RLIMIT_AS, RLIMIT_DATA or a low RLIMIT_NPROC, or near "
				  "vm.max_map_count" },
	[PASS_INLINE] = { "inline",
			  "code makes memory calls inline, or could not be checked for them" },
	[PASS_PINNED] = { "pinned", "the kernel or a device may hold the process's pages" },
	[PASS_BYPASS] = { "bypass",
			  "a library watches or bypasses these calls, as MPI and UCX do" },
	[PASS_BUSY] = { "busy", "during a fork, under a NUMA policy, or with no room to hold it" },
	[PASS_SYNC] = { "direct", "made with syscall()" },
	[PASS_INVALID] = { "invalid", "bad arguments" },
	[ADVICE_OFF] = { "off", "--madvise was not given" },
	[ADVICE_OTHER] = { "other_advice", "advice other than MADV_DONTNEED or MADV_FREE" },
	[ADVICE_STOPPED] = { "stopped",
			     "before the library had started, with --far, or while every "
			     "munmap passed through" },
	[ADVICE_PINNED] = { "pinned", "the kernel or a device may hold the process's pages" },
	[ADVICE_KIND] = { "kind",
			  "not private anonymous memory that we saw mapped and left writable" },
	[ADVICE_FULL] = { "limit", "the limit on pages kept in place was reached" },
	[ADVICE_SPARSE] = { "sparse", "too many of its pages had not been written" },
};

static struct tally *attach(int id)
{
	long address = os_to_libc(os_syscall(SYS_shmat, id));

	return address == -1 ? NULL : (struct tally *)address;
}

struct tally *tally_create(void)
{
	int id = shmget(IPC_PRIVATE, sizeof(struct tally), 0600);
	struct tally *tally = id < 0 ? NULL : attach(id);

	if (id >= 0)
		shmctl(id, IPC_RMID, NULL);
	if (!tally)
		return NULL;
	tally->id = id;
	tally->owner = getpid();
	tally->has_far = far_store_name();
	snprintf(tally->name, sizeof(tally->name), "%d:%" PRIx64, id, os_now_ns());
	return tally;
}

struct tally *tally_attach(const char *name)
{
	int id = (int)strtol(name, NULL, 10);
	struct shmid_ds segment;
	struct tally *tally;

	if (shmctl(id, IPC_STAT, &segment))
		return NULL;
	if (segment.shm_segsz != sizeof(*tally))
		return api_null(-EINVAL);
	tally = attach(id);
	if (tally && strncmp(tally->name, name, sizeof(tally->name)) != 0) {
		shmdt(tally);
		return api_null(-EINVAL);
	}
	return tally;
}

bool tally_is_last_user(const struct tally *tally)
{
	struct shmid_ds segment;

	return !shmctl(tally->id, IPC_STAT, &segment) && segment.shm_nattch == 1;
}

static const char not_loaded[] =
	"the library was not loaded: static and setuid programs do not take LD_PRELOAD";

/* Fewer frees than this cost a program no time worth saving. */
#define FEW_FREES 100
#define FEW_PAGES 1000

static void suggest(const char *finding, enum remedy_id id)
{
	os_log("%s", finding);
	if (id)
		os_log("%s Use: %s COMMAND", remedies[id].text, remedies[id].prefix);
	else
		os_log("'ecotlb try -- COMMAND' times the other remedies.");
}

static void advise_on_madvise(const uint64_t *count, uint64_t discards)
{
	if (count[ADVICE_OFF] > discards / 2)
		suggest("Most frees are madvise calls that went to the kernel.", REMEDY_MADVISE);
	else if (count[ADVICE_FULL] > discards / 2)
		suggest("Most frees are madvise calls that met the limit on pages in place.",
			REMEDY_MADVISE_HOLD);
	else if (count[COUNT_IN_PLACE] < discards / 2)
		suggest("Most frees are madvise calls that went to the kernel, for the reasons "
			"above.",
			REMEDY_NONE);
}

static const char *why_little_was_seen(const uint64_t *count)
{
	if (count[COUNT_OTHER_MALLOC])
		return "Little was intercepted. The allocator is not glibc's, so its blocks were "
		       "left to it.";
	if (count[COUNT_BLOCKS_OFF])
		return "Little was intercepted. Blocks were left to glibc, as they are if it is "
		       "tuned, "
		       "under a limit on the address space, or with pinned pages.";
	return "Little or nothing was intercepted. Blocks under 128 KiB, rare mappings, built-in "
	       "allocators, Go, and static or setuid programs are left as they are.";
}

static void advise(const struct lazy_totals *totals)
{
	const uint64_t *count = totals->count;
	uint64_t frees = count[COUNT_DEFERRED] + totals->passed_through + count[COUNT_MALLOC_HELD];
	uint64_t discards = totals->advised - count[ADVICE_OTHER];

	if (discards >= max_u64(frees, FEW_FREES)) {
		advise_on_madvise(count, discards);
	} else if (count[COUNT_FILES] >= max_u64(frees / 2, FEW_FREES)) {
		suggest("Most frees are of read-only files, which went to the kernel.",
			REMEDY_FILES);
	} else if (frees < FEW_FREES || count[PASS_COLD] > frees / 2) {
		if (count[COUNT_REUSED_PAGES] < FEW_PAGES)
			suggest(why_little_was_seen(count), REMEDY_NONE);
	} else if (count[PASS_LIMIT] > frees / 2) {
		suggest("Most frees met RLIMIT_AS, RLIMIT_DATA or vm.max_map_count.",
			REMEDY_UNLIMIT);
	} else if (totals->passed_through > frees / 2) {
		suggest("Most frees could not safely linger, for the reasons above.", REMEDY_NONE);
	} else if (count[COUNT_MALLOC_HELD] > frees / 2 &&
		   count[COUNT_MALLOC_REUSED] < count[COUNT_MALLOC_HELD] / 2) {
		suggest("Most blocks were released before they were wanted again. Each malloc_trim "
			"and fork releases all that is held.",
			REMEDY_NONE);
	}
}

static void print_far(const struct far_counters *far)
{
	const _Atomic uint64_t *count = far->count;

	os_log("  far     %" PRIu64 " mappings, and %" PRIu64
	       " left local; at most %s local, summed",
	       count[FAR_MAPPINGS], count[FAR_LEFT_LOCAL],
	       unit_format(UNIT_SIZE, count[FAR_PEAK_BYTES]).text);
	os_log("          %" PRIu64 " pages evicted (%" PRIu64 " all zero) with %" PRIu64
	       " flushes; %" PRIu64 " rescued",
	       count[FAR_EVICTED], count[FAR_ZERO_PAGES], count[FAR_FLUSHES], count[FAR_RESCUED]);
	os_log("          %" PRIu64 " faults; %" PRIu64 " pages fetched, %" PRIu64 " lost; %" PRIu64
	       " store errors",
	       count[FAR_FAULTS], count[FAR_FETCHED], count[FAR_LOST], count[FAR_ERRORS]);
	if (!count[FAR_MAPPINGS])
		os_log("Nothing was far. Only mappings and blocks of 1 MiB and up are.");
}

static void print_detail(uint64_t count, const char *meaning)
{
	if (count)
		os_log("            %" PRIu64 ": %s", count, meaning);
}

static void print_reasons(const uint64_t *count, int first, int end)
{
	for (int i = first; i < end; i++)
		print_detail(count[i], reasons[i].meaning);
}

void tally_print(const struct tally *tally)
{
	struct lazy_totals totals = lazy_sum(&tally->lazy);
	const uint64_t *count = totals.count;

	if (!count[COUNT_PROCESSES]) {
		os_log("counts are unavailable: %s", not_loaded);
		return;
	}
	os_log("measured, summed over every process and exec (%" PRIu64 ")",
	       count[COUNT_PROCESSES]);
	os_log("  mmap    %" PRIu64 " calls: %" PRIu64 " reused",
	       count[COUNT_MAPPED] + count[COUNT_REUSED], count[COUNT_REUSED]);
	print_detail(count[COUNT_RESERVED], "PROT_NONE reservations");
	os_log("  munmap  %" PRIu64 " calls: %" PRIu64 " deferred, %" PRIu64 " passed through",
	       count[COUNT_DEFERRED] + totals.passed_through, count[COUNT_DEFERRED],
	       totals.passed_through);
	print_reasons(count, PASS_FIRST, ADVICE_FIRST);
	if (tally->lazy.has_culprit)
		os_log("            that code: %.255s", tally->lazy.culprit);
	os_log("  madvise %" PRIu64 " calls: %" PRIu64 " done in place", totals.advised,
	       count[COUNT_IN_PLACE]);
	print_reasons(count, ADVICE_FIRST, LAZY_COUNTERS);
	os_log("  free    %" PRIu64 " large blocks held: %" PRIu64 " reused",
	       count[COUNT_MALLOC_HELD], count[COUNT_MALLOC_REUSED]);
	os_log("  batched %" PRIu64 " ranges in %" PRIu64 " releases", count[COUNT_BATCHED],
	       count[COUNT_BATCHES]);
	print_detail(count[COUNT_IN_PIECES], "huge ranges or blocks, released in pieces");
	os_log("  held    at most %s in one process",
	       unit_format(UNIT_SIZE, count[COUNT_LARGEST_PEAK]).text);
	if (count[COUNT_PEAK_KEPT])
		os_log("  kept    at most %s in place, summed",
		       unit_format(UNIT_SIZE, count[COUNT_PEAK_KEPT]).text);
	if (tally->has_far)
		print_far(&tally->far);
	if (!tally_is_last_user(tally))
		os_log("  some processes are still running, and their later calls are left out");
	if (!tally->has_far)
		advise(&totals);
}

static char *format_far(const struct far_counters *far, char *text, const char *end)
{
	static const char *const keys[FAR_COUNTERS] = {
		[FAR_EVICTED] = "evicted",
		[FAR_ZERO_PAGES] = "zero_pages",
		[FAR_FETCHED] = "fetched",
		[FAR_RESCUED] = "rescued",
		[FAR_LOST] = "lost",
		[FAR_FAULTS] = "faults",
		[FAR_FLUSHES] = "flushes",
		[FAR_READS] = "store_reads",
		[FAR_WRITES] = "store_writes",
		[FAR_ERRORS] = "store_errors",
		[FAR_PEAK_BYTES] = "peak_local_bytes",
		[FAR_MAPPINGS] = "mappings",
		[FAR_LEFT_LOCAL] = "left_local",
	};

	for (int i = 0; i < FAR_COUNTERS; i++)
		text += snprintf(text, end - text, "%s\"%s\": %" PRIu64, i ? ", " : "\"far\": {",
				 keys[i], far->count[i]);
	return text + snprintf(text, end - text, "}, ");
}

/* By hand, since the preload library needs nothing but libc. No string in it comes from a user. */
void tally_format_json(const struct tally *tally, char text[TALLY_JSON_SIZE])
{
	struct lazy_totals totals = lazy_sum(&tally->lazy);
	const uint64_t *count = totals.count;
	const struct {
		const char *key;
		uint64_t value;
	} fields[] = {
		{ "deferred", count[COUNT_DEFERRED] },
		{ "reused", count[COUNT_REUSED] },
		{ "passed_through", totals.passed_through },
		{ "batches", count[COUNT_BATCHES] },
		{ "batched", count[COUNT_BATCHED] },
		{ "mmap_calls", count[COUNT_MAPPED] + count[COUNT_REUSED] },
		{ "madvise_calls", totals.advised },
		{ "madvise_in_place", count[COUNT_IN_PLACE] },
		{ "malloc_held", count[COUNT_MALLOC_HELD] },
		{ "malloc_reused", count[COUNT_MALLOC_REUSED] },
		{ "reused_pages", count[COUNT_REUSED_PAGES] },
		{ "reused_reservations", count[COUNT_RESERVED] },
		{ "released_in_pieces", count[COUNT_IN_PIECES] },
		{ "peak_kept_bytes", count[COUNT_PEAK_KEPT] },
		{ "peak_held_bytes", count[COUNT_PEAK_HELD] },
		{ "largest_peak_bytes", count[COUNT_LARGEST_PEAK] },
	};
	char *end = text + TALLY_JSON_SIZE;

	text += snprintf(text, end - text,
			 "{\"format\": 1, \"basis\": \"measured\", \"processes\": %" PRIu64
			 ", \"still_running\": %s, ",
			 count[COUNT_PROCESSES], tally_is_last_user(tally) ? "false" : "true");
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		text += snprintf(text, end - text, "\"%s\": %s, ", fields[i].key,
				 count[COUNT_PROCESSES]
					 ? unit_format(UNIT_COUNT, fields[i].value).text
					 : "null");
	if (!count[COUNT_PROCESSES]) {
		snprintf(text, end - text, "\"why\": \"%s\"}\n", not_loaded);
		return;
	}
	if (tally->has_far)
		text = format_far(&tally->far, text, end);
	for (int i = PASS_FIRST; i < LAZY_COUNTERS; i++)
		text += snprintf(text, end - text, "%s\"%s\": %" PRIu64,
				 i == PASS_FIRST     ? "\"passed_through_by_reason\": {"
				 : i == ADVICE_FIRST ? "}, \"madvise_passed_by_reason\": {"
						     : ", ",
				 reasons[i].key, count[i]);
	snprintf(text, end - text, "}}\n");
}
