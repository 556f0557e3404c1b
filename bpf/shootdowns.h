/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Part of profile.bpf.c: follows each shootdown from its sender to its victims.
 *
 *   tlb_flush, a send  ->  csd_queue_cpu, for each victim  ->  csd_function_entry and _exit there
 *                  by the CPU                             by the csd
 *
 * Where it can, the sender puts its counting off until its own flush, when it would only be waiting
 * for its victims.
 */
#ifndef ECOTLB_BPF_SHOOTDOWNS_H
#define ECOTLB_BPF_SHOOTDOWNS_H

#include "samples.h"
#include "steps.h"

/* The sender */

static __always_inline __u32 count_request(void *context, struct task_struct *task,
					   struct cpu_state *here, __u64 pages)
{
	struct origin origin = { 0 };
	struct slot *slot;
	__u32 index;

	find_origin(context, task, &origin, with_stacks);
	if (with_stacks && !in_scope(task))
		origin.args.traits |= TRAIT_FOREIGN;
	index = slot_for(context, here, &origin);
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
	if (with_stacks) {
		struct thread *thread = find_thread(task, false);

		/* Reclaim within the call has a slot of its own. */
		if (thread && !(task->flags & PF_MEMALLOC))
			thread->slot = index;
		sample_if_due(context, here, slot, index, true);
	}
	publish(slot);
	return index;
}

/* These calls change the task's own mappings, so its own CPU is sure to be among those flushed. */
static __always_inline bool may_put_off(struct task_struct *task, struct pt_regs *regs)
{
	enum direct_call call = call_of(task, regs);

	return joined && !by_cpu && own_flush_seen && call != CALL_INDIRECT && call != CALL_EXIT;
}

/* Whether requests from outside the scope count when they interrupt a task inside it. */
static __always_inline bool takes_foreign(void)
{
	return joined && with_stacks && by_pid;
}

/* There is no slot yet, so a rare call site beside a storm is told by its own rough count. */
static __always_inline __u8 weight_of_next(struct cpu_state *here, struct task_struct *task,
					   struct pt_regs *regs)
{
	__u64 caller = 0, *count;

	if (here->requests < STORM_REQUESTS || events_left > 0)
		return 1;
	if (with_stacks)
		bpf_probe_read_user(&caller, sizeof(caller), (void *)regs->sp);
	caller = mix(mix(mix(task->pid, regs->orig_ax), caller), 0);
	count = &here->callers[caller % RECENT_SLOTS];
	if (*count >> 8 != caller >> 8)
		*count = caller >> 8 << 8;
	if ((__u8)*count < STORM_REQUESTS) {
		++*count;
		return 1;
	}
	here->stormy = 1;
	return mix(mix(0, ++here->serial), 0) % STORM_WEIGHT ? 0 : STORM_WEIGHT;
}

static __always_inline void send(void *context, struct cpu_state *here, __u64 pages)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct open_request request = { .pages = pages, .first_victim = NO_VICTIM };
	__u32 cpu = bpf_get_smp_processor_id();

	here->any_request = 1;
	if (!in_scope(task)) {
		if (!takes_foreign())
			return;
		request.weight = 1;
		request.sent = armed; /* adopt() reads the clock */
	} else if (*(volatile bool *)&armed) {
		struct pt_regs *regs = regs_of(task);

		request.put_off = may_put_off(task, regs);
		if (!request.put_off && is_chosen(cpu))
			request.slot = count_request(context, task, here, pages);
		request.weight = request.put_off ? weight_of_next(here, task, regs) : 1;
		request.sent = request.weight ? bpf_ktime_get_ns() : here->serial;
	}
	request.owner = task->pid;
	request.preemptions = task->nivcsw;
	here->request = request;
	if (!joined && request.slot)
		emit(here, &(struct event_record){
				   .slot = request.slot, .sender = cpu, .sent = request.sent });
}

