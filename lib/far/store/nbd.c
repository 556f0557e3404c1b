/* SPDX-License-Identifier: MIT */
/*
 * An NBD server as the store, on one connection, since not every server takes two. libnbd is loaded
 * on first use: it brings two dozen libraries that other users have no need of.
 */
#include "far/store/nbd.h"
#include "sys/clock.h"
#include "sys/memory.h"

#ifndef HAVE_LIBNBD

int nbd_store_load(struct far_reason *why)
{
	return give_reason(why, -ENOTSUP,
			   "this build has no NBD; use file:PATH, or build with "
			   "libnbd and -DECOTLB_NBD=ON");
}

bool nbd_store_is_locked(const char *uri)
{
	(void)uri;
	return false;
}

void nbd_store_abandon_writes(struct store *store)
{
	(void)store;
}

const struct store_kind nbd_store;

#else

#include <dlfcn.h>
#include <fcntl.h>
#include <libnbd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <xxhash.h>

#define KEEPALIVE_SECONDS 30
#define CLOSE_TIMEOUT NS_PER_S
#define SOCKET_QUERY "?socket="

/* clang-format off */
#define FUNCTIONS(each) \
	each(aio_connect_uri) each(aio_disconnect) each(aio_is_negotiating) each(aio_opt_abort) \
	each(aio_opt_go) each(aio_opt_info) each(set_opt_mode) each(aio_get_direction) \
	each(aio_get_fd) each(aio_is_closed) \
	each(aio_is_connecting) each(aio_is_dead) each(aio_notify_read) each(aio_notify_write) \
	each(aio_flush) each(can_flush) each(can_fua) \
	each(aio_pread) each(aio_pwrite) each(close) each(create) each(get_block_size) \
	each(get_error) each(get_size) each(is_read_only) each(set_pread_initialize) \
	each(set_request_structured_replies) each(set_uri_allow_local_file)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `name` */
#define DECLARE(name) __typeof__(nbd_##name) *name;
#define FIND(name) &&(nbd.name = dlsym(library, "nbd_" #name))

static struct {
	FUNCTIONS(DECLARE)
} nbd;

static struct far_reason load_failure;

/* A leak checker does not scan the mapping that the store is in, but it does scan this. */
static THREAD_LOCAL struct nbd_handle *volatile reachable_handle;

static void load(void)
{
	void *library = dlopen("libnbd.so.0", RTLD_NOW | RTLD_LOCAL);

	if (!(library FUNCTIONS(FIND)))
		(void)give_reason(&load_failure, 0, "NBD needs libnbd 1.12 or later: %s",
				  dlerror());
}

int nbd_store_load(struct far_reason *why)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return *load_failure.text ? give_reason(why, -ENOTSUP, "%s", load_failure.text) : 0;
}

static int fail(struct store *store)
{
	const char *text = nbd.get_error() ?: "the connection failed", *rest = strstr(text, ": ");

	/* It starts with the name of the function. */
	return give_reason(&store->last_error, -EIO, "%s", rest ? rest + 2 : text);
}

static void finish(struct transfer *transfer, int error)
{
	struct store *store = transfer->store;

	/* The next one has waited behind this one, which is not the server's failure. */
	if (!transfer->older && transfer->newer)
		transfer->newer->began = *store->now;
	*(transfer->older ? &transfer->older->newer : &store->oldest) = transfer->newer;
	*(transfer->newer ? &transfer->newer->older : &store->newest) = transfer->older;
	transfer->store = NULL;
	transfer->done(transfer, error);
}

/* The protocol's hard disconnect. Nothing is sent while a connection is being made. */
static void hang_up(struct store *store)
{
	int error = store->connecting_since ? -ECONNREFUSED : STORE_UNANSWERED;

	if (store->nbd)
		nbd.close(store->nbd);
	store->nbd = NULL;
	store->connecting_since = 0;
	store->is_shutting_down = store->was_idle = store->has_answered = false;
	while (store->oldest)
		finish(store->oldest, error);
}

