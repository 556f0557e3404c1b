/* SPDX-License-Identifier: MIT */
/* The pager's descriptors, and its calls on them. */
#include "far/kernel.h"
#include "sys/clock.h"
#include "sys/features.h"
#include "sys/uffd.h"

#include <linux/close_range.h>
#include <linux/mempolicy.h>
#include <sys/ioctl.h>
#include <sys/select.h>

#define MOVE_TRIES 3

static struct uffdio_range uffd_range(const struct pager *pager, uint64_t start, uint64_t end)
{
	return (struct uffdio_range){ bytes_of(pager, start), bytes_of(pager, end - start) };
}

static int register_range(int fd, struct uffdio_range range, bool track_writes)
{
	struct uffdio_register request = { range,
					   UFFDIO_REGISTER_MODE_MISSING |
						   (track_writes ? UFFDIO_REGISTER_MODE_WP : 0),
					   0 };

	return (int)os_syscall(SYS_ioctl, fd, UFFDIO_REGISTER, &request);
}

bool kernel_detects_pins(void)
{
	return os_feature_allowed(OS_UFFD_MOVE) && os_uffd_works(true, UFFD_FEATURE_MOVE);
}

/* The two calls of migrate() in pins.c, on an empty range. */
static bool can_migrate(void)
{
	return os_feature_allowed(OS_MIGRATION) &&
	       !os_syscall(SYS_madvise, 0, 0, ADVICE_POPULATE_WRITE) &&
	       !os_syscall(SYS_mbind, 0, 0, MPOL_LOCAL, NULL, 0, MPOL_MF_MOVE | MPOL_MF_STRICT);
}

/* Tries the newer calls on the wakeup page, before that is put to its own use. */
static int probe(struct pager *pager)
{
	uint64_t page = (uintptr_t)pager->wakeup_page >> pager->shift;

	if (kernel_is_ours(pager, page, page + 1))
		return give_reason(&pager->message, -ENOTSUP,
				   "far memory needs UFFDIO_CONTINUE (Linux 5.14 has it)");
	pager->tracks_writes =
		os_feature_allowed(OS_UFFD_WP) &&
		!register_range(pager->uffd, uffd_range(pager, page, page + 1), true) &&
		!kernel_unregister(pager, page, page + 1);
	pager->move_uffd = -1;
	if (!kernel_detects_pins()) {
		pager->migrates = pager->config.is_transparent;
		return !pager->migrates || can_migrate()
			       ? 0
			       : give_reason(&pager->message, -ENOTSUP,
					     "far memory cannot find pinned pages; it needs "
					     "UFFDIO_MOVE (Linux 6.8), or Linux 5.14 and mbind");
	}
	/* With SIGBUS, a debugger or mlockall() that touches the target waits for nobody. */
	pager->move_uffd = os_uffd_open(true, UFFD_FEATURE_MOVE | UFFD_FEATURE_SIGBUS);
	return pager->move_uffd >= 0
		       ? 0
		       : give_reason(&pager->message, pager->move_uffd, "userfaultfd: %s",
				     os_error_text(-pager->move_uffd));
}

/*
 * The thread gets a table of descriptors to itself. So the program cannot close ours, and a child
 * does not inherit the store.
 */
int kernel_open(struct pager *pager)
{
	long error = os_syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE);

	if (error)
		return give_reason(&pager->message, -ENOTSUP,
				   "far memory needs Linux 5.14; close_range: %s",
				   os_error_text((int)-error));
	/* What a library prints must not go to the store, so the standard three are taken first. */
	for (int fd = 0; fd <= 3; fd++)
		pager->empty_file = (int)os_syscall(SYS_memfd_create, "ecotlb-far", MFD_CLOEXEC);
	if (pager->empty_file < 0)
		return give_reason(&pager->message, pager->empty_file, "memfd_create: %s",
				   os_error_text(-pager->empty_file));
	pager->uffd = os_uffd_open(false, 0);
	pager->user_mode_only = pager->uffd < 0;
	if (pager->user_mode_only)
		pager->uffd = os_uffd_open(true, 0);
	if (pager->uffd < 0 || (pager->user_mode_only && pager->config.is_transparent))
		return give_reason(&pager->message, -EPERM, "userfaultfd is %s; " GRANT_USERFAULTFD,
				   pager->uffd < 0 ? "denied"
						   : "limited to user mode, so system calls on "
						     "evicted pages would fail");
	error = probe(pager);
	if (error)
		return (int)error;
	pager->wakeup_uffd = os_uffd_open(pager->user_mode_only, UFFD_FEATURE_EVENT_REMOVE);
	error = pager->wakeup_uffd < 0
			? pager->wakeup_uffd
			: register_range(pager->wakeup_uffd,
					 (struct uffdio_range){ (uintptr_t)pager->wakeup_page,
								bytes_of(pager, 1) },
					 false);
	return error ? give_reason(&pager->message, (int)error, "userfaultfd: %s",
				   os_error_text((int)-error))
		     : 0;
}

