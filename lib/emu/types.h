/* SPDX-License-Identifier: MIT */
/*
 * The data of the emulated machine. All of it is in memory that the cores share, at the same
 * address. A `page` counts across the address spaces, but in a region or a change, `first` counts
 * within its own.
 *
 * Locks, in order: a space, its pages in rising order, the hardware. Waiting for those serves
 * interrupts and ticks, whose handlers take none of them. A spin lock's holder never waits.
 */
#ifndef ECOTLB_EMU_TYPES_H
#define ECOTLB_EMU_TYPES_H

#include "emu/emu.h"
#include "sys/cpus.h"

#include <ecotlb/ring.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdatomic.h>

/* What the hardware reads and sets. */
#define PTE_PRESENT 0x1ULL
#define PTE_WRITABLE 0x2ULL
#define PTE_ACCESSED 0x4ULL
#define PTE_DIRTY 0x8ULL
/* The mapping. */
#define PTE_MAPPED 0x10ULL
#define PTE_MAY_WRITE 0x20ULL
#define PTE_FILE 0x40ULL
#define PTE_PRIVATE 0x80ULL
#define PTE_FAR 0x100ULL
/* The page. */
#define PTE_OWN 0x200ULL /* its frame is not the file's */
#define PTE_SWAPPED 0x400ULL
#define PTE_HINTED 0x800ULL   /* absent only to see who touches it */
#define PTE_TO_HINT 0x1000ULL /* the first sweeper is to make it so */
#define PTE_KEPT 0x2000ULL    /* the program has unmapped it, and the `reuse` scheme has not */
/* The rights of a real program's mapping, with PTE_MAY_WRITE. The hardware reads these too. */
#define PTE_NO_ACCESS 0x4000ULL
#define PTE_EXECUTABLE 0x8000ULL
#define PTE_RIGHTS (PTE_MAY_WRITE | PTE_NO_ACCESS | PTE_EXECUTABLE)
#define PTE_MAPPING (PTE_MAPPED | PTE_RIGHTS | PTE_FILE | PTE_PRIVATE | PTE_FAR)
#define PTE_FRAME_SHIFT 16
#define PTE_SERIAL_SHIFT 39 /* counts its changes, for the oracle */
#define PTE_FRAME ((1ULL << PTE_SERIAL_SHIFT) - (1ULL << PTE_FRAME_SHIFT))
#define PTE_ALL ((1ULL << PTE_SERIAL_SHIFT) - 1)

/* Each page of a window can be a mapping of its own, and vm.max_map_count is 65530. */
#define WINDOW_PAGES 32768

#define MAX_FRAMES (1U << (PTE_SERIAL_SHIFT - PTE_FRAME_SHIFT))
/* Stands for every page of a real program's files, which stay in Linux's page cache. */
#define FILE_FRAME (MAX_FRAMES - 1)

#define NO_FRAME 0 /* neither kind of frame has this number */
#define VMS 2	   /* in a guest, spaces belong to these in turn */
#define PCIDS 6
#define TLB_WAYS 4
#define PENDING_SCANS 8
#define MASK_WORDS (ECOTLB_EMU_MAX_CORES / 64)

enum emu_event {
	EMU_INTERRUPT = 1,
	EMU_TICK = 2
};

enum change_kind {
	CHANGE_UNMAP,
	CHANGE_DISCARD,
	CHANGE_SWAP,
	CHANGE_SCAN,
	CHANGE_PROTECT,
	CHANGE_COPY,
	CHANGE_REMAP,
	CHANGE_SYNC,
	CHANGE_MIGRATE,
	CHANGE_HOST,
	CHANGE_MOVED, /* read-only pages, whose old frames a lazy scheme holds */
	CHANGE_KINDS
};

struct page {
	_Atomic uint64_t pte;
	_Atomic uint32_t revoked; /* the oracle's: entries with a lower serial must be gone */
	_Atomic bool locked;
	/* Under that lock: */
	uint64_t old_pte;	   /* the entry before a change, until its shootdown */
	uint64_t identity;	   /* of the mapping or file, and the place in it */
	_Atomic uint64_t armed_by; /* the swap that may take it */
	_Atomic uint32_t scan;	   /* 1 more than the cookie of the lazy scan that holds its lock */
	uint8_t hinted_by;	   /* 1 more than the node of its last hinting fault */
	uint32_t moved;		   /* after a lazy move, entries with a lower serial may remain */
	/* From a replay, on the first page of a range that it frees: */
	uint32_t more_pages; /* resident ones, that the range also stands for */
	uint64_t work_ns;    /* of unmapping it */
	/* Under its space's lru_locked: */
	uint32_t lru_next; /* 1 more than the page, or 0 */
	bool on_lru;
};