/* The soft one, for when nothing is in flight. Neither request has a reply that we need. */
static void disconnect(struct store *store)
{
	if (store->nbd && !process_is_exiting && nbd.aio_is_negotiating(store->nbd))
		nbd.aio_opt_abort(store->nbd);
	else if (store->nbd && !process_is_exiting && !store->connecting_since)
		nbd.aio_disconnect(store->nbd, 0);
	hang_up(store);
}

/* libnbd gives ENOTCONN, which is STORE_UNANSWERED, to what a dead connection had in flight. */
static int on_reply(void *context, int *error) /* NOLINT(readability-non-const-parameter) */
{
	struct transfer *transfer = context;
	struct store *store = transfer->store;

	store->last_reply = *store->now;
	store->was_idle = false;
	store->has_answered = true;
	store->is_shutting_down |= *error == ESHUTDOWN;
	finish(transfer,
	       *error ? give_reason(&store->last_error, -*error, "%s", os_error_text(*error)) : 0);
	return 1;
}

static void send_request(struct store *store, struct transfer *transfer)
{
	nbd_completion_callback callback = { .callback = on_reply, .user_data = transfer };
	int64_t cookie;

	/* The export may have changed since the transfer was made. */
	if ((transfer->write && store->is_read_only) || transfer->length > store->largest) {
		finish(transfer,
		       give_reason(&store->last_error, -EIO, "it has come back %s",
				   store->is_read_only ? "read-only" : "with smaller blocks"));
		return;
	}
	if (transfer->flush && !store->needs_flush) {
		finish(transfer, 0);
		return;
	}
	if (transfer->flush)
		cookie = nbd.aio_flush(store->nbd, callback, 0);
	else if (transfer->write)
		cookie = nbd.aio_pwrite(
			store->nbd, transfer->data, transfer->length, transfer->offset, callback,
			transfer->lasting && nbd.can_fua(store->nbd) > 0 ? LIBNBD_CMD_FLAG_FUA : 0);
	else
		cookie = nbd.aio_pread(store->nbd, transfer->data, transfer->length,
				       transfer->offset, callback, 0);
	if (cookie < 0 && transfer->store) {
		fail(store);
		finish(transfer, STORE_UNANSWERED);
	}
}

/* The path of a Unix socket, if the URI ends with one that needs no decoding; or NULL. */
static const char *socket_path(const struct store *store)
{
	const char *query = strstr(store->name, SOCKET_QUERY);

	return query && !strpbrk(query, "%&") ? query + strlen(SOCKET_QUERY) : NULL;
}

/* A program that has changed its user may be shut out of the socket's folder. */
static int connect_uri(struct store *store)
{
	const char *path = socket_path(store);
	char uri[sizeof(store->name) + 64];

	if (!path || store->socket_file <= 0 || !stat(path, &(struct stat){ 0 }))
		return nbd.aio_connect_uri(store->nbd, store->name);
	snprintf(uri, sizeof(uri), "%.*s/proc/thread-self/fd/%d", (int)(path - store->name),
		 store->name, store->socket_file);
	return nbd.aio_connect_uri(store->nbd, uri);
}

static void start_connect(struct store *store)
{
	store->connecting_since = *store->now;
	if (process_is_exiting) {
		hang_up(store);
		return;
	}
	store->nbd = nbd.create();
	reachable_handle = store->nbd;
	/* The checksum covers a short read, and a simple reply takes fewer calls. */
	if (!store->nbd || nbd.set_pread_initialize(store->nbd, false) ||
	    nbd.set_request_structured_replies(store->nbd, false) ||
	    nbd.set_uri_allow_local_file(store->nbd, true) ||
	    nbd.set_opt_mode(store->nbd, store->is_trial) || connect_uri(store)) {
		fail(store);
		hang_up(store);
	}
}

/*
 * A firewall may have dropped an idle connection without a word. Such a connection gets only part
 * of the deadline, so that there is time left for a new one.
 */
static uint64_t idle_timeout(const struct store *store)
{
	return store->timeout / 4;
}

static uint64_t time_limit(const struct store *store)
{
	uint64_t since = store->connecting_since ?: store->oldest ? store->oldest->began : 0;

	if (!since)
		return OS_NO_DEADLINE;
	if (store->was_idle)
		return since + idle_timeout(store);
	/* A busy connection can be dropped in the same way, so it too leaves time for a new one. */
	return since + store->timeout - (store->has_answered ? store->timeout / 4 : 0);
}

