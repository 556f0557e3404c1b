/* SPDX-License-Identifier: MIT */
#include "vm/calls.h"

#include "sys/call.h"
#include "sys/memory.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define SET_VMA 0x53564d41
#define USERFAULTFD_DEVICE_NEW _IO(0xaa, 0)

/* Matches the low halves of two neighbouring arguments. The last case of a list matches all. */
struct match {
	uint64_t mask;
	uint64_t value;
	enum vm_effect effect;
};

/* clang-format off */
#define IS(value, effect) { UINT32_MAX, (uint32_t)(value), effect }
#define ARE(value, next, effect) { UINT64_MAX, (uint64_t)(next) << 32 | (value), effect }
#define HAS(flag, effect) { flag, flag, effect }
#define DRIVER(type) { _IOC_TYPEMASK << _IOC_TYPESHIFT, (type) << _IOC_TYPESHIFT, VM_PIN_PAGES }
#define OTHERWISE(effect) { 0, 0, effect }

static const struct match advice[] = {
	IS(MADV_DONTNEED, VM_DISCARD), IS(MADV_FREE, VM_DISCARD),
	IS(ADVICE_DONTNEED_LOCKED, VM_DISCARD),
	IS(MADV_WILLNEED, VM_PREFETCH),
	IS(MADV_COLD, VM_ACCESS), IS(MADV_PAGEOUT, VM_ACCESS),
	IS(ADVICE_POPULATE_READ, VM_ACCESS), IS(ADVICE_POPULATE_WRITE, VM_ACCESS),
	IS(MADV_HUGEPAGE, VM_PAGING_HINT), IS(MADV_RANDOM, VM_PAGING_HINT),
	IS(MADV_NORMAL, VM_LABEL), IS(MADV_SEQUENTIAL, VM_LABEL), IS(MADV_NOHUGEPAGE, VM_LABEL),
	IS(MADV_MERGEABLE, VM_LABEL), IS(MADV_UNMERGEABLE, VM_LABEL),
	IS(MADV_DONTDUMP, VM_LABEL), IS(MADV_DODUMP, VM_LABEL),
	IS(MADV_REMOVE, VM_LABEL), IS(ADVICE_COLLAPSE, VM_LABEL),
	OTHERWISE(VM_ALTER)
}, ioctls[] = {
	IS(UFFDIO_REGISTER, VM_WATCH_FAULTS),
	IS(UFFDIO_API, VM_OPEN_USERFAULTFD), IS(USERFAULTFD_DEVICE_NEW, VM_OPEN_USERFAULTFD),
	/* RDMA; VFIO and iommufd; DRM; V4L2; vhost */
	DRIVER(0x1b), DRIVER(';'), DRIVER('d'), DRIVER('V'), DRIVER(0xaf),
	OTHERWISE(VM_NONE)
}, fcntls[] = {
	IS(F_OFD_SETLK, VM_LOCK_FILE), IS(F_OFD_SETLKW, VM_LOCK_FILE), IS(F_SETLEASE, VM_LOCK_FILE),
	{ (uint64_t)O_DIRECT << 32 | UINT32_MAX, (uint64_t)O_DIRECT << 32 | F_SETFL, VM_DIRECT_IO },
	OTHERWISE(VM_NONE)
}, prctls[] = {
	IS(SET_VMA, VM_LABEL), IS(PR_SET_SECCOMP, VM_FILTER_CALLS), OTHERWISE(VM_NONE)
}, socket_options[] = {
	IS(SOL_XDP, VM_PIN_PAGES), ARE(SOL_SOCKET, SO_ZEROCOPY, VM_PIN_PAGES), OTHERWISE(VM_NONE)
}, send_flags[] = {
	/* The option may have been set by the process that the socket came from. */
	HAS(MSG_ZEROCOPY, VM_PIN_PAGES), OTHERWISE(VM_NONE)
}, open_flags[] = {
	HAS(O_DIRECT, VM_DIRECT_IO), OTHERWISE(VM_NONE)
}, clone_flags[] = {
	HAS(CLONE_VM, VM_NONE), OTHERWISE(VM_FORK)
}, resources[] = {
	IS(RLIMIT_AS, VM_LIMIT), IS(RLIMIT_DATA, VM_LIMIT), IS(RLIMIT_NPROC, VM_LIMIT),
	OTHERWISE(VM_NONE)
};

