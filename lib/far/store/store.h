/* SPDX-License-Identifier: MIT */
/* Where evicted pages go. All of it is for the pager's thread. */
#ifndef ECOTLB_FAR_STORE_H
#define ECOTLB_FAR_STORE_H

#include "far/types.h"
#include "sys/log.h"

#include <linux/aio_abi.h>
#include <poll.h>

/* The error of a transfer that was sent and not answered. The store may yet carry it out. */
#define STORE_UNANSWERED (-ENOTCONN)
#define STORE_QUEUE_DEPTH 128 /* the pager never has more transfers in flight */

struct store;

struct transfer {
	void *data;
	uint64_t offset;
	size_t length;
	bool write;
	bool lasting; /* a write that needs no flush after it */
	bool flush;   /* makes the answered writes last; only if the store needs that */
	/* Called once, perhaps from within submit(). It must not use the store. */
	void (*done)(struct transfer *transfer, int error);

	/* The store's own. */
	struct store *store;
	struct transfer *older, *newer;
	uint64_t began;
	struct iocb iocb;
};

struct store_kind {
	/* Sets `size` and `largest`, or gives the reason in `last_error`. */
	int (*open)(struct store *store, const struct pager_config *config);
	/* Also after a failed open. Nothing more is done. */
	void (*close)(struct store *store);
	void (*submit)(struct store *store, struct transfer *transfer);
	/* What to wait for, and until when; and what came. */
	uint64_t (*before_poll)(struct store *store, struct pollfd *poll);
	void (*after_poll)(struct store *store, const struct pollfd *poll);
};

struct store {
	const struct store_kind *kind;
	char name[PATH_MAX];
	uint64_t size;
	size_t largest; /* transfer */
	bool needs_flush;
	uint64_t epoch; /* grows whenever unflushed writes may have been lost */
	struct far_reason last_error;
	int fd; /* of a file; for NBD, the lock on the URI */

	/* For a file. */
	uint64_t identity; /* as in struct pager_config */
	uint64_t length;
	aio_context_t aio; /* 0 until the first transfer, and if there is none to be had */
	bool tried_aio;
	int completions;    /* an eventfd */
	uint64_t completed; /* and not yet taken */
	unsigned queued;
	struct iocb *queue[STORE_QUEUE_DEPTH];

	/* For NBD. */
	struct nbd_handle *nbd;
	uint64_t *now; /* the pager's clock */
	struct transfer *oldest, *newest;
	uint64_t timeout;
	uint64_t connecting_since; /* or 0 */
	uint64_t connected_at, last_reply;
	int socket_file;   /* an O_PATH descriptor of a Unix socket, if it is positive */
	bool has_answered; /* on this connection */
	bool is_trial;	   /* it only asks about the export */
	bool is_read_only;
	bool was_idle; /* and has not answered since */
	bool is_shutting_down;
};

/*
 * Once its destructor has run, libnbd still works, but aborts on finding its connection dead. So
 * from then on a store is used only while a thread waits for it.
 */
extern _Atomic bool process_is_exiting;

/* Polls until `is_over()`, outside the pager's loop. Returns false after `timeout`. */
bool store_wait(struct store *store, bool (*is_over)(const void *context), const void *context,
		uint64_t timeout);

#endif
