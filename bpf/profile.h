/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What profile.bpf.c shares with its loader. The kernel adds to each counter atomically, and the
 * loader takes it by exchange, so that nothing falls between two readings.
 */
#ifndef ECOTLB_BPF_PROFILE_H
#define ECOTLB_BPF_PROFILE_H

#include <linux/types.h>

#define PROFILE_CPUS 1024
#define PROFILE_PIDS (1 << 22) /* PID_MAX_LIMIT */

/*
 * Slots are dealt from one half of the array until the loader moves on to the next generation, and
 * with it to the other half. The first two stand apart.
 */
#define SLOT_NONE 0
#define SLOT_OVERFLOW 1
#define SLOTS_PER_HALF 8192
#define FIRST_SLOT(generation) (2 + ((generation)&1) * SLOTS_PER_HALF)
#define PROFILE_SLOTS (2 + 2 * SLOTS_PER_HALF)

#define CAUSE_FRAMES 32 /* of the kernel stack, to tell the cause by */
#define SAMPLE_FRAMES 64
#define SAMPLE_STACK_BYTES 16384
#define SCANNED_BYTES 512 /* of the user stack, for return addresses */
#define PROFILE_RING_BYTES (8 << 20)

#define NAME_BYTES 16
#define SYMBOL_BYTES 128

/* The calls that name their own cause. For anything else, the kernel stack does. */
enum direct_call {
	CALL_INDIRECT,
	CALL_MUNMAP,
	CALL_DONTNEED,
	CALL_FREE,
	CALL_VECTOR,
	CALL_MPROTECT,
	CALL_MREMAP,
	CALL_BRK,
	CALL_MMAP, /* over other pages */
	CALL_FORK,
	CALL_EXIT,
};

/* The clock that samples CPU time. These are prime, so as not to keep step with a timer. */
#define TICK_PERIOD_NS 999983
#define SLOW_TICK_PERIOD_NS 4999999

/* These values are in recordings. */
enum trait {
	TRAIT_ONE_THREAD = 1,  /* the process had no other thread */
	TRAIT_LIMITED = 2,     /* it had RLIMIT_AS or RLIMIT_DATA */
	TRAIT_PLACED = 4,      /* mmap was given an address */
	TRAIT_WRITABLE = 8,    /* the file was open for writing */
	TRAIT_READ_FIRST = 32, /* the page that is written to came in by a read */
	TRAIT_FOREIGN = 64,    /* the sender is not watched, and its victim is */
	TRAIT_UNTIMED = 128,   /* the cost probes were paused, so the costs are estimates */
	TRAIT_HUGE = 256,      /* the range is more than a process with one thread may hold */
};

/* What a call acts on. `flags` and `prot` are mmap's, or 0 if they are unknown. */
struct mapping_args {
	union {
		struct {
			__u32 flags;
			__u8 prot;
			__u8 size_class;
			__u16 traits;
		};
		__u64 word;
	};
	__u64 filesystem; /* its magic number, for a regular file */
};

/* Each class is 8 times the last, and class 2 begins at 128 KiB, where malloc begins to map. */
static inline __u8 size_class_of(__u64 bytes)
{
	return (bytes >= 1 << 14) + (bytes >= 1 << 17) + (bytes >= 1 << 20) + (bytes >= 1 << 23) +
	       (bytes >= 1 << 26);
}

/* Which return addresses are part of a slot's key, so that its counts are exact for them. */
enum key_callers {
	CALLERS_NONE,
	CALLERS_FIRST,	 /* the word at the stack pointer */
	CALLERS_SCANNED, /* all within SCANNED_BYTES */
};

/*
 * One thread at one call site. Or one thread as a victim, whose `call_ns` and `refault_ns` are the
 * clock's samples of all its freeing calls and all its faults.
 */
struct slot {
	/* The sender's cache line. */
	__u64 requests;
	__u64 pages;
	__u64 full;
	__u64 seen; /* these three pace the samples */
	__u64 last_sampled;
	__u64 next_sample;
	__u64 calls;
	__u64 call_ns;

	/* The victims'. */
	__u64 interrupts;
	__u64 handler_ns;
	__u64 wait_ns;
	__u64 unused_too[5];

	__u64 born; /* set last, after any sample: until then the rest is not to be read */
	__u64 key;
	__u64 cgroup;
	__u64 ip;
	__u64 caller; /* the first return address on the stack */
	__u32 pid;    /* in the loader's namespace; 0 outside it */
	__u32 tid;
	__u8 victim;
	__u8 call;
	__u8 callers;
	__u8 unused_bytes[5];
	struct mapping_args args;
	char process[NAME_BYTES];
	char thread[NAME_BYTES];
	__u64 refaults;
	__u64 refault_ns;
	__u64 longest_ns;
	__u64 freed;
	__s64 absent; /* of those, the pages that have not come back */
	__u64 unused_words[6];
	__u64 kernel[CAUSE_FRAMES];
};

enum histogram {
	HISTOGRAM_DELIVERY,
	HISTOGRAM_HANDLER,
	HISTOGRAM_SENDER,
	HISTOGRAM_PAGES,
	HISTOGRAMS
};

