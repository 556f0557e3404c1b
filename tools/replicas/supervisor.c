/* SPDX-License-Identifier: MIT */
/*
 * The daemon would wait for a hung server for ever, and go on reading from one that has missed a
 * write. So a serial number is written to all copies and read back from each, through the daemon's
 * own connections, and we keep a descriptor of each connection, to cut it.
 */
#include "supervisor.h"

#include "far/store/lease.h"
#include "far/store/nbd.h"
#include "sys/clock.h"
#include "util/units.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROBE_INTERVAL (100 * NS_PER_MS)
/* A copy is hung once another has answered this often, so a pause of the whole machine drops none.
 */
#define HUNG_AFTER_ANSWERS 10
/* The daemon's silence is counted in probes for the same reason. */
#define PING_AFTER_PROBES 5
#define DAEMON_HUNG_AFTER_PROBES 25
#define RECONNECT_TIMEOUT NS_PER_S

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `copy` */
#define each_copy(copy, supervisor) \
	for (struct copy *copy = (supervisor)->copies; \
	     copy < (supervisor)->copies + (supervisor)->count; copy++) \
		if (!copy->is_lost)
/* NOLINTEND(bugprone-macro-parentheses) */

static unsigned copies_left(struct supervisor *supervisor)
{
	unsigned left = 0;

	each_copy(copy, supervisor) left++;
	return left;
}

static void disconnect(struct copy *copy)
{
	if (copy->fd >= 0) {
		shutdown(copy->fd, SHUT_RDWR);
		close(copy->fd);
	}
	copy->fd = -1;
}

static void probe_close(struct probe *probe)
{
	if (probe->store.kind)
		nbd_store.close(&probe->store);
	probe->store.kind = NULL;
}

void supervisor_stop(struct supervisor *supervisor)
{
	probe_close(&supervisor->writer);
	each_copy(copy, supervisor) probe_close(&copy->reader);
	daemon_stop(&supervisor->daemon);
	each_copy(copy, supervisor) disconnect(copy);
}

void supervisor_take_over(struct supervisor *supervisor)
{
	if (supervisor->daemon.pid && !kill(supervisor->daemon.pid, SIGKILL))
		waitpid(supervisor->daemon.pid, NULL, 0);
	supervisor->daemon.pid = 0;
	supervisor->writer.store.kind = NULL;
	each_copy(copy, supervisor)
	{
		copy->fd = -1;
		copy->reader.store.kind = NULL;
	}
}

static void kill_daemon(struct supervisor *supervisor)
{
	kill(supervisor->daemon.pid, SIGKILL);
	supervisor_stop(supervisor);
	supervisor->must_restart = true;
}

/* False if the daemon may not notice: a full Unix socket stays unwritable after a shutdown. */
static bool cut_off(const struct copy *copy)
{
	struct pollfd event = { copy->fd, POLLOUT, 0 };

	shutdown(copy->fd, SHUT_RDWR);
	return poll(&event, 1, 0) > 0 && event.revents & POLLOUT;
}

static void lose(struct supervisor *supervisor, struct copy *copy, const char *why)
{
	unsigned left = copies_left(supervisor) - 1;

	if (supervisor->daemon.pid && !cut_off(copy))
		kill_daemon(supervisor);
	disconnect(copy);
	supervisor->to_drop |= 1U << copy->index;
	supervisor->serial_at_loss = supervisor->serial;
	probe_close(&copy->reader);
	copy->is_lost = true;
	os_log("far store '%s': %s; it is not used again, and %u %s left", copy->uri, why, left,
	       left == 1 ? "copy is" : "copies are");
}

/* The last copy has every write that succeeded, so it is kept. The pager checks what it returns. */
static void on_failure(struct supervisor *supervisor, struct copy *copy, const char *why)
{
	bool is_closed = poll(&(struct pollfd){ copy->fd, POLLRDHUP, 0 }, 1, 0) > 0;

	why = is_closed ? "the connection was closed" : why;
	if (copies_left(supervisor) > 1) {
		lose(supervisor, copy, why);
		return;
	}
	if (!supervisor->warned_of_last)
		os_log("far store '%s': %s, and it has the last copy; trying again", copy->uri,
		       why);
	supervisor->warned_of_last = true;
	if (is_closed)
		supervisor_stop(supervisor);
}

static int probe_open(struct supervisor *supervisor, struct probe *probe, const char *export,
		      struct far_reason *why)
{
	const struct pager_config config = { .deadline = supervisor->timeout, .only_reads = true };
	int error;

