/* SPDX-License-Identifier: MIT */
/*
 * qemu-storage-daemon, as an NBD server in front of others. REPLICAS_EXPORT writes to every
 * copy, and reads from the first that works. SECOND_NAME is the same, for a client that is not
 * to count as a user. Each copy can also be read alone, as COPY_NAME.
 */
#ifndef ECOTLB_TOOLS_REPLICAS_DAEMON_H
#define ECOTLB_TOOLS_REPLICAS_DAEMON_H

#include "far/store/copies.h"

#include <sys/types.h>

#define DAEMON_COMMAND "qemu-storage-daemon"
#define SECOND_NAME "second"

struct daemon_copy {
	int fd; /* the daemon never makes another connection in its place */
	const char *export;
};

struct daemon {
	pid_t pid; /* or 0 */
	int monitor;
	unsigned silence; /* the caller counts it up, and daemon_read() clears it */
	size_t length;
	char input[4096];
};

/* What the daemon has said since it was last asked. */
struct daemon_news {
	unsigned failed[MAX_COPIES], failures; /* copies that failed a request, in order */
	bool is_ready, is_unused, has_ended;
};

int daemon_start(struct daemon *daemon, int listener, const struct daemon_copy *copies,
		 unsigned count, uint64_t timeout, struct far_reason *why);
/* When `monitor` is readable. */
struct daemon_news daemon_read(struct daemon *daemon);
/* Makes `monitor` readable, unless the daemon is hung. */
void daemon_ping(struct daemon *daemon);
void daemon_drop_copy(struct daemon *daemon, unsigned index);
/* Ends REPLICAS_EXPORT unless it has a client. Success is reported as `is_unused`. */
void daemon_end_if_unused(struct daemon *daemon);
void daemon_stop(struct daemon *daemon);

#endif