/* Each value below 8 has a bucket, and from there each power of two has 8. */
#define BUCKETS 320

static inline __u64 bucket_low(__u32 bucket)
{
	return bucket < 8 ? bucket : (8ULL + bucket % 8) << (bucket / 8 - 1);
}

/* The clock is the dearest part of an event, so in a storm only some are timed. */
#define STORM_REQUESTS 128 /* from one CPU between two readings, and from one caller */
#define STORM_WEIGHT 8

enum drop {
	DROP_SLOT,    /* a half was full, so the event went to SLOT_OVERFLOW */
	DROP_REQUEST, /* a sender was preempted in mid-request, and another came between */
	DROP_FLIGHT,  /* an interrupt could not be followed to its victim */
	DROP_RING,
	DROPS
};

/* From a send to the last interrupt that it queues. */
struct open_request {
	__u32 owner; /* the task, until its own flush */
	__u32 preemptions;
	__u64 sent; /* 0 if it is to be ignored; a mere serial number if it is not timed */
	__u64 pages;
	__u16 slot;   /* SLOT_NONE until it is counted */
	__u8 weight;  /* how many requests its times stand for; 0 if it is not timed */
	__u8 put_off; /* it is to be counted while its interrupts are on their way */
	__u16 first_victim;
	__u16 next_victim; /* they come in rising order, so a lower one is of another request */
};

#define RECENT_SLOTS 64

struct cpu_state {
	__u64 requests;
	__u64 received;
	__u64 handler_ns;
	__u64 entered;	/* when the handler that is running began */
	__u64 flushing; /* and it is a flush that we count: 1 more than its weight */
	__u64 any_request;
	__u64 last_sender;
	__u64 serial;
	__u64 drops[DROPS];
	struct open_request request;
	__u64 stormy;
	__u64 cpu_ns;
	__u64 watched_mm; /* of the task that is running, if that is followed */
	__u64 switched_at;
	__u64 window_interrupts;
	__u64 touches; /* faults that are no site's cost */
	__u64 touch_ns;
	__u64 anonymous_touch_ns;
	__u64 callers[RECENT_SLOTS]; /* the top of a hash, and a count */
	__u64 recent[RECENT_SLOTS];  /* the top of a key, and its slot */
	__u64 buckets[HISTOGRAMS * BUCKETS];
	__u64 frames[SAMPLE_FRAMES]; /* the clock's, which are too many for its stack */
};

enum record_kind {
	RECORD_SAMPLE,
	RECORD_EVENT
};

/* DWARF's numbers for x86-64. Only those that a callee keeps are taken. */
enum user_register {
	REGISTER_BX = 3,
	REGISTER_BP = 6,
	REGISTER_SP,
	REGISTER_12 = 12,
	REGISTER_13,
	REGISTER_14,
	REGISTER_15,
	REGISTER_IP,
	REGISTERS
};

struct stack_record {
	__u32 kind;
	__u32 slot;
	__u64 time;
	__u64 weight; /* the slot's requests since its last sample */
	__u64 stack_bytes;
	__u64 registers[REGISTERS];
	__u64 kernel[SAMPLE_FRAMES];
	__u8 stack[SAMPLE_STACK_BYTES];
};

/* It may lack either slot. Records with one sender and sending time are of one request. */
struct event_record {
	__u32 kind;
	__u32 slot;
	__u32 victim_slot;
	__u16 sender;
	__u16 victim;
	__u64 sent;
	__u64 entered;
	__u64 left;
};

/* What a replay needs. Recordings have these by name. */
enum step_kind {
	STEP_RUN,   /* a thread gets the CPU */
	STEP_LEAVE, /* it sleeps or is preempted, and no thread of the scope follows */
	STEP_TOUCH, /* page faults on neighbouring pages */
	STEP_FLUSH, /* outside the calls below, as for copy-on-write */
	STEP_MAP,
	STEP_UNMAP, /* munmap, and a brk that shrinks the heap */
	STEP_DISCARD,
	STEP_ADVISE, /* any other advice */
	STEP_CHANGE, /* mprotect, mremap, any other brk, and a call that failed */
	STEP_KINDS
};

/* These values are in recordings. */
enum step_trait {
	STEP_TO_OTHER = 1, /* another process gets the CPU, which is therefore not idle */
	STEP_WRITABLE = 2, /* the file was open for writing */
	STEP_BY_LIBC = 4,  /* libc itself made the call, as when malloc trims a heap */
	STEP_FREES_TABLES = 8,
	STEP_DIRECT = 16, /* the executable made the call without a shared libc */
};

#define MAX_STEP_PAGES (1U << 31)
#define STEP_RING_BYTES (16 << 20) /* a window that fills it ends early */

/* The fields are those of a struct step, but that a STEP_RUN is a whole run, and comes at its end.
 */
struct step_record {
	__u64 time;
	__u64 page;
	__u64 ns;
	__u64 part_ns; /* of `ns`: in shootdowns or, for a run, in a call that has not ended */
	__u32 pid;
	__u32 tid;
	__u32 pages;
	__u32 flushes;
	__u32 flags;
	__u32 file;
	__u16 cpu;
	__u16 traits;
	__u16 kind;
	__u16 prot;
};

#endif