	supervisor->now = os_now_ns();
	*probe = (struct probe){ .store = {
					 .kind = &nbd_store, .fd = -1, .now = &supervisor->now } };
	snprintf(probe->store.name, sizeof(probe->store.name), "nbd+unix:///%s?socket=%s", export,
		 supervisor->socket);
	error = nbd_store.open(&probe->store, &config);
	probe->store.timeout = FAR_MAX_DEADLINE; /* from now on, we judge what is hung */
	return error ? give_reason(why, error, DAEMON_COMMAND ": %.400s",
				   probe->store.last_error.text)
		     : 0;
}

/* On the connections that have been made. */
static int start_daemon(struct supervisor *supervisor, struct far_reason *why)
{
	struct daemon_copy copies[MAX_COPIES];
	unsigned count = 0;
	int error;

	supervisor->to_drop = 0;
	each_copy(copy, supervisor)
	{
		copy->index = count;
		copies[count++] = (struct daemon_copy){ copy->fd, copy->address.export };
	}
	error = daemon_start(&supervisor->daemon, supervisor->listener, copies, count,
			     supervisor->timeout, why);
	each_copy(copy, supervisor)
	{
		char export[16];

		snprintf(export, sizeof(export), COPY_NAME, copy->index);
		error = error ?: probe_open(supervisor, &copy->reader, export, why);
	}
	error = error ?: probe_open(supervisor, &supervisor->writer, SECOND_NAME, why);
	return error;
}

int supervisor_start(struct supervisor *supervisor, struct far_reason *why)
{
	struct far_reason cause;
	uint64_t size;
	int error;

	supervisor->serial = os_now_ns();
	each_copy(copy, supervisor) copy->fd = -1;
	each_copy(copy, supervisor)
	{
		copy->fd = server_connect(&copy->address, supervisor->timeout, &cause);
		if (copy->fd < 0)
			return give_reason(why, copy->fd, "far store '%.200s': %.280s", copy->uri,
					   cause.text);
	}
	error = start_daemon(supervisor, why);
	if (error)
		return error;
	size = supervisor->writer.store.size;
	/* With less, the pager would keep pages where the probes go. */
	if ((size & -LEASE_BYTES) < supervisor->least_bytes + LEASE_BYTES)
		return give_reason(why, -ENOSPC,
				   "the replicas have room for %s, and need more than %s",
				   unit_format(UNIT_SIZE, size).text,
				   unit_format(UNIT_SIZE, supervisor->least_bytes).text);
	return 0;
}

static void on_probed(struct transfer *transfer, int error)
{
	container_of(transfer, struct probe, transfer)->error = error;
	transfer->done = NULL;
}

/* The block is at the end of the lease's area, which holds nothing else there. */
static void probe_send(struct probe *probe, bool write)
{
	probe->transfer = (struct transfer){
		.data = probe->block,
		.offset = (probe->store.size & -LEASE_BYTES) - PROBE_BYTES,
		.length = PROBE_BYTES,
		.write = write,
		.done = on_probed,
	};
	nbd_store.submit(&probe->store, &probe->transfer);
}

static bool has_ended(const void *probe)
{
	return !((const struct probe *)probe)->transfer.done;
}

/* Nothing is written while there is no daemon, so no copy falls behind meanwhile. */
static void restart(struct supervisor *supervisor)
{
	struct far_reason why;
	bool any = false;

	supervisor->must_restart = false;
	each_copy(copy, supervisor)
	{
		copy->fd = server_connect(&copy->address, RECONNECT_TIMEOUT, &why);
		any |= copy->fd >= 0;
	}
	each_copy(copy, supervisor)
	{
		if (any && copy->fd < 0)
			lose(supervisor, copy, "it cannot be reached");
	}
	if (any && start_daemon(supervisor, &why))
		supervisor_stop(supervisor);
}

/* Returns what is wrong with the copy, or NULL. */
static const char *check_copy(struct supervisor *supervisor, struct copy *copy)
{
	struct probe *reader = &copy->reader;

	if (!reader->transfer.done) {
		int error = reader->error;

		/* Any change shows that it takes writes: another command may be probing it too. */
		if (!error &&
		    (*reader->block != copy->last_found ||
		     (*reader->block >= copy->expected && *reader->block <= supervisor->serial))) {
			copy->last_found = *reader->block;
			copy->answers++;
			for (unsigned i = 0; i < supervisor->count; i++)
				copy->answers_before[i] = supervisor->copies[i].answers;
		}
		copy->expected = supervisor->serial;
		probe_send(reader, false);
		/* These three are the daemon's own failures. */
		if (error && error != STORE_UNANSWERED && error != -ECONNREFUSED &&
		    error != -ESHUTDOWN)
			return "it failed a request";
	}
	for (unsigned i = 0; i < supervisor->count; i++) {
		if (!supervisor->copies[i].is_lost &&
		    supervisor->copies[i].answers >= copy->answers_before[i] + HUNG_AFTER_ANSWERS)
			return "it does not answer";
	}
	return NULL;
}

