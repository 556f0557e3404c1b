/* SPDX-License-Identifier: MIT */
/* Keeps the daemon running in front of the servers, and takes away each one that fails. */
#ifndef ECOTLB_TOOLS_REPLICAS_SUPERVISOR_H
#define ECOTLB_TOOLS_REPLICAS_SUPERVISOR_H

#include "connect.h"
#include "daemon.h"
#include "far/store/store.h"

#define PROBE_BYTES 4096

/* A client of one of the daemon's exports. */
struct probe {
	struct store store;	  /* open while it has `kind` */
	struct transfer transfer; /* in use while it has `done` */
	int error;
	uint64_t block[PROBE_BYTES / sizeof(uint64_t)]; /* the first word is a serial number */
};

struct copy {
	const char *uri;
	struct server_address address;
	bool is_lost;

	/* While the daemon runs: */
	int fd;
	unsigned index; /* as the daemon has it */
	struct probe reader;
	uint64_t expected; /* the least serial number that its read may find */
	uint64_t last_found;
	uint64_t answers;		     /* reads that found it */
	uint64_t answers_before[MAX_COPIES]; /* of each copy, at this one's last */
};

struct supervisor {
	struct copy copies[MAX_COPIES];
	unsigned count;
	const char *socket, *uri; /* of the daemon */
	int listener;		  /* on that socket, which outlasts each daemon */
	uint64_t least_bytes, timeout;

	struct daemon daemon;
	struct probe writer;
	uint64_t serial;  /* the last number that was sent */
	unsigned to_drop; /* a bit for each lost copy that the daemon still has */
	uint64_t serial_at_loss;
	uint64_t now;
	bool has_begun, warned_of_last;
	bool must_restart; /* we have killed the daemon, because it or a server was hung */
};

/* Fails unless every server can be used. */
int supervisor_start(struct supervisor *supervisor, struct far_reason *why);
/* Returns when `control` has reached its end of file and no pager has the store. */
void supervisor_run(struct supervisor *supervisor, int control);
/* After the process that ran it has been killed. The caller is the daemon's parent now. */
void supervisor_take_over(struct supervisor *supervisor);
void supervisor_stop(struct supervisor *supervisor);

#endif
