/* SPDX-License-Identifier: MIT */
#include "intercept/dispatch.h"

#include "intercept/bypass.h"
#include "intercept/config.h"
#include "intercept/far/holders.h"
#include "intercept/far/mappings.h"
#include "intercept/far/process.h"
#include "intercept/forks.h"
#include "intercept/threads.h"
#include "intercept/untouched.h"
#include "lazy/mapping.h"
#include "lazy/process.h"
#include "sys/memory.h"

#include <linux/mempolicy.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/shm.h>
#include <sys/socket.h>

/* Calls on ranges */

static enum free_policy policy_after(enum vm_effect effect)
{
	if (effect < VM_LABEL)
		return POLICY_REUSE;
	return effect < VM_PROTECT ? POLICY_LABELLED
	       : effect < VM_LOCK  ? POLICY_BATCH
				   : POLICY_SYNC;
}

static bool watches_missing_pages(const long args[6])
{
	struct uffdio_register request = { 0 };

	return os_read_memory(&request, args[2], offsetof(struct uffdio_register, ioctls)) &&
	       request.mode & UFFDIO_REGISTER_MODE_MISSING;
}

static int before_change(struct vm_call call, const long args[6], struct range range,
			 enum free_policy policy)
{
	if (call.effect == VM_WATCH_FAULTS && watches_missing_pages(args))
		untouched_before_register(range);
	if (call.effect == VM_BIND)
		untouched_before_mbind(range, args);
	return lazy_restrict(range, policy);
}

static NOINLINE int before_indirect_changes(struct vm_call call, const long args[6])
{
	enum free_policy policy =
		call.effect == VM_DISCARD ? POLICY_LABELLED : policy_after(call.effect);
	uintptr_t start;
	size_t length;
	int error = 0;

	if (!heaps_get(BLOCKS) && !heaps_get(MAPPINGS))
		return 0;
	for (size_t i = 0; !error && vm_call_range(call, args, i, &start, &length); i++)
		error = before_change(call, args, lazy_pages(start, length), policy);
	return error;
}

static NOINLINE int before_known_change(struct dispatch *it, struct range range)
{
	enum free_policy policy = policy_after(it->call.effect);

	if (it->call.effect == VM_PROTECT)
		return lazy_before_mprotect(it->args[0], it->args[1], (int)it->args[2]);
	if (it->number == SYS_madvise && lazy_saw_advice(range, (int)it->args[2]))
		return 0;
	/* The kernel may drop such a page until it is written, and not every write counts. */
	if (it->call.effect == VM_DISCARD && it->args[2] == MADV_FREE)
		policy = POLICY_LABELLED;
	/* A call that the kernel lacks or denies changes nothing, so wait and see. */
	it->follow_up = it->call.effect > VM_PROTECT && lazy_is_plain(range);
	return before_change(it->call, it->args, range, it->follow_up ? POLICY_LABELLED : policy);
}

static ALWAYS_INLINE int before_changes(struct dispatch *it)
{
	const long *operand = &it->args[it->call.first];
	struct range range;

	if (it->call.operand != VM_RANGE)
		return before_indirect_changes(it->call, it->args);
	if (it->call.effect == VM_PROTECT && unlikely(!(~operand[2] & (PROT_WRITE | PROT_EXEC))))
		bypass_check_patch(operand[0], operand[1]);
	range = lazy_pages(operand[0], operand[1]);
	if (likely(!lazy_concerns(BLOCKS, range) && !lazy_concerns(MAPPINGS, range)))
		return 0;
	return before_known_change(it, range);
}

/* Returns true if the madvise() is done. */
static ALWAYS_INLINE bool advise_in_place(struct vm_call call, const long args[6])
{
	enum lazy_counter outcome = ADVICE_OTHER;

	if (call.effect == VM_DISCARD && lazy_config.in_place)
		outcome = lazy_advise_in_place(args[0], args[1], (int)args[2]);
	else if (call.effect == VM_DISCARD)
		outcome = lazy_config.not_asked ? ADVICE_OFF : ADVICE_STOPPED;
	lazy_count(outcome, 1);
	return outcome == COUNT_IN_PLACE;
}

/* A segment's size is not among the arguments, so make way for any. */
static int before_attach(const long args[6])
{
	if (!args[1])
		return 0;
	return lazy_restrict(lazy_pages(args[1], SIZE_MAX),
			     args[2] & SHM_REMAP ? POLICY_UNTRACKED : POLICY_REUSE);
}

