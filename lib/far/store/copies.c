/* SPDX-License-Identifier: MIT */
#include "far/store/copies.h"

#include "far/store/nbd.h"
#include "sys/clock.h"

#include <fcntl.h>

static void on_read(struct transfer *transfer, int error)
{
	transfer->length = error ? 0 : transfer->length;
	transfer->done = NULL;
}

static bool has_ended(const void *transfer)
{
	return !((const struct transfer *)transfer)->done;
}

bool copies_read(struct copies *copies, const struct store *all, struct transfer transfer)
{
	const struct pager_config config = { .deadline = all->timeout / 4, .only_reads = true };
	struct store *store = &copies->store;

	copies->now = os_now_ns();
	if (!store->kind) {
		*store = (struct store){ .kind = &nbd_store, .fd = -1, .now = &copies->now };
		snprintf(store->name, sizeof(store->name), "nbd+unix:///" COPY_NAME "%s",
			 copies->index, strchr(all->name, '?'));
		store->socket_file =
			(int)os_syscall(SYS_fcntl, all->socket_file, F_DUPFD_CLOEXEC, 1);
		if (nbd_store.open(store, &config))
			return false;
	}
	transfer.done = on_read;
	nbd_store.submit(store, &transfer);
	store_wait(store, has_ended, &transfer, OS_NO_DEADLINE);
	return transfer.length;
}

void copies_close(struct copies *copies)
{
	if (copies->store.kind)
		nbd_store.close(&copies->store);
	copies->store.kind = NULL;
}
