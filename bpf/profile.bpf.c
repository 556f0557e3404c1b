/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Counts shootdowns by thread and call site, and follows each from its sender to its victims:
 *
 *   tlb_flush, a send  ->  csd_queue_cpu, for each victim  ->  csd_function_entry and _exit there
 *                  by the task                            by the csd
 */
#include "slots.h"

#define LONGEST_SAMPLE_GAP 512

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u32 cpu_count;
const volatile bool joined; /* the csd events are in use */
const volatile bool by_pid, by_cgroup, by_cpu;
const volatile bool with_stacks;

bool armed;
__u64 flush_function;
__s64 events_left;
char symbol[SYMBOL_BYTES];

/* A bit for each process id. Every fork sets or clears the child's, so none is ever stale. */
__u64 followed[PROFILE_PIDS / 64];

/* From a task's send to the last interrupt that it queues. It may change CPUs in between. */
struct request {
	__u64 sent;
	__u64 pages;
	__u64 first_csd;
	__u32 slot;	/* SLOT_NONE until it passes the CPU filter */
	__u32 next_cpu; /* victims come in rising order, so a lower one is of another request */
	bool ignored;
};

/* An interrupt on its way. The kernel does not reuse a csd until its function has returned. */
struct flight {
	__u64 sent;
	__u64 first_csd;
	__u32 slot;
	__u32 sender;
	/* These two are of the whole request, in the first of its flights. */
	__s64 outstanding;
	__u64 waited;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct request);
} requests SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u64);
	__type(value, struct flight);
} flights SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpus SEC(".maps");

/* By victim, then sender. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, __u64);
} pairs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} cgroup SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, PROFILE_RING_BYTES);
} ring SEC(".maps");

#define add(counter, amount) (void)__sync_fetch_and_add(&(counter), (amount))

static __always_inline struct cpu_state *cpu_at(__u32 cpu)
{
	return bpf_map_lookup_elem(&cpus, &cpu);
}

static __always_inline struct slot *slot_at(__u32 index)
{
	return bpf_map_lookup_elem(&slots, &index);
}

/* Global, so that its branches are verified once. */
__noinline int count_value(__u32 histogram, __u64 value, __s64 amount)
{
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());
	__u64 bucket = 0;

#pragma unroll
	for (int step = 32; step; step /= 2) {
		if (value >> step >= 8) {
			value >>= step;
			bucket += 8 * step;
		}
	}
	bucket += value;
	bucket = histogram * BUCKETS + (bucket < BUCKETS ? bucket : BUCKETS - 1);
	barrier_var(bucket);
	if (here && bucket < HISTOGRAMS * BUCKETS)
		add(here->buckets[bucket], amount);
	return 0;
}

static __always_inline __u64 *followed_word(__u32 pid)
{
	__u64 word = pid / 64;

	barrier_var(word);
	return &followed[word % (PROFILE_PIDS / 64)];
}

static __always_inline bool is_followed(struct task_struct *task)
{
	__u32 pid = visible_id(task->group_leader);

	return *followed_word(pid) >> pid % 64 & 1;
}

static __always_inline bool in_scope(struct task_struct *task)
{
	return (!by_pid || is_followed(task)) &&
	       (!by_cgroup || bpf_current_task_under_cgroup(&cgroup, 0) == 1);
}

/* The timeline */

static __always_inline __u64 ring_filled(void)
{
	return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}

static __always_inline __u64 wake_up_if(bool now)
{
	return now || ring_filled() > PROFILE_RING_BYTES / 8 ? BPF_RB_FORCE_WAKEUP
							     : BPF_RB_NO_WAKEUP;
}

static __always_inline void emit(struct cpu_state *here, struct event_record *event)
{
	event->kind = RECORD_EVENT;
	if (events_left > 0 && __sync_fetch_and_add(&events_left, -1) > 0 &&
	    bpf_ringbuf_output(&ring, event, sizeof(*event), wake_up_if(false)))
		add(here->drops[DROP_RING], 1);
}

/* The sender */