struct tlb_entry {
	_Atomic uint32_t tag; /* 1 more than its page, or 0 */
	uint32_t frame;
	uint32_t guest_frame;
	uint32_t serial; /* these two are the oracle's */
	uint32_t generation;
	bool writable;
	bool executable;
	uint8_t stale; /* for a real program: 1 more than the call that left it behind, or 0 */
};

struct core_mask {
	_Atomic uint64_t words[MASK_WORDS];
};

/* A queue of pages, each as 1 more than its number. */
struct lru_list {
	uint32_t head, tail;
	uint32_t count;
};

struct rwsem {
	struct ecotlb_emu_core *writer;
	bool downgraded;
	uint32_t readers;
	uint64_t read_since;
	uint32_t spinners;
	struct ecotlb_emu_core *first, *last; /* of the sleepers */
	struct ecotlb_emu_core *last_locker;  /* which has its cache line */
};

struct sleeper {
	struct ecotlb_emu_core *next;
	bool writes;
	uint64_t since;
	uint64_t runs_at; /* 0 until it is woken */
};

struct space {
	alignas(CACHE_LINE) _Atomic uint32_t lock;
	struct rwsem rwsem; /* in virtual time, in place of `lock` */
	_Atomic uint32_t pending_scans;
	_Atomic bool batched; /* since the program last changed a mapping */
	struct core_mask loaded;
	_Atomic bool lru_locked;
	struct lru_list active, inactive;
	/* Under the pools' lock: */
	uint32_t lowest; /* addresses are sought from here, and the next two count from here */
	uint32_t cursor;
	uint32_t search_limit;
};

/* A lazy scan, whose pages stay locked until every core has swept it. */
struct pending_scan {
	_Atomic uint32_t refcount; /* the ring, its own core, and its end; 0 if the place is free */
	_Atomic uint32_t first_page;
	_Atomic uint32_t pages;
	bool own_sweep_due;
	uint64_t trace_id;
	struct ecotlb_emu_change change;
};

/* Which entries hardware is to drop. If `pages` is not 0, they are in those pages' TLB sets. */
struct snoop {
	bool (*matches)(const struct ecotlb_emu_core *core, const struct snoop *snoop,
			const struct tlb_entry *entry, uint32_t page);
	uint32_t first;
	uint32_t pages;
	uint32_t key;
	uint32_t count;
};

typedef void change_handler(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);

struct ecotlb_emu_core {
	/* The core's own, and its signal handlers'. */
	alignas(CACHE_LINE) struct emu_machine *machine;
	uint32_t id;
	uint32_t node;
	_Atomic pid_t pid; /* on engines whose cores are processes */
	volatile bool irqs_disabled;
	_Atomic uint32_t events;
	/* Its interrupt vectors. Any wait may run them, so waiting does not depend on their code.
	 */
	void (*on_interrupt)(struct ecotlb_emu_core *core);
	void (*on_tick)(struct ecotlb_emu_core *core);
	/* These two are NULL unless the scheme has work on the way back to the program. */
	void (*on_entry)(struct ecotlb_emu_core *core);
	void (*on_return)(struct ecotlb_emu_core *core);
	uint64_t next_tick; /* in lock-step */
	uint64_t next_switch;
	uint64_t random;
	uint64_t op_ns;
	uint64_t first_op, last_op;    /* when the one began, and the other ended */
	uint64_t stolen_ns;	       /* by interrupts, in virtual time */
	sigjmp_buf *volatile on_fault; /* NULL if a fault is a mistake of the workload */
	volatile uint64_t count[EMU_COUNTERS];
	uint64_t initial[EMU_COUNTERS], final[EMU_COUNTERS]; /* as the operations began and ended */

	uint32_t space;
	bool loaded;
	bool idle;
	bool scheduling; /* in the scheme's tick, context_switch or return_to_user */
	bool calling;
	struct ecotlb_emu_core *handling; /* the sender whose handler it is running, or NULL */
	bool live;			  /* its program could use its entries at any moment */
	uint32_t idle_interrupts;
	struct sleeper sleeper;
	uint64_t revocations_seen;
	uint64_t shots; /* calls of the scheme's `shoot` */

