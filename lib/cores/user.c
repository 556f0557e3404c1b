/* SPDX-License-Identifier: MIT */
#include "cores/user.h"
#include "cores/files.h"
#include "cores/startup.h"
#include "cores/thread.h"
#include "cores/view.h"
#include "emu/access.h"
#include "emu/oracle.h"
#include "emu/tlb.h"
#include "sys/log.h"

#include <stdio.h>

/* Bits of a page fault's error code. */
#define FAULT_STORE 0x2
#define FAULT_FETCH 0x10

#define STRING_CHUNK 256

static _Atomic bool *sites_locked;
static uint64_t faults;

void user_init(void)
{
	sites_locked = run_map_shared(sizeof(*sites_locked));
}

/* Stale hits */

static void find_code(struct code_place *place, uintptr_t address)
{
	const struct page *page = view_covers(address) ? page_at(self, view_page(address)) : NULL;
	char link[32];

	place->address = address;
	if (!page) {
		startup_find_code(place);
	} else if (page->pte & PTE_FILE && page->pte & PTE_EXECUTABLE) {
		snprintf(link, sizeof(link), "/proc/self/fd/%d", files_descriptor(page->identity));
		os_syscall(SYS_readlink, link, place->path, sizeof(place->path) - 1);
		place->offset = files_offset(page->identity) + address % PAGE;
	}
}

static void note_stale_hit(const struct tlb_entry *entry, uintptr_t address,
			   const greg_t *registers)
{
	uintptr_t pc = registers[REG_RIP], caller = 0;
	struct stale_site found = { .call = entry->stale - 1U,
				    .core = self->id,
				    .address = address };
	struct stale_site *site = report->sites;

	self->count[EMU_STALE_HITS]++;
	if (registers[REG_RSP] % sizeof(caller) == 0)
		user_peek(&caller, registers[REG_RSP], sizeof(caller));
	find_code(&found.code, pc);
	find_code(&found.caller, caller);
	if (!*found.caller.path)
		found.caller.address = 0;
	run_lock(sites_locked);
	while (site < report->sites + report->site_count &&
	       (site->code.address != pc || site->caller.address != found.caller.address ||
		site->call != found.call))
		site++;
	if (site < report->sites + MAX_STALE_SITES) {
		if (site == report->sites + report->site_count) {
			*site = found;
			report->site_count++;
		}
		if (!site->hits++ && !*report->library)
			os_log("stale hit on %#lx, by the code at offset %#lx of %s", address,
			       found.code.offset, found.code.path);
	}
	*sites_locked = false;
}

/* Faults */

static bool allows(const struct tlb_entry *entry, uint64_t error)
{
	return (entry->writable || !(error & FAULT_STORE)) &&
	       (entry->executable || !(error & FAULT_FETCH));
}

static bool refuse(siginfo_t *info, int signal, int code)
{
	info->si_signo = signal;
	info->si_code = code;
	return false;
}

static bool take_miss(siginfo_t *info, uint32_t page, uint64_t error)
{
	const uint64_t uncopied = PTE_MAPPED | PTE_FILE | PTE_PRIVATE | PTE_MAY_WRITE;
	const struct page *it = page_at(self, page);
	uint64_t pte = it->pte;
	struct tlb_entry *entry;

	if (error & FAULT_FETCH && pte & PTE_MAPPED && !(pte & PTE_EXECUTABLE))
		return refuse(info, SIGSEGV, SEGV_ACCERR);
	if (error & FAULT_STORE && (pte & (uncopied | PTE_OWN)) == uncopied &&
	    files_is_past_end(it->identity))
		return refuse(info, SIGBUS, BUS_ADRERR);
	if (!emu_try_miss(self, page, error & FAULT_STORE))
		return refuse(info, SIGSEGV, it->pte & PTE_MAPPED ? SEGV_ACCERR : SEGV_MAPERR);
	/* Pairs with thread_mark_stale(): it sees the entry, or we see its change. */
	atomic_thread_fence(memory_order_seq_cst);
	entry = tlb_find(self, page);
	if (entry && !thread_entry_is_current(entry))
		tlb_drop(self, entry);
	return true;
}