static void check_copies(struct supervisor *supervisor)
{
	each_copy(copy, supervisor)
	{
		const char *why = supervisor->daemon.pid ? check_copy(supervisor, copy) : NULL;

		if (why)
			on_failure(supervisor, copy, why);
	}
	if (supervisor->daemon.pid && !supervisor->writer.transfer.done) {
		*supervisor->writer.block = ++supervisor->serial;
		probe_send(&supervisor->writer, true);
	}
}

/*
 * To drop a copy, the daemon holds back new writes until those in flight have ended. Another hung
 * server would then stop the probes that are to find it, so first a write must get through.
 */
static void drop_lost_copies(struct supervisor *supervisor)
{
	struct probe *writer = &supervisor->writer;

	if (!supervisor->daemon.pid || !has_ended(writer) || writer->error ||
	    *writer->block <= supervisor->serial_at_loss)
		return;
	for (; supervisor->to_drop; supervisor->to_drop &= supervisor->to_drop - 1)
		daemon_drop_copy(&supervisor->daemon, (unsigned)__builtin_ctz(supervisor->to_drop));
}

/* When no copy answers, only the monitor can tell a hung daemon from hung servers. */
static void check_daemon(struct supervisor *supervisor)
{
	struct daemon *daemon = &supervisor->daemon;

	if (!daemon->pid)
		return;
	if (++daemon->silence == PING_AFTER_PROBES) {
		daemon_ping(daemon);
	} else if (daemon->silence == DAEMON_HUNG_AFTER_PROBES) {
		os_log("far memory: " DAEMON_COMMAND " does not answer; starting it again");
		kill_daemon(supervisor);
	}
}

/* Returns true when the daemon is no longer needed. */
static bool take_news(struct supervisor *supervisor)
{
	struct daemon_news news = daemon_read(&supervisor->daemon);

	for (unsigned i = 0; i < news.failures; i++) {
		each_copy(copy, supervisor)
		{
			if (supervisor->daemon.pid && copy->index == news.failed[i])
				on_failure(supervisor, copy, "it failed a request");
		}
	}
	if (news.has_ended) {
		os_log("far memory: " DAEMON_COMMAND " has ended; starting it again");
		supervisor_stop(supervisor);
	}
	return news.is_unused;
}

/* `events` has the control socket and the monitor, and room for the probes. */
static void wait_until(struct supervisor *supervisor, struct pollfd *events, uint64_t due)
{
	struct store *stores[1 + MAX_COPIES];
	unsigned count = 0;

	if (supervisor->daemon.pid) {
		stores[count++] = &supervisor->writer.store;
		each_copy(copy, supervisor) stores[count++] = &copy->reader.store;
	}
	for (unsigned i = 0; i < count; i++)
		nbd_store.before_poll(stores[i], &events[2 + i]);
	poll(events, 2 + count, (int)((due - min_u64(due, supervisor->now)) / NS_PER_MS) + 1);
	supervisor->now = os_now_ns();
	for (unsigned i = 0; i < count; i++)
		nbd_store.after_poll(stores[i], &events[2 + i]);
}

void supervisor_run(struct supervisor *supervisor, int control)
{
	struct daemon *daemon = &supervisor->daemon;

	for (uint64_t due = 0;;) {
		struct pollfd events[3 + MAX_COPIES] = { { control, POLLIN, 0 } };

		if (supervisor->now >= due) {
			/* A pager that has lost its connection still has pages in the store. */
			bool is_needed = control >= 0 || nbd_store_is_locked(supervisor->uri);

			due = supervisor->now + PROBE_INTERVAL;
			if (!daemon->pid && !is_needed)
				return;
			if (!daemon->pid)
				restart(supervisor);
			else if (!is_needed)
				daemon_end_if_unused(daemon);
			check_copies(supervisor);
			check_daemon(supervisor);
		}
		events[1] = (struct pollfd){ daemon->pid ? daemon->monitor : -1, POLLIN, 0 };
		wait_until(supervisor, events, due);
		if (events[1].revents && take_news(supervisor))
			return;
		drop_lost_copies(supervisor);
		if (events[0].revents) {
			control = -1;
			due = 0;
		}
		if (supervisor->must_restart)
			restart(supervisor);
	}
}
