/* SPDX-License-Identifier: MIT */
/* Creates and destroys a pager: its memory, its store and its two threads. */
#include "far/pager.h"
#include "far/kernel.h"
#include "far/logger.h"
#include "far/loop.h"
#include "far/mailbox.h"
#include "far/pages.h"
#include "far/pins.h"
#include "far/spans.h"
#include "far/store/file.h"
#include "far/store/nbd.h"
#include "sys/clock.h"
#include "sys/features.h"
#include "sys/memory.h"
#include "sys/thread.h"
#include "util/units.h"

#include <locale.h>
#include <sys/prctl.h>

#define HUGE_PAGE (2 * MIB)
#define BUFFER_PAGES (LONG_READS * LONGEST_RUN + MAX_READS - LONG_READS)
#define STAGING_PAGES (PLACES + (uint64_t)2 * WINDOW_PAGES) /* aligned, and clear of neighbours */

bool pager_detects_pins(void)
{
	return kernel_detects_pins();
}

/*
 * FUSE once took a plain reference, which nothing reveals. Trying it would need a mount, so an
 * empty mseal() stands in: every kernel that has that call also has FUSE's pins.
 */
bool pager_detects_fuse_reads(void)
{
	return os_feature_allowed(OS_FUSE_PINS) && kernel_detects_pins() &&
	       !os_optional(NR_MSEAL, 0, 0, 0);
}

bool pager_store_is_file(const char *store)
{
	return !strncmp(store, FILE_PREFIX, strlen(FILE_PREFIX));
}

static const struct store_kind *kind_of(const char *store)
{
	if (pager_store_is_file(store))
		return &file_store;
	return !strncmp(store, "nbd", strlen("nbd")) && strstr(store, "://") ? &nbd_store : NULL;
}

int pager_prepare(const char *store, struct far_reason *why)
{
	if (strlen(store) >= PATH_MAX)
		return give_reason(why, -ENAMETOOLONG, "the store's name is over %d bytes",
				   PATH_MAX - 1);
	if (!kind_of(store) || !strcmp(store, FILE_PREFIX))
		return give_reason(
			why, -EINVAL,
			"the store '%.200s' is neither file:PATH nor an NBD URI, such as "
			"nbd://HOST or nbd+unix:///?socket=PATH",
			store);
	/* libnbd would fork from the pager's thread, and the fork would wait for the pager. */
	if (!pager_store_is_file(store) &&
	    memmem(store, strcspn(store, ":"), "+ssh", strlen("+ssh")))
		return give_reason(why, -EINVAL,
				   "the store '%.200s' needs ssh; forward the server's socket with "
				   "'ssh -L', and name that socket",
				   store);
	return kind_of(store) == &nbd_store ? nbd_store_load(why) : 0;
}

/* One more than there are, so that a walk may look past the last. */
static size_t records_size(const struct pager *pager)
{
	return (pager->slots + 1) * sizeof(struct page) + pager->slots * sizeof(*pager->locations) +
	       (pager->slots / GROUP_PAGES + 1) * sizeof(struct group);
}

static size_t buffer_area_size(const struct pager *pager)
{
	return bytes_of(pager, BUFFER_PAGES + LONGEST_RUN) + HUGE_PAGE;
}

static void pager_free(struct pager *pager)
{
	if (!pager->staging_lost)
		os_unmap(pager->staging_area, bytes_of(pager, STAGING_PAGES));
	pins_close(pager);
	radix_free(&pager->spans);
	os_unmap(pager->pages, records_size(pager));
	os_unmap(pager->buffer_area, buffer_area_size(pager));
	os_unmap(pager->wakeup_page, bytes_of(pager, 1));
	os_unmap(pager, sizeof(*pager));
}

static struct pager *pager_new(const struct pager_config *config)
{
	struct pager *pager = os_map(sizeof(*pager));
	long wakeup_page;

	if (!pager)
		return NULL;
	pager->config = *config;
	pager->config.counters = config->counters ?: &pager->own_counters;
	pager->config.store = pager->store.name;
	snprintf(pager->store.name, sizeof(pager->store.name), "%s", config->store);
	pager->store.kind = kind_of(config->store);
	pager->store.fd = -1;
	pager->store.now = &pager->now;
	pager->shift = (unsigned)__builtin_ctzll(os_page_size());
	budget_set(pager, config->budget >> pager->shift);

	pager->buffer_area = os_map(buffer_area_size(pager));
	wakeup_page = os_syscall(SYS_mmap, os_remote_address(1), bytes_of(pager, 1), PROT_NONE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1);
	pager->wakeup_page = os_failed(wakeup_page) ? NULL : (char *)wakeup_page;
	if (!pager->buffer_area || !pager->wakeup_page) {
		pager_free(pager);
		return NULL;
	}
	pager->buffers = (char *)round_up((uintptr_t)pager->buffer_area, HUGE_PAGE);
	pager->zeros = pager->buffers + bytes_of(pager, BUFFER_PAGES);
	/* A disk then gets each read in one segment. */
	if (pager->store.kind == &file_store)
		os_syscall(SYS_madvise, pager->buffers, HUGE_PAGE, MADV_HUGEPAGE);
	return pager;
}

/* Sets `room` to what the lease leaves for pages. A store with none to spare goes without. */
static int take_lease(struct pager *pager, uint64_t *room)
{
	uint64_t rest = (pager->store.size & -LEASE_BYTES) - LEASE_BYTES;
	bool has_room = rest >= pager->config.least_bytes;

	if (pager->store.kind != &nbd_store || pager->config.is_trial || *room < LEASE_BYTES)
		return 0;
	if (has_room)
		*room = rest;
	return lease_open(&pager->lease, &pager->store, has_room);
}