	struct tlb_entry *tlb;
	uint32_t tlb_hand;
	uint32_t cached[EMU_MAX_SPACES]; /* entries */
	uint32_t pcids[PCIDS];		 /* 1 more than the space, or 0 */
	uint32_t pcid_hand;
	bool on_user_pcid; /* so that INVLPG works even under KPTI */

	/* Of a replay's present call. */
	uint64_t work_ns; /* yet to be spent under the space's lock */
	bool frees_tables;

	bool awaits_memory;
	uint64_t stalled_ticks; /* that it has waited for the scheme, with nothing released */
	uint32_t releases_seen;

	struct ecotlb_core_ops ring_ops;
	bool posting;
	uint32_t sweep_budget; /* pages that may yet be invalidated singly */
	struct pending_scan scans[PENDING_SCANS];

	struct {
		struct ecotlb_emu_change change;
		uint32_t *pages; /* that it has armed, up to WINDOW_PAGES */
		uint32_t count;
		uint64_t serial;  /* 0 if there is none */
		bool keeps_locks; /* its state unlocks the pages */
		_Atomic bool due;
	} swap;

	/* Its shootdown, while it waits for one. */
	alignas(CACHE_LINE) struct ecotlb_emu_change request;
	change_handler *handler;
	struct snoop snoop;
	uint64_t trace_id;
	_Atomic uint32_t unacknowledged;

	alignas(CACHE_LINE) struct core_mask requesters;
	bool ended;
};

/* A stack, so that a frame freed too early is reused at once. */
struct frame_pool {
	uint32_t top;
	uint32_t used;
	_Atomic uint32_t moved; /* of a node: frames that lazy moves hold */
};

/* Under the pools' lock. */
struct file_page {
	uint32_t frame;
	uint32_t users;
};

struct pools {
	alignas(CACHE_LINE) _Atomic bool locked;
	struct frame_pool guest;
	struct frame_pool nodes[EMU_MAX_NODES];
	uint32_t *next_guest; /* links free frames, and those of one lazy free */
	uint32_t *next_host;
	uint64_t *addresses; /* a bit for each page that is taken */
	_Atomic uint32_t resident;
	_Atomic uint32_t held_pages; /* freed and not yet released */
	uint32_t peak_held_pages;
	_Atomic uint32_t held_states;
	_Atomic uint32_t releases; /* of frees, swaps and scans; only a sign of progress */
};

struct emu_machine {
	struct emu_config config;
	struct os_cpus cpus;
	uint32_t page_size;
	uint32_t space_count;
	uint32_t space_pages;
	uint32_t pages;
	uint32_t frame_count; /* of the guest, and of each node */
	uint32_t words;	      /* of a frame, with its stamp */
	uint32_t tlb_sets;
	struct emu_topology topology;

	/* The engine's. */
	int frames_fd;
	char *frames; /* all of the host's, as a kernel sees them */
	size_t frame_size;
	char *window; /* the address spaces through this core's TLB, or NULL */

	struct page *page_table;
	_Atomic uint32_t *host_table; /* NO_FRAME while the host moves one */
	struct file_page *file;
	uint64_t *disk;
	uint64_t *swap_area;
	uint32_t *armed_pages;
	_Atomic uint64_t *owners; /* the oracle's: per page, the stamp that is mapped there, or 0 */
	_Atomic uint32_t *generations; /* the oracle's: per host frame, how often it was freed */
	struct ecotlb_ring *ring;
	struct ecotlb_emu_core *cores;
	void *shared;
	void *state;
	char *page_states; /* with red zones, except as the built-in ABIS packs them */
	double *op_ns;
	struct trace_log *trace;
	struct emu_violations *violations;
	uint64_t began;

	struct space spaces[EMU_MAX_SPACES];
	struct core_mask ran[VMS];
	struct pools pools;
	alignas(CACHE_LINE) _Atomic uint32_t hardware;
	alignas(CACHE_LINE) _Atomic uint32_t
		urgent_states; /* states that should not wait for a switch */
	alignas(CACHE_LINE) _Atomic uint64_t mappings;
	_Atomic uint64_t swaps;
	_Atomic uint64_t fill_count;
	_Atomic uint64_t revocations; /* the oracle's: frames freed, and pages shot down */
	alignas(CACHE_LINE) _Atomic uint64_t ops_done;
	alignas(CACHE_LINE) _Atomic uint64_t arrivals; /* at the workload's barriers */
	_Atomic uint64_t closing_arrivals;	       /* at those that follow the workload */
	_Atomic bool has_failed, has_reported;
	alignas(CACHE_LINE) _Atomic uint32_t turn; /* these two are for lock-step */
	uint64_t rounds;
	uint64_t sim_events;
};