#define RANGE(first) VM_RANGE, first
#define VECTOR(first) VM_RANGE_VECTOR, first
#define NO_RANGE VM_NO_RANGE, 0
#define DOES(effect, operand) { { effect, operand }, 0, NULL }
#define BY_ARGUMENT(selector, cases, ...) { { VM_NONE, __VA_ARGS__ }, selector, cases }

static const struct row {
	struct vm_call call;
	unsigned selector; /* the argument that the cases look at */
	const struct match *cases;
} table[] = {
	[SYS_mmap]                   = DOES(VM_MAP, RANGE(0)),
	[SYS_munmap]                 = DOES(VM_UNMAP, RANGE(0)),
	[SYS_mremap]                 = DOES(VM_REMAP, RANGE(0)),
	[SYS_shmat]                  = DOES(VM_ATTACH, NO_RANGE),
	[SYS_mprotect]               = DOES(VM_PROTECT, RANGE(0)),
	[SYS_pkey_mprotect]          = DOES(VM_ALTER, RANGE(0)),
	[SYS_mbind]                  = DOES(VM_BIND, RANGE(0)),
	[NR_SET_MEMPOLICY_HOME_NODE] = DOES(VM_ALTER, RANGE(0)),
	[SYS_msync]                  = DOES(VM_ACCESS, RANGE(0)),
	[SYS_mincore]                = DOES(VM_ACCESS, RANGE(0)),
	[SYS_process_vm_readv]       = DOES(VM_ACCESS, VECTOR(3)),
	[SYS_munlock]                = DOES(VM_ACCESS, RANGE(0)),
	[SYS_mlock]                  = DOES(VM_LOCK, RANGE(0)),
	[SYS_mlock2]                 = DOES(VM_LOCK, RANGE(0)),
	[SYS_remap_file_pages]       = DOES(VM_LOCK, RANGE(0)),
	[NR_MSEAL]                   = DOES(VM_LOCK, RANGE(0)),
	[SYS_madvise]                = BY_ARGUMENT(2, advice, RANGE(0)),
	[SYS_process_madvise]        = BY_ARGUMENT(3, advice, VECTOR(1)),
	[SYS_prctl]                  = BY_ARGUMENT(0, prctls, RANGE(2)),
	[SYS_ioctl]                  = BY_ARGUMENT(1, ioctls, VM_RANGE_STRUCT, 2),
	[SYS_mlockall]               = DOES(VM_LOCK_ALL, NO_RANGE),
	[SYS_userfaultfd]            = DOES(VM_OPEN_USERFAULTFD, NO_RANGE),
	[SYS_vmsplice]               = DOES(VM_PIN_PAGES, NO_RANGE),
	[SYS_io_setup]               = DOES(VM_PIN_PAGES, NO_RANGE),
	[SYS_io_submit]              = DOES(VM_PIN_PAGES, NO_RANGE),
	[SYS_io_uring_setup]         = DOES(VM_PIN_PAGES, NO_RANGE),
	[SYS_io_uring_enter]         = DOES(VM_PIN_PAGES, NO_RANGE),
	[SYS_io_uring_register]      = DOES(VM_PIN_PAGES, NO_RANGE),
	[SYS_setsockopt]             = BY_ARGUMENT(1, socket_options, NO_RANGE),
	[SYS_sendmsg]                = BY_ARGUMENT(2, send_flags, NO_RANGE),
	[SYS_sendto]                 = BY_ARGUMENT(3, send_flags, NO_RANGE),
	[SYS_sendmmsg]               = BY_ARGUMENT(3, send_flags, NO_RANGE),
	[SYS_openat]                 = BY_ARGUMENT(2, open_flags, NO_RANGE),
	[SYS_openat2]                = DOES(VM_DIRECT_IO, NO_RANGE), /* its flags are in memory */
	[SYS_open_by_handle_at]      = BY_ARGUMENT(2, open_flags, NO_RANGE),
	[SYS_fcntl]                  = BY_ARGUMENT(1, fcntls, NO_RANGE),
	[SYS_flock]                  = DOES(VM_LOCK_FILE, NO_RANGE),
	[SYS_recvmsg]                = DOES(VM_RECEIVE_MESSAGE, NO_RANGE),
	[SYS_recvmmsg]               = DOES(VM_RECEIVE_MESSAGES, NO_RANGE),
	[SYS_pidfd_getfd]            = DOES(VM_RECEIVE_DESCRIPTOR, NO_RANGE),
	[SYS_setrlimit]              = BY_ARGUMENT(0, resources, NO_RANGE),
	[SYS_prlimit64]              = BY_ARGUMENT(1, resources, NO_RANGE),
	[SYS_set_mempolicy]          = DOES(VM_SET_NUMA_POLICY, NO_RANGE),
	[SYS_seccomp]                = DOES(VM_FILTER_CALLS, NO_RANGE),
	[SYS_unshare]                = DOES(VM_UNSHARE, NO_RANGE),
	[SYS_setns]                  = DOES(VM_UNSHARE, NO_RANGE),
	[SYS_clone]                  = BY_ARGUMENT(0, clone_flags, NO_RANGE),
	/* Through syscall(), it cannot share memory and survive. */
	[SYS_clone3]                 = DOES(VM_FORK, NO_RANGE),
	[SYS_exit]                   = DOES(VM_END_THREAD, NO_RANGE),
#ifdef SYS_fork
	[SYS_fork]                   = DOES(VM_FORK, NO_RANGE),
	[SYS_open]                   = BY_ARGUMENT(1, open_flags, NO_RANGE),
#endif
};
/* clang-format on */