/* A program that goes round libc's wrappers wants the kernel, and gets it. */
static NOINLINE long change_mapping(enum vm_effect effect, const long args[6])
{
	if (effect == VM_MAP)
		return WITH_FAR ? far_program_mmap(args, false) : lazy_mmap(args, true);
	return effect == VM_UNMAP ? lazy_munmap(args[0], args[1], !WITH_FAR) : lazy_mremap(args);
}

/* Calls on the process */

static void before_filter(long number, const long args[6])
{
	/* libseccomp probes with no program. */
	if (WITH_FAR && args[2] && (number != SYS_seccomp || args[0] == SECCOMP_SET_MODE_FILTER))
		far_before_filter(number == SYS_seccomp && args[1] & SECCOMP_FILTER_FLAG_TSYNC);
	config_before_filter();
}

static NOINLINE void before_call(struct vm_call call, long number, const long args[6])
{
	enum vm_effect effect = call.effect;

	if (effect == VM_LOCK_ALL)
		lazy_pass_everything(PASS_LOCKED);
	else if (effect == VM_PIN_PAGES)
		bypass_saw_page_pins();
	else if (effect == VM_OPEN_USERFAULTFD) /* it must hear of each first touch */
		lazy_pass_everything(PASS_KIND);
	else if (effect == VM_LOCK_FILE)
		lazy_saw_file_lock((int)args[0]);
	else if (effect == VM_FILTER_CALLS)
		before_filter(number, args);
	else if (effect == VM_UNSHARE) /* the reclaimer would share them with whoever starts it */
		lazy_give_up_reclaimer();
	else if (effect == VM_FORK)
		before_fork();
	else if (effect == VM_END_THREAD)
		threads_before_exit();
}

static void saw_descriptor(int fd)
{
	lazy_saw_file_lock(fd);
	if (WITH_FAR)
		holders_saw_descriptor(fd);
}

static void saw_message(struct msghdr *message)
{
	for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part;
	     part = CMSG_NXTHDR(message, part)) {
		const int *fds = (void *)CMSG_DATA(part);

		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= part->cmsg_len; i++)
			saw_descriptor(fds[i]);
	}
}

/* Pointers are followed only here, once the kernel has found them good. */
static void after_success(enum vm_effect effect, long number, const long args[6], long result)
{
	if (effect == VM_RECEIVE_MESSAGE)
		saw_message((struct msghdr *)args[1]);
	else if (effect == VM_RECEIVE_DESCRIPTOR)
		saw_descriptor((int)result);
	else if (WITH_FAR && effect == VM_DIRECT_IO)
		holders_saw_descriptor((int)(number == SYS_fcntl ? args[0] : result));
	else if (effect == VM_SET_NUMA_POLICY)
		lazy_saw_numa_policy((int)args[0] == MPOL_DEFAULT);
	else if (effect == VM_LIMIT && (number != SYS_prlimit64 || args[2]))
		lazy_saw_resource_limit();
	for (long i = 0; effect == VM_RECEIVE_MESSAGES && i < result; i++)
		saw_message(&((struct mmsghdr *)args[1])[i].msg_hdr);
}

bool dispatch_before(struct dispatch *it)
{
	enum vm_effect effect = it->call.effect;

	if (WITH_FAR && effect != VM_MAP && far_program_call(it->call, it->args, &it->result))
		return true;
	if (it->number == SYS_madvise && advise_in_place(it->call, it->args))
		return true;
	if (effect > VM_ATTACH) {
		before_call(it->call, it->number, it->args);
		it->follow_up = true;
		return false;
	}
	/* Nothing is held then, and our records may be wrong. */
	if (unlikely(bypassed))
		return false;
	if (effect >= VM_MAP && effect != VM_ATTACH) {
		it->result = change_mapping(effect, it->args);
		return true;
	}
	it->result = effect < VM_MAP ? before_changes(it) : before_attach(it->args);
	return it->result;
}

long dispatch_after(struct dispatch *it, long result)
{
	enum vm_effect effect = it->call.effect;
	const long *range = &it->args[it->call.first];

	if (effect == VM_FORK) {
		after_fork(!result);
	} else if (effect > VM_ATTACH) {
		if (result != -1)
			after_success(effect, it->number, it->args, result);
	} else if (effect != VM_NONE) {
		if (result == -1 && !bypassed)
			result = os_to_libc(lazy_retry(it->number, it->args, -errno));
		if (it->follow_up &&
		    (result != -1 || (errno != EINVAL && errno != ENOSYS && errno != EPERM)))
			lazy_restrict(lazy_pages(range[0], range[1]), policy_after(effect));
	}
	return result;
}