SEC("tp_btf/tlb_flush")
int on_flush(__u64 *args)
{
	int reason = (int)args[0];
	struct cpu_state *here;

	if (is_stepping())
		step_flush(reason, args[1]);
	if (reason != REMOTE_SEND_IPI &&
	    (joined || (reason != REMOTE_SHOOTDOWN && reason != REMOTE_WRONG_CPU)))
		return 0;
	here = cpu_at(bpf_get_smp_processor_id());
	if (here && reason == REMOTE_SEND_IPI)
		send(args, here, args[1]);
	else if (here)
		here->flushing = 1;
	return 0;
}

/* By name, since /proc/kallsyms may hide the address. */
static __noinline bool learn_flush_function(__u64 function)
{
	static const char wanted[] = "flush_tlb_func";
	char name[sizeof(wanted) + 1];

	if (BPF_SNPRINTF(name, sizeof(name), "%ps", function) < (long)sizeof(wanted) ||
	    bpf_strncmp(name, sizeof(wanted) - 1, wanted))
		return false;
	flush_function = function;
	return true;
}

static __always_inline bool is_flush_function(__u64 function)
{
	return flush_function ? function == flush_function : learn_flush_function(function);
}

static __always_inline void launch(struct cpu_state *here, __u32 sender, __u32 victim, __u64 csd)
{
	__u64 *known = csd_at(sender, victim);
	struct flight *flight = flight_at(sender, victim), *first;
	struct open_request *request = &here->request;

	if (!flight || !known)
		return;
	if (*known != csd) {
		if (bpf_map_update_elem(&sender_by_csd, &csd, &sender, BPF_ANY)) {
			add(here->drops[DROP_FLIGHT], 1);
			return;
		}
		*known = csd;
	}
	if (request->first_victim == NO_VICTIM)
		request->first_victim = victim;
	/* Queueing the csd publishes these to on_handler_exit(). */
	flight->sent = request->sent;
	flight->active = 1 + request->weight;
	flight->first_victim = request->first_victim;
	flight->slot = request->slot;
	flight->outstanding = 1;
	flight->waited = 0;
	first = request->first_victim == victim ? NULL : flight_at(sender, request->first_victim);
	if (first)
		add(first->outstanding, 1);
}

/*
 * For a request that has no slot yet: only now has it passed the CPU filter, or its sender has been
 * preempted since, and may be on another CPU. It is counted only in the first case.
 */
static __noinline void adopt(void *context, struct cpu_state *here, bool counted)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct origin origin = { 0 };
	struct slot *slot;

	if (!counted) {
		here->request.slot = count_request(context, task, here, here->request.pages);
	} else {
		find_origin(context, task, &origin, with_stacks);
		here->request.slot = slot_for(context, here, &origin);
		slot = slot_at(here->request.slot);
		if (slot)
			publish(slot);
	}
	here->request.sent = bpf_ktime_get_ns();
}

/* A flush that names no address space is of every one, as reclaim's are. */
static __always_inline bool flushes_watched(__u32 victim, __u64 csd)
{
	struct cpu_state *there = cpu_at(victim);
	struct flush_tlb_info *info;
	__u64 mm;

	if (!takes_foreign() || !there || !there->watched_mm)
		return false;
	info = BPF_CORE_READ((struct __call_single_data *)csd, info);
	mm = (__u64)BPF_CORE_READ(info, mm);
	return !mm || mm == there->watched_mm;
}

/*
 * The csd events are taken raw. With their types, 6.12 refuses to read the function, and 7.3 takes
 * it that there always is a csd.
 */