struct vm_call vm_decode(long number, const long args[6])
{
	static const struct row none;
	const struct row *row = (size_t)number < ARRAY_SIZE(table) ? &table[number] : &none;
	const struct match *match = row->cases;
	struct vm_call call = row->call;

	if (match) {
		uint64_t pair = (uint32_t)args[row->selector] | (uint64_t)args[row->selector + 1]
									<< 32;

		while ((pair & match->mask) != match->value)
			match++;
		call.effect = match->effect;
	}
	return call;
}

bool vm_must_be_seen(long number)
{
	struct vm_call call = vm_decode(number, (const long[6]){ 0 });

	/* Those that matter only for rare arguments, such as ioctl, are left out; fcntl is not. */
	if (number == SYS_fcntl)
		return true;
	return call.effect != VM_NONE &&
	       (call.effect <= VM_PIN_PAGES || call.effect == VM_OPEN_USERFAULTFD ||
		call.effect == VM_LOCK_FILE || call.effect == VM_FORK);
}

bool vm_call_range(struct vm_call call, const long args[6], size_t index, uintptr_t *start,
		   size_t *length)
{
	const long *operand = &args[call.first];
	size_t count = call.operand == VM_RANGE_VECTOR ? (size_t)operand[1] : !!call.operand;
	long pair[2] = { operand[0], operand[1] };

	if (index >= count || count > UIO_MAXIOV ||
	    (call.operand != VM_RANGE &&
	     !os_read_memory(pair, (uintptr_t)operand[0] + index * sizeof(pair), sizeof(pair))))
		return false;
	*start = (uintptr_t)pair[0];
	*length = (size_t)pair[1];
	return true;
}