static __always_inline void copy_user_state(struct stack_record *record)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u64 sp = regs->sp, bytes = SAMPLE_STACK_BYTES;

	record->registers[REGISTER_BX] = regs->bx;
	record->registers[REGISTER_BP] = regs->bp;
	record->registers[REGISTER_SP] = sp;
	record->registers[REGISTER_12] = regs->r12;
	record->registers[REGISTER_13] = regs->r13;
	record->registers[REGISTER_14] = regs->r14;
	record->registers[REGISTER_15] = regs->r15;
	record->registers[REGISTER_IP] = regs->ip;
	/* A read that meets a missing page gives nothing, so ask for a page less each time. */
	record->stack_bytes = 0;
	for (int pages = SAMPLE_STACK_BYTES / PAGE; pages; pages--) {
		bytes = pages * PAGE - sp % PAGE;
		barrier_var(bytes);
		if (bytes <= SAMPLE_STACK_BYTES &&
		    !bpf_probe_read_user(record->stack, bytes, (void *)sp)) {
			record->stack_bytes = bytes;
			break;
		}
	}
}

/* The gaps grow with the count, so a rare call site is sampled whole and a storm seldom. */
static __noinline void sample(void *context, struct cpu_state *here, struct slot *slot, __u32 index)
{
	bool first = !slot->last_sampled;
	__u64 gap = slot->seen / 8 < LONGEST_SAMPLE_GAP ? slot->seen / 8 : LONGEST_SAMPLE_GAP;
	struct stack_record *record;

	slot->next_sample = slot->seen + 1 + bpf_get_prandom_u32() % (gap + 1);
	/* Later samples leave room for first ones, which name call sites. */
	if (!first && ring_filled() > PROFILE_RING_BYTES / 4)
		return;
	record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);
	if (!record) {
		add(here->drops[DROP_RING], 1);
		return;
	}
	record->kind = RECORD_SAMPLE;
	record->slot = index;
	record->time = bpf_ktime_get_ns();
	record->weight = slot->seen - slot->last_sampled;
	slot->last_sampled = slot->seen;
	bpf_get_stack(context, record->kernel, sizeof(record->kernel), 0);
	copy_user_state(record);
	/* The loader should open a new process's files while they are there. */
	bpf_ringbuf_submit(record, wake_up_if(first));
}

static __always_inline void publish(struct slot *slot)
{
	/* Pairs with is_ready(). x86 keeps stores in order. */
	barrier();
	if (!slot->born)
		slot->born = bpf_ktime_get_ns();
}

static __noinline __u32 count_request(void *context, struct cpu_state *here, __u64 pages)
{
	struct origin origin = { 0 };
	struct slot *slot;
	__u32 index;

	find_origin(context, &origin, with_stacks);
	index = slot_for(context, &origin);
	slot = slot_at(index);
	if (!slot)
		return SLOT_NONE;
	add(here->requests, 1);
	add(slot->requests, 1);
	if (pages == TLB_FLUSH_ALL) {
		add(slot->full, 1);
	} else {
		add(slot->pages, pages);
		count_value(HISTOGRAM_PAGES, pages, 1);
	}
	if (index == SLOT_OVERFLOW)
		add(here->drops[DROP_SLOT], 1);
	else if (with_stacks && ++slot->seen >= slot->next_sample)
		sample(context, here, slot, index);
	publish(slot);
	return index;
}

static __always_inline void send(void *context, struct cpu_state *here, __u64 pages)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct request now = { .pages = pages, .ignored = !armed }, *request;

	here->any_request = 1;
	if (!in_scope(task))
		return;
	if (!now.ignored && (!by_cpu || here->chosen))
		now.slot = count_request(context, here, pages);
	now.sent = bpf_ktime_get_ns();
	if (joined) {
		request = bpf_task_storage_get(&requests, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
		if (request)
			*request = now;
	} else if (now.slot) {
		emit(here, &(struct event_record){ .slot = now.slot,
						   .sender = bpf_get_smp_processor_id(),
						   .sent = now.sent });
	}
}