/* For each connection. One that is read-only can still give the pages back. */
static int read_export(struct store *store)
{
	int64_t size = nbd.get_size(store->nbd),
		largest = nbd.get_block_size(store->nbd, LIBNBD_SIZE_MAXIMUM);

	if (size < 0)
		return give_reason(&store->last_error, -EIO, "the server refuses that export");
	if ((uint64_t)size < store->size)
		return give_reason(&store->last_error, -ENOSPC, "it has come back smaller");
	if ((largest && largest < (int64_t)os_page_size()) ||
	    nbd.get_block_size(store->nbd, LIBNBD_SIZE_MINIMUM) > (int64_t)os_page_size())
		return give_reason(&store->last_error, -EINVAL,
				   "it does not take blocks of one page");
	store->size = store->size ?: (uint64_t)size;
	store->largest = (size_t)largest ?: SIZE_MAX;
	store->is_read_only = nbd.is_read_only(store->nbd);
	store->needs_flush = nbd.can_flush(store->nbd) > 0;
	return 0;
}

static void on_connected(struct store *store)
{
	int fd = nbd.aio_get_fd(store->nbd);

	if (store->size && read_export(store)) {
		hang_up(store);
		return;
	}
	store->epoch++;
	/* These fail on a Unix socket, which needs neither. */
	os_syscall(SYS_setsockopt, fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ KEEPALIVE_SECONDS },
		   sizeof(int));
	os_syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	store->connecting_since = 0;
	store->connected_at = store->last_reply = *store->now;
	/* A failure finishes only what was sent before it. */
	for (struct transfer *next, *it = store->oldest; it; it = next) {
		next = it->newer;
		it->began = *store->now;
		send_request(store, it);
	}
}

static void check_connection(struct store *store)
{
	if (!store->nbd)
		return;
	if (nbd.aio_is_dead(store->nbd) || nbd.aio_is_closed(store->nbd)) {
		hang_up(store);
	} else if (store->connecting_since && !nbd.aio_is_connecting(store->nbd)) {
		on_connected(store);
	} else if (store->is_shutting_down && !store->oldest) {
		disconnect(store);
	} else if (*store->now >= time_limit(store)) {
		(void)give_reason(&store->last_error, 0, "the server does not answer");
		hang_up(store);
	}
}

/* A lost connection is made again for the next transfer; the pager spaces those out. */
static void submit(struct store *store, struct transfer *transfer)
{
	/* After NBD_ESHUTDOWN, a client may only wait for its replies and then disconnect. */
	if (store->is_shutting_down) {
		transfer->done(transfer, -ESHUTDOWN);
		return;
	}
	if (store->nbd && !store->oldest)
		store->was_idle = *store->now > store->last_reply + idle_timeout(store);
	transfer->store = store;
	transfer->began = *store->now;
	transfer->newer = NULL;
	transfer->older = store->newest;
	*(store->newest ? &store->newest->newer : &store->oldest) = transfer;
	store->newest = transfer;
	if (!store->nbd)
		start_connect(store);
	else if (!store->connecting_since)
		send_request(store, transfer);
	check_connection(store);
}

static uint64_t before_poll(struct store *store, struct pollfd *poll)
{
	unsigned direction = store->nbd ? nbd.aio_get_direction(store->nbd) : 0;

	*poll = (struct pollfd){ store->nbd ? nbd.aio_get_fd(store->nbd) : -1,
				 (short)(POLLRDHUP |
					 (direction & LIBNBD_AIO_DIRECTION_READ ? POLLIN : 0) |
					 (direction & LIBNBD_AIO_DIRECTION_WRITE ? POLLOUT : 0)),
				 0 };
	return time_limit(store);
}