static inline uint32_t window_pages_of(const struct emu_config *config)
{
	return config->workload->window_pages ?: WINDOW_PAGES;
}

static inline const struct emu_policy *policy_of(const struct ecotlb_emu_core *core)
{
	return core->machine->config.policy;
}

static inline const struct ecotlb_emu_scheme *hooks_of(const struct ecotlb_emu_core *core)
{
	return policy_of(core)->hooks;
}

static inline bool has_pcids(const struct ecotlb_emu_core *core)
{
	return hooks_of(core)->flags & ECOTLB_EMU_PCIDS;
}

static inline bool is_linux6(const struct ecotlb_emu_core *core)
{
	return hooks_of(core)->flags & ECOTLB_EMU_LINUX6_FAULTS;
}

/* NULL if the cores run a workload. */
static inline const struct emu_program *program_of(const struct ecotlb_emu_core *core)
{
	return core->machine->config.workload->program;
}

static inline const struct emu_engine *engine_of(const struct ecotlb_emu_core *core)
{
	return core->machine->config.engine;
}

static inline uint32_t page_in(const struct ecotlb_emu_core *core, uint32_t space, uint32_t first)
{
	return space * core->machine->space_pages + first;
}

static inline uint32_t index_in_space(const struct ecotlb_emu_core *core, uint32_t page)
{
	return page % core->machine->space_pages;
}

static inline struct page *page_at(const struct ecotlb_emu_core *core, uint32_t page)
{
	return &core->machine->page_table[page];
}

static inline struct ecotlb_emu_change change_of_page(const struct ecotlb_emu_core *core,
						      uint32_t page, enum change_kind kind)
{
	uint32_t size = core->machine->space_pages;

	return (struct ecotlb_emu_change){ page / size, page % size, 1, kind, 0 };
}

static inline struct ecotlb_emu_change change_of_space(const struct ecotlb_emu_core *core,
						       uint32_t space, enum change_kind kind)
{
	return (struct ecotlb_emu_change){ space, 0, core->machine->space_pages, kind, 0 };
}

#define each_page(page, core, change) \
	for (uint32_t page = page_in(core, (change)->space, (change)->first), \
		      end_ = (page) + (change)->pages; \
	     (page) < end_; (page)++)

static inline uint32_t pte_frame(uint64_t pte)
{
	return (uint32_t)((pte & PTE_FRAME) >> PTE_FRAME_SHIFT);
}

static inline uint32_t pte_serial(uint64_t pte)
{
	return (uint32_t)(pte >> PTE_SERIAL_SHIFT);
}

static inline bool in_guest(const struct ecotlb_emu_core *core)
{
	return core->machine->config.workload->body.guest;
}

static inline uint32_t vm_of(const struct ecotlb_emu_core *core, uint32_t space)
{
	return in_guest(core) ? space % VMS : 0;
}

static inline volatile uint64_t *host_frame(const struct emu_machine *machine, uint32_t frame)
{
	return (void *)(machine->frames + frame * machine->frame_size);
}

static inline volatile uint64_t *guest_frame(const struct emu_machine *machine, uint32_t frame)
{
	return host_frame(machine, machine->host_table[frame]);
}

static inline uint64_t *swap_slot(const struct emu_machine *machine, uint32_t page)
{
	return machine->swap_area + (size_t)page * machine->words;
}

static inline void entry_copy(struct tlb_entry *to, const struct tlb_entry *from)
{
	memcpy(to, from, sizeof(*to));
}

/* All but the stamp. With no source, zeroes. */
static inline void copy_words(const struct emu_machine *machine, volatile uint64_t *to,
			      const volatile uint64_t *from)
{
	if (machine->config.workload->program && !from) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): no slot is NULL */
		memset((void *)to, 0, machine->page_size);
		return;
	}
	for (uint32_t i = !machine->config.workload->program; i < machine->words; i++)
		to[i] = from ? from[i] : 0;
}

static inline void mask_add(struct core_mask *mask, uint32_t core)
{
	mask->words[core / 64] |= 1ULL << core % 64;
}

static inline void mask_remove(struct core_mask *mask, uint32_t core)
{
	mask->words[core / 64] &= ~(1ULL << core % 64);
}

#endif