static int open_store(struct pager *pager)
{
	struct store *store = &pager->store;
	uint64_t room;
	int error;

	pager->now = os_now_ns();
	error = store->kind->open(store, &pager->config);
	room = store->size;
	if (!error && room < pager->config.least_bytes)
		error = give_reason(&store->last_error, -ENOSPC,
				    "it has room for %s, and %s is needed",
				    unit_format(UNIT_SIZE, room).text,
				    unit_format(UNIT_SIZE, pager->config.least_bytes).text);
	error = error ?: take_lease(pager, &room);
	if (error)
		return give_reason(&pager->message, error, "far store '%.200s': %.280s",
				   store->name, store->last_error.text);
	pager->slots = min_u64(room, pager->config.most_bytes) >> pager->shift;
	return 0;
}

static int pager_set_up(struct pager *pager)
{
	int error = kernel_open(pager) ?: open_store(pager);
	long area;

	if (error)
		return error;
	pager->pages = os_map(records_size(pager));
	area = kernel_map_empty_file(pager, os_remote_address(bytes_of(pager, STAGING_PAGES)),
				     bytes_of(pager, STAGING_PAGES), PROT_READ, 0);
	pager->staging_area = os_failed(area) ? NULL : (char *)area;
	if (!pager->pages || !pager->staging_area || pins_open(pager))
		return give_reason(&pager->message, -ENOMEM, "far memory: out of address space");
	pager->staging = (char *)round_up(area + 1, bytes_of(pager, WINDOW_PAGES));
	pager->locations = (uint32_t *)(pager->pages + pager->slots + 1);
	pager->groups = (struct group *)(pager->locations + pager->slots);
	slots_put(&pager->unused, (struct slot_run){ 0, pager->slots });
	return 0;
}

static void begin_thread(const struct pager *pager, const char *name)
{
	if (pager->config.on_thread_start)
		pager->config.on_thread_start();
	os_syscall(SYS_prctl, PR_SET_NAME, name);
}

static void *run_logger(void *argument)
{
	begin_thread(argument, "ecotlb-far-log");
	logger_run(argument);
	return NULL;
}

static void *run_pager(void *argument)
{
	struct pager *pager = argument;
	int error;

	begin_thread(pager, "ecotlb-far");
	/* A translation of libnbd's errors would use the program's locks and memory. */
	uselocale(newlocale(LC_ALL_MASK, "C", NULL));
	error = pager_set_up(pager);
	mailbox_reply(pager, error);
	if (!error)
		loop_run(pager);
	copies_close(&pager->copies);
	lease_release(&pager->lease);
	pager->store.kind->close(&pager->store);
	lease_free(&pager->lease);
	/* The table is closed only after the thread can be joined, and the store must be free then.
	 */
	if (pager->store.fd >= 0)
		os_syscall(SYS_close, pager->store.fd);
	return NULL;
}

static int start_threads(struct pager *pager, struct far_reason *why)
{
	int error = os_helper_start(&pager->logger, run_logger, pager);

	pager->mailbox.busy = true;
	if (!error && (error = os_helper_start(&pager->thread, run_pager, pager)))
		logger_stop(pager);
	if (error)
		return give_reason(why, error, "far memory: cannot start a thread: %s",
				   os_error_text(-error));
	error = (int)mailbox_wait(&pager->mailbox);
	if (error) {
		*why = pager->message;
		os_helper_join(&pager->thread);
		logger_stop(pager);
	}
	return error;
}

int pager_open(const struct pager_config *config, struct pager **pager, struct far_reason *why)
{
	int error = pager_prepare(config->store, why);

	if (error)
		return error;
	*pager = pager_new(config);
	if (!*pager)
		return give_reason(why, -ENOMEM, "far memory: out of address space");
	error = start_threads(*pager, why);
	if (error)
		pager_free(*pager);
	return error;
}

bool pager_end(struct pager *pager)
{
	if (pager_ask(pager, PAGER_QUIT, 0))
		return false;
	os_helper_join(&pager->thread);
	logger_stop(pager);
	return true;
}

void pager_close(struct pager *pager)
{
	if (pager_end(pager))
		pager_free(pager);
}

int pager_try(const struct pager_config *config, struct store_facts *facts, struct far_reason *why)
{
	struct pager_config trial = *config;
	struct pager *pager;
	int error;

	trial.is_trial = true;
	error = pager_open(&trial, &pager, why);
	if (error)
		return error;
	*facts = (struct store_facts){ pager->store.size, pager->store.identity };
	pager_close(pager);
	return 0;
}

long pager_call(struct pager *pager, enum pager_request request, const long args[PAGER_ARGS])
{
	return mailbox_call(pager, request, args, NULL);
}

int pager_stats(struct pager *pager, struct ecotlb_far_stats *stats)
{
	return (int)mailbox_call(pager, PAGER_STATS, (const long[PAGER_ARGS]){ 0 }, stats);
}

bool pager_overlaps(const struct pager *pager, uintptr_t start, size_t length)
{
	struct span range = range_of(pager, start, length);

	return span_pages(spans_first(pager, range.start, range.end));
}

/* Left unmapped, the addresses could be given out again, and a stale pointer would find bytes. */
void pager_fence_off(const struct pager *pager)
{
	each_span(piece, pager, 0, UINT64_MAX)
	{
		for (uint64_t page = piece.start, pages = span_pages(piece); page < piece.end;) {
			char *address = address_of(pager, page);
			long result = os_syscall(
				SYS_mmap, address, bytes_of(pager, pages), PROT_NONE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE,
				-1);

			/* The child has the mappings of lost pages. */
			if (result == -EEXIST && pages > 1) {
				pages /= 2;
			} else {
				page += pages;
				pages = piece.end - page;
			}
		}
	}
}