int kernel_register(struct pager *pager, uint64_t start, uint64_t end)
{
	return register_range(pager->uffd, uffd_range(pager, start, end), pager->tracks_writes);
}

int kernel_unregister(struct pager *pager, uint64_t start, uint64_t end)
{
	struct uffdio_range range = uffd_range(pager, start, end);

	return (int)os_syscall(SYS_ioctl, pager->uffd, UFFDIO_UNREGISTER, &range);
}

/* Anonymous memory refuses this call with EINVAL, but only after the checks that we want. */
bool kernel_is_ours(struct pager *pager, uint64_t start, uint64_t end)
{
	struct uffdio_continue request = { uffd_range(pager, start, end), 0, 0 };

	return os_syscall(SYS_ioctl, pager->uffd, UFFDIO_CONTINUE, &request) != -ENOENT;
}

long kernel_fill(struct pager *pager, uint64_t start, const void *data, uint64_t pages,
		 bool protect)
{
	struct uffdio_copy copy = { bytes_of(pager, start), (uintptr_t)data, bytes_of(pager, pages),
				    protect ? UFFDIO_COPY_MODE_WP : 0, 0 };
	long error = os_syscall(SYS_ioctl, pager->uffd, UFFDIO_COPY, &copy);

	return copy.copy > 0 ? copy.copy >> pager->shift : error;
}

int kernel_unprotect(struct pager *pager, uint64_t start, uint64_t end)
{
	struct uffdio_writeprotect request = { uffd_range(pager, start, end), 0 };

	return (int)os_syscall(SYS_ioctl, pager->uffd, UFFDIO_WRITEPROTECT, &request);
}

int kernel_register_target(struct pager *pager, void *address, size_t length)
{
	return register_range(pager->move_uffd, (struct uffdio_range){ (uintptr_t)address, length },
			      false);
}

uint64_t kernel_move(struct pager *pager, char *to, char *from, uint64_t pages)
{
	uint64_t done = 0;

	for (int failures = 0; done < pages && failures < MOVE_TRIES;) {
		struct uffdio_move move = { (uintptr_t)to + bytes_of(pager, done),
					    (uintptr_t)from + bytes_of(pager, done),
					    bytes_of(pager, failures ? 1 : pages - done), 0, 0 };
		long error = os_syscall(SYS_ioctl, pager->move_uffd, UFFDIO_MOVE, &move);

		/* A failed call may have moved pages that it did not count. Their targets exist. */
		if (move.move > 0 || error == -EEXIST) {
			done += move.move > 0 ? (uint64_t)move.move >> pager->shift : 1;
			failures = 0;
		} else {
			failures++;
		}
	}
	return done;
}

void kernel_wake(struct pager *pager, uint64_t start, uint64_t end)
{
	struct uffdio_range range = uffd_range(pager, start, end);

	os_syscall(SYS_ioctl, pager->uffd, UFFDIO_WAKE, &range);
}

long kernel_map_empty_file(struct pager *pager, void *address, size_t length, int prot, int flags)
{
	return os_syscall(SYS_mmap, address, length, prot, MAP_PRIVATE | MAP_NORESERVE | flags,
			  pager->empty_file);
}

void kernel_wait(struct pollfd *polls, unsigned count, uint64_t timeout)
{
	struct timespec time = os_timespec(timeout);
	struct timespec *limit = timeout == OS_NO_DEADLINE ? NULL : &time;
	fd_set readable = { 0 }, writable = { 0 };

	if (os_syscall(SYS_ppoll, polls, count, limit) != -EINVAL)
		return;
	/* A sandbox has cut RLIMIT_NOFILE, which select() ignores. Our descriptors are low ones. */
	for (unsigned i = 0; i < count; i++) {
		if (polls[i].fd >= 0 && polls[i].events & POLLIN)
			FD_SET(polls[i].fd, &readable);
		if (polls[i].fd >= 0 && polls[i].events & POLLOUT)
			FD_SET(polls[i].fd, &writable);
	}
	if (os_syscall(SYS_pselect6, FD_SETSIZE, &readable, &writable, NULL, limit) <= 0)
		return;
	for (unsigned i = 0; i < count; i++) {
		if (polls[i].fd >= 0)
			polls[i].revents =
				(short)((FD_ISSET(polls[i].fd, &readable) ? POLLIN : 0) |
					(FD_ISSET(polls[i].fd, &writable) ? POLLOUT : 0));
	}
}