SEC("raw_tp/csd_queue_cpu")
int on_queue(__u64 *args)
{
	__u32 sender = bpf_get_smp_processor_id(), victim = args[0];
	struct cpu_state *here = cpu_at(sender);
	struct task_struct *task;
	struct open_request *request;
	bool matches;

	if (!here || !is_flush_function(args[2]))
		return 0;
	task = bpf_get_current_task_btf();
	request = &here->request;
	matches = request->owner == task->pid && victim >= request->next_victim;
	if (!in_scope(task) && !(matches && flushes_watched(victim, args[3])))
		return 0;
	if (!matches) {
		*request = (struct open_request){ .owner = task->pid,
						  .preemptions = task->nivcsw,
						  .sent = armed ? bpf_ktime_get_ns() : 0,
						  .weight = 1,
						  .first_victim = NO_VICTIM };
		request->put_off = request->sent && may_put_off(task, regs_of(task));
		add(here->drops[DROP_REQUEST], request->sent != 0);
	}
	/* The time that it spent off the CPU is not the shootdown's. */
	if (request->preemptions != (__u32)task->nivcsw && request->sent && request->weight &&
	    !request->next_victim)
		request->sent = bpf_ktime_get_ns();
	request->next_victim = victim + 1;
	if (!request->sent || (!is_chosen(sender) && !is_chosen(victim)))
		return 0;
	if (!request->slot && !request->put_off)
		adopt(args, here, !matches && is_chosen(sender));
	step_interrupt(here, task);
	launch(here, sender, victim, args[3]);
	return 0;
}

#define move(to, from) add(to, __sync_lock_test_and_set(&(from), 0))

static __always_inline void hand_over(struct flight *first, struct slot *slot)
{
	move(slot->interrupts, first->interrupts);
	move(slot->handler_ns, first->handler_ns);
	move(slot->wait_ns, first->wait_ns);
}

static __always_inline void on_own_flush(void *context, struct cpu_state *here, __u32 cpu)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct open_request *request = &here->request;
	struct flight *first;
	struct slot *slot;
	__u32 index;

	if (!own_flush_seen) {
		own_flush_seen = true;
		return;
	}
	if (request->owner != task->pid) {
		if (!armed || !in_scope(task) || !may_put_off(task, regs_of(task)))
			return;
		add(here->drops[DROP_REQUEST], 1);
		*request = (struct open_request){ .put_off = true, .first_victim = NO_VICTIM };
	}
	request->owner = 0;
	if (!request->put_off)
		return;
	index = count_request(context, task, here, request->pages);
	first = request->first_victim == NO_VICTIM ? NULL : flight_at(cpu, request->first_victim);
	slot = slot_at(index);
	if (!first || !slot)
		return;
	/* A full barrier. It pairs with charge(): one of us sees what the other has written. */
	__sync_lock_test_and_set(&first->slot, index);
	if (first->interrupts || first->handler_ns || first->wait_ns) {
		hand_over(first, slot);
		emit(here,
		     &(struct event_record){ .slot = index, .sender = cpu, .sent = request->sent });
	}
}

/* The victim */

static __always_inline __u32 count_victim(void *context, struct cpu_state *here, __u64 ns,
					  __u64 weight)
{
	__u32 index = slot_of_thread(context, here);
	struct slot *slot = slot_at(index);

	add(here->received, 1);
	add(here->handler_ns, ns * weight);
	count_value(HISTOGRAM_HANDLER, ns, weight);
	if (index == SLOT_OVERFLOW) {
		add(here->drops[DROP_SLOT], 1);
	} else if (slot) {
		add(slot->interrupts, 1);
		add(slot->handler_ns, ns * weight);
		publish(slot);
	}
	return index;
}

/* The last victim to finish ends the wait. One may seem the last before the next is queued. */
static __always_inline __u64 end_wait(struct flight *first, __u64 now, __s64 weight)
{
	__u64 wait = now - first->sent, before;

	if (!weight || __sync_fetch_and_add(&first->outstanding, -1) != 1)
		return 0;
	before = __sync_lock_test_and_set(&first->waited, wait);
	if (before)
		count_value(HISTOGRAM_SENDER, before, -weight);
	count_value(HISTOGRAM_SENDER, wait, weight);
	return (wait - before) * weight;
}