SEC("tp_btf/tlb_flush")
int on_flush(__u64 *args)
{
	int reason = (int)args[0];
	struct cpu_state *here;

	if (reason != REMOTE_SEND_IPI &&
	    (joined || (reason != REMOTE_SHOOTDOWN && reason != REMOTE_WRONG_CPU)))
		return 0;
	here = cpu_at(bpf_get_smp_processor_id());
	if (here && reason == REMOTE_SEND_IPI)
		send(args, here, args[1]);
	else if (here)
		here->flushed = 1;
	return 0;
}

/* By name, since /proc/kallsyms may hide the address. */
static __noinline bool is_flush_function(__u64 function)
{
	static const char wanted[] = "flush_tlb_func";
	char name[sizeof(wanted) + 1];

	if (flush_function)
		return function == flush_function;
	if (BPF_SNPRINTF(name, sizeof(name), "%ps", function) < (long)sizeof(wanted) ||
	    bpf_strncmp(name, sizeof(wanted) - 1, wanted))
		return false;
	flush_function = function;
	return true;
}

static __always_inline void launch(struct cpu_state *here, struct request *request, __u64 csd)
{
	struct flight *flight = bpf_map_lookup_elem(&flights, &csd), *first;

	if (!flight) {
		bpf_map_update_elem(&flights, &csd, &(struct flight){ 0 }, BPF_NOEXIST);
		flight = bpf_map_lookup_elem(&flights, &csd);
	}
	if (!flight) {
		add(here->drops[DROP_FLIGHT], 1);
		return;
	}
	/* Queueing the csd publishes all this to on_handler_exit(). */
	*flight = (struct flight){
		request->sent, request->first_csd, request->slot, bpf_get_smp_processor_id(), 1, 0
	};
	if (!request->first_csd) {
		request->first_csd = csd;
		return;
	}
	first = bpf_map_lookup_elem(&flights, &request->first_csd);
	if (first)
		add(first->outstanding, 1);
}

SEC("tp_btf/csd_queue_cpu")
int on_queue(__u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id()), *there = cpu_at(args[0]);
	struct request *request;

	if (!here || !there || !is_flush_function(args[2]) || !in_scope(task))
		return 0;
	request = bpf_task_storage_get(&requests, task, 0, 0);
	if (!request || (__u32)args[0] < request->next_cpu) {
		if (armed)
			add(here->drops[DROP_REQUEST], 1);
		return 0;
	}
	request->next_cpu = args[0] + 1;
	if (request->ignored || (by_cpu && !here->chosen && !there->chosen))
		return 0;
	if (by_cpu && !request->slot) {
		request->slot = count_request(args, here, request->pages);
		request->sent = bpf_ktime_get_ns();
	}
	launch(here, request, args[3]);
	return 0;
}

/* The victim */

static __always_inline __u32 count_victim(void *context, struct cpu_state *here, __u64 ns)
{
	struct origin origin = { .key = identity_of(bpf_get_current_task_btf()), .victim = 1 };
	__u32 index = slot_for(context, &origin);
	struct slot *slot = slot_at(index);

	add(here->received, 1);
	add(here->handler_ns, ns);
	count_value(HISTOGRAM_HANDLER, ns, 1);
	if (index == SLOT_OVERFLOW) {
		add(here->drops[DROP_SLOT], 1);
	} else if (slot) {
		add(slot->interrupts, 1);
		add(slot->handler_ns, ns);
		publish(slot);
	}
	return index;
}

/* The last victim to finish ends the wait. One may seem the last before the next is queued. */
static __always_inline void end_wait(struct flight *flight, struct slot *slot, __u64 now)
{
	struct flight *first =
		flight->first_csd ? bpf_map_lookup_elem(&flights, &flight->first_csd) : flight;
	__u64 wait = now - flight->sent, before;

	if (!first || first->sent != flight->sent ||
	    __sync_fetch_and_add(&first->outstanding, -1) != 1)
		return;
	before = __sync_lock_test_and_set(&first->waited, wait);
	if (before)
		count_value(HISTOGRAM_SENDER, before, -1);
	count_value(HISTOGRAM_SENDER, wait, 1);
	add(slot->wait_ns, wait - before);
}