/*
 * A stale entry reaches its old frame only while the page is unmapped. After a lazy madvise the
 * program may rightly use the page again, and would lose what it wrote, so that hit is only noted.
 */
bool user_fault(siginfo_t *info, const ucontext_t *fault, const ucontext_t *program)
{
	uintptr_t address = (uintptr_t)info->si_addr;
	uint64_t error = fault->uc_mcontext.gregs[REG_ERR];
	uint32_t page = view_page(address);
	struct tlb_entry *entry;

	if (!view_covers(address) || info->si_code == SI_KERNEL ||
	    (info->si_signo == SIGBUS && (info->si_code != BUS_ADRERR || view_has_file_page(page))))
		return false;
	faults++;
	entry = tlb_find(self, page);
	if (!entry || !allows(entry, error))
		return take_miss(info, page, error);
	if (entry->stale) {
		note_stale_hit(entry, address, program->uc_mcontext.gregs);
		if (page_at(self, page)->pte & PTE_MAPPED ||
		    oracle_judge_entry(self, entry) != NO_VIOLATION) {
			tlb_drop(self, entry);
			return take_miss(info, page, error);
		}
	}
	view_open(self, page, entry->frame, tlb_protection(entry));
	return true;
}

/* The runtime's accesses */

long user_read_string(char *to, uintptr_t from, size_t size)
{
	for (size_t done = 0, chunk; done < size; done += chunk) {
		const char *end;

		chunk = min_u64(STRING_CHUNK - (from + done) % STRING_CHUNK, size - done);
		if (!user_read(to + done, from + done, chunk))
			return -EFAULT;
		end = memchr(to + done, '\0', chunk);
		if (end)
			return end + 1 - to;
	}
	return -ENAMETOOLONG;
}

void user_peek(void *to, uintptr_t from, size_t size)
{
	const struct page *page = user_is_readable(from) ? page_at(self, view_page(from)) : NULL;
	uint64_t pte = page ? page->pte : 0;

	memset(to, 0, size);
	if (!view_covers(from))
		user_read(to, from, size);
	else if (pte & PTE_OWN)
		memcpy(to, (char *)guest_frame(self->machine, pte_frame(pte)) + from % PAGE, size);
	else if (pte & PTE_FILE)
		os_syscall(SYS_pread64, files_descriptor(page->identity), to, size,
			   files_offset(page->identity) + from % PAGE);
}

size_t user_unwritable(uintptr_t start, size_t size)
{
	for (uintptr_t at = start; at - start < size && view_covers(at);
	     at = (at | (PAGE - 1)) + 1) {
		if (!user_is_readable(at) || !(page_at(self, view_page(at))->pte & PTE_MAY_WRITE))
			return size - (at - start);
	}
	return 0;
}

bool user_is_readable(uintptr_t address)
{
	return view_covers(address) && (page_at(self, view_page(address))->pte &
					(PTE_MAPPED | PTE_NO_ACCESS)) == PTE_MAPPED;
}

/* By a store if it can be, so that a private page has its own frame before a waiter sleeps on it.
 */
static bool open_word(uintptr_t word)
{
	if (!view_covers(word) || word % sizeof(uint32_t))
		return true;
	if (page_at(self, view_page(word))->pte & PTE_MAY_WRITE)
		return user_is_readable(word) && !gate_probe_store(word);
	return user_is_readable(word) && user_read(&(uint32_t){ 0 }, word, sizeof(uint32_t));
}

bool user_open_words(uintptr_t first, uintptr_t second)
{
	for (uint64_t before = faults - 1; before != faults;) {
		before = faults;
		if (!open_word(first) || !open_word(second))
			return false;
	}
	return true;
}