/* Charges an interrupt to its sender. Returns the slot, if there is one yet. */
static __always_inline __u32 charge(struct cpu_state *here, struct flight *flight,
				    const struct event_record *event, __u64 weight)
{
	struct flight *first = flight_at(event->sender, flight->first_victim);
	/* A sender that is preempted as it waits leaves that flight to the next. */
	bool current = first && first->sent == flight->sent;
	__u64 wait = current ? end_wait(first, event->left, weight) : 0;
	__u64 handler = (event->left - event->entered) * weight;
	__u32 index = current ? *(volatile __u32 *)&first->slot : SLOT_OVERFLOW;
	struct slot *slot;

	if (!current)
		add(here->drops[DROP_REQUEST], 1);
	if (current && !index) {
		add(first->interrupts, 1);
		add(first->handler_ns, handler);
		add(first->wait_ns, wait);
		index = *(volatile __u32 *)&first->slot; /* pairs with on_own_flush() */
		slot = index ? slot_at(index) : NULL;
		if (slot)
			hand_over(first, slot);
	} else if ((slot = slot_at(index))) {
		add(slot->interrupts, 1);
		add(slot->handler_ns, handler);
		add(slot->wait_ns, wait);
	}
	return index;
}

static __always_inline struct flight *find_flight(struct cpu_state *here, __u32 victim, __u64 csd)
{
	__u64 *known = csd_at(here->last_sender, victim);
	__u32 *sender;

	if (known && *known == csd)
		return flight_at(here->last_sender, victim);
	sender = bpf_map_lookup_elem(&sender_by_csd, &csd);
	if (!sender)
		return NULL;
	here->last_sender = *sender;
	return flight_at(*sender, victim);
}

/* No csd means the sender's own flush. */
SEC("raw_tp/csd_function_entry")
int on_handler_entry(__u64 *args)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct cpu_state *here = cpu_at(cpu);
	struct flight *flight;

	if (!here || !is_flush_function(args[0]))
		return 0;
	if (!args[1]) {
		on_own_flush(args, here, cpu);
		return 0;
	}
	flight = find_flight(here, cpu, args[1]);
	here->flushing = flight ? __sync_lock_test_and_set(&flight->active, 0) : 0;
	if (here->flushing > 1)
		here->entered = bpf_ktime_get_ns();
	return 0;
}

SEC("raw_tp/csd_function_exit")
int on_handler_exit(__u64 *args)
{
	struct event_record event = { .victim = bpf_get_smp_processor_id() };
	struct cpu_state *here = cpu_at(event.victim);
	struct flight *flight;
	__u64 *pair, weight;
	__u32 place;

	if (!here || !here->flushing)
		return 0;
	weight = here->flushing - 1;
	here->flushing = 0;
	event.entered = here->entered;
	event.left = weight ? bpf_ktime_get_ns() : event.entered;
	event.sender = here->last_sender;
	flight = flight_at(event.sender, event.victim);
	if (!flight)
		return 0;
	event.sent = flight->sent;
	event.slot = charge(here, flight, &event, weight);
	count_value(HISTOGRAM_DELIVERY, event.entered > event.sent ? event.entered - event.sent : 0,
		    weight);
	place = pair_index(event.sender, event.victim);
	pair = bpf_map_lookup_elem(&pairs, &place);
	if (pair)
		add(*pair, 1);
	event.victim_slot = count_victim(args, here, event.left - event.entered, weight);
	emit(here, &event);
	return 0;
}

/* Without the csd events: the whole interrupt, of either vector, if a flush ran inside it. */

static __always_inline int enter_vector(void)
{
	struct cpu_state *here = cpu_at(bpf_get_smp_processor_id());

	if (here) {
		here->entered = bpf_ktime_get_ns();
		here->flushing = 0;
	}
	return 0;
}

static __always_inline int leave_vector(void *context)
{
	struct event_record event = { .victim = bpf_get_smp_processor_id() };
	struct cpu_state *here = cpu_at(event.victim);

	if (!here || !here->flushing || !here->entered || !armed || !is_chosen(event.victim) ||
	    !in_scope(bpf_get_current_task_btf()))
		return 0;
	event.entered = here->entered;
	event.left = bpf_ktime_get_ns();
	event.victim_slot = count_victim(context, here, event.left - event.entered, 1);
	step_interrupt(here, bpf_get_current_task_btf());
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

#endif