/* With no csd, it is the sender's own flush. */
static __always_inline struct cpu_state *flushing_for_another(const __u64 *args)
{
	return args[0] == flush_function && args[1] ? cpu_at(bpf_get_smp_processor_id()) : NULL;
}

SEC("tp_btf/csd_function_entry")
int on_handler_entry(__u64 *args)
{
	struct cpu_state *here = flushing_for_another(args);

	if (here)
		here->entered = bpf_ktime_get_ns();
	return 0;
}

SEC("tp_btf/csd_function_exit")
int on_handler_exit(__u64 *args)
{
	struct cpu_state *here = flushing_for_another(args);
	struct event_record event = { .victim = bpf_get_smp_processor_id() };
	__u64 csd = args[1], *pair;
	struct flight *flight;
	struct slot *slot;
	__u32 place;

	if (!here)
		return 0;
	event.left = bpf_ktime_get_ns();
	flight = bpf_map_lookup_elem(&flights, &csd);
	slot = flight && flight->slot ? slot_at(flight->slot) : NULL;
	if (!slot)
		return 0;
	event.slot = __sync_lock_test_and_set(&flight->slot, SLOT_NONE);
	event.sender = flight->sender;
	event.sent = flight->sent;
	event.entered = here->entered;
	end_wait(flight, slot, event.left);
	add(slot->interrupts, 1);
	add(slot->handler_ns, event.left - event.entered);
	count_value(HISTOGRAM_DELIVERY, event.entered > event.sent ? event.entered - event.sent : 0,
		    1);
	place = event.victim * cpu_count + event.sender;
	pair = bpf_map_lookup_elem(&pairs, &place);
	if (pair)
		add(*pair, 1);
	event.victim_slot = count_victim(args, here, event.left - event.entered);
	emit(here, &event);
	return 0;
}

/* Without the csd events: the whole interrupt, of either vector, if a flush ran inside it. */

static __always_inline int enter_vector(void)
{
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());

	if (here) {
		here->entered = bpf_ktime_get_ns();
		here->flushed = 0;
	}
	return 0;
}

static __always_inline int leave_vector(void *context)
{
	struct event_record event = { .victim = bpf_get_smp_processor_id() };
	struct cpu_state *here = cpu_at(event.victim);

	if (!here || !here->flushed || !here->entered || !armed || (by_cpu && !here->chosen) ||
	    !in_scope(bpf_get_current_task_btf()))
		return 0;
	event.entered = here->entered;
	event.left = bpf_ktime_get_ns();
	event.victim_slot = count_victim(context, here, event.left - event.entered);
	emit(here, &event);
	return 0;
}

SEC("tp_btf/call_function_single_entry")
int single_entry(void)
{
	return enter_vector();
}

SEC("tp_btf/call_function_single_exit")
int single_exit(void *context)
{
	return leave_vector(context);
}

SEC("tp_btf/call_function_entry")
int many_entry(void)
{
	return enter_vector();
}

SEC("tp_btf/call_function_exit")
int many_exit(void *context)
{
	return leave_vector(context);
}

/* The scope */

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *args)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	__u32 pid = visible_id(child);

	if (!pid || child->pid != child->tgid)
		return 0;
	if (is_followed(parent))
		__sync_fetch_and_or(followed_word(pid), 1ULL << pid % 64);
	else
		__sync_fetch_and_and(followed_word(pid), ~(1ULL << pid % 64));
	return 0;
}

/* These two are never attached. The loader runs them itself. */

SEC("raw_tp")
int learn_namespace(void)
{
	struct pid *pid = bpf_get_current_task_btf()->thread_pid;

	pid_level = pid->level;
	pid_namespace = (__u64)upid_at(pid, pid_level).ns;
	return 0;
}

SEC("raw_tp")
int name_address(__u64 *args)
{
	BPF_SNPRINTF(symbol, sizeof(symbol), "%ps", args[0]);
	return 0;
}