static void after_poll(struct store *store, const struct pollfd *poll)
{
	short events = (short)(store->nbd ? poll->revents : 0);
	unsigned direction = events ? nbd.aio_get_direction(store->nbd) : 0;
	int error = 0;

	/* In the handshake, libnbd has more to say of why. */
	if (events & ~(POLLIN | POLLOUT) && !store->connecting_since) {
		(void)give_reason(&store->last_error, 0, "the connection was closed");
		hang_up(store);
		return;
	}
	/* One at a time, since either can change the direction. */
	if (events & ~POLLOUT && direction & LIBNBD_AIO_DIRECTION_READ)
		error = nbd.aio_notify_read(store->nbd);
	else if (events & ~POLLIN && direction & LIBNBD_AIO_DIRECTION_WRITE)
		error = nbd.aio_notify_write(store->nbd);
	if (error) {
		fail(store);
		hang_up(store);
	}
	check_connection(store);
}

/*
 * NBD has no locks. This one is a name that nothing listens on, and goes with its process. It holds
 * within one network namespace; lease.c covers the rest.
 */
static int lock_store(struct store *store)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "ecotlb-far-%016llx",
		 (unsigned long long)XXH3_64bits(store->name, strlen(store->name)));
	store->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (store->fd >= 0 && !bind(store->fd, (struct sockaddr *)&name, sizeof(name)))
		return 0;
	if (errno == EADDRINUSE)
		return give_reason(&store->last_error, -EBUSY, "it is in use");
	return give_reason(&store->last_error, -EIO, "cannot claim it: %s", os_error_text(errno));
}

bool nbd_store_is_locked(const char *uri)
{
	struct store store = { 0 };
	int error;

	snprintf(store.name, sizeof(store.name), "%s", uri);
	error = lock_store(&store);
	if (store.fd >= 0)
		close(store.fd);
	return error == -EBUSY;
}

static bool is_settled(const void *store)
{
	return !((const struct store *)store)->connecting_since;
}

static void negotiate(struct store *store, __typeof__(nbd_aio_opt_go) *option)
{
	if (!store->nbd || !nbd.aio_is_negotiating(store->nbd) || nbd.get_size(store->nbd) >= 0 ||
	    option(store->nbd, NBD_NULL_COMPLETION))
		return;
	store->connecting_since = *store->now;
	check_connection(store);
	store_wait(store, is_settled, store, OS_NO_DEADLINE);
}

/* A trial stops short of opening the export, since qemu-nbd exits when its first user leaves. */
static void connect_first(struct store *store)
{
	start_connect(store);
	check_connection(store);
	store_wait(store, is_settled, store, OS_NO_DEADLINE);
	negotiate(store, nbd.aio_opt_info);
	negotiate(store, nbd.aio_opt_go); /* for a server without NBD_OPT_INFO */
}

static int open_nbd(struct store *store, const struct pager_config *config)
{
	int error = config->only_reads ? 0 : lock_store(store);

	if (error)
		return error;
	if (socket_path(store) && store->socket_file <= 0)
		store->socket_file = (int)os_syscall(SYS_openat, AT_FDCWD, socket_path(store),
						     O_PATH | O_CLOEXEC);
	store->is_trial = config->is_trial;
	store->timeout = max_u64(config->deadline, NS_PER_S);
	connect_first(store);
	store->timeout = config->deadline;
	if (!store->nbd)
		return *store->last_error.text ? -EIO : fail(store);
	error = read_export(store);
	if (!error && store->is_read_only && !config->only_reads)
		return give_reason(&store->last_error, -EROFS, "it is read-only");
	return error;
}

void nbd_store_abandon_writes(struct store *store)
{
	const struct transfer *it = store->oldest;

	while (it && !it->write)
		it = it->newer;
	if (!it || store->connecting_since)
		return;
	/* The kernel then drops what it has not sent. */
	os_syscall(SYS_setsockopt, nbd.aio_get_fd(store->nbd), SOL_SOCKET, SO_LINGER,
		   &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
	(void)give_reason(&store->last_error, 0, "the server does not answer");
	hang_up(store);
}

static bool is_drained(const void *store)
{
	return !((const struct store *)store)->oldest;
}

static void close_nbd(struct store *store)
{
	if (store_wait(store, is_drained, store, process_is_exiting ? 0 : CLOSE_TIMEOUT))
		disconnect(store);
	else
		hang_up(store);
	if (store->socket_file > 0)
		os_syscall(SYS_close, store->socket_file);
}

const struct store_kind nbd_store = { open_nbd, close_nbd, submit, before_poll, after_poll };

#endif
