/* SPDX-License-Identifier: MIT */
#include "daemon.h"

#include "sys/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * When a connection fails, the daemon closes its descriptor and tries that number again. These
 * numbers are so high that nothing else is given them, so a server that comes back is never used.
 */
#define FIRST_COPY_FD 200
#define MONITOR_FD (FIRST_COPY_FD + MAX_COPIES)
#define LISTENER_FD (MONITOR_FD + 1)
#define QUIT_TIMEOUT NS_PER_S

struct command {
	char *words[16 + 4 * MAX_COPIES];
	unsigned count;
	char text[8192 + 1024 * MAX_COPIES];
	size_t length;
};

static PRINTF_LIKE(2, 3) void append(struct command *command, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	command->length += (size_t)vsnprintf(command->text + command->length,
					     sizeof(command->text) - command->length, format, args);
	va_end(args);
}

/* What is appended next is its value. */
static void add_option(struct command *command, const char *option)
{
	command->words[command->count++] = (char *)option;
	command->words[command->count++] = command->text + ++command->length;
}

#define ADD(command, option, ...) (add_option(command, option), append(command, __VA_ARGS__))

static void make_command(struct command *command, const struct daemon_copy *copies, unsigned count)
{
	command->words[command->count++] = DAEMON_COMMAND;
	ADD(command, "--nbd-server", "addr.type=fd,addr.str=%d", LISTENER_FD);
	for (unsigned i = 0; i < count; i++) {
		ADD(command, "--blockdev",
		    "driver=nbd,node-name=" COPY_NAME ",server.type=fd,server.str=%u,export=", i,
		    FIRST_COPY_FD + i);
		for (const char *at = copies[i].export; *at; at++)
			append(command, *at == ',' ? "%c," : "%c", *at);
		ADD(command, "--export", "type=nbd,id=" COPY_NAME ",node-name=" COPY_NAME, i, i);
	}
	ADD(command, "--blockdev",
	    "driver=quorum,node-name=all,vote-threshold=1,read-pattern=fifo");
	for (unsigned i = 0; i < count; i++)
		append(command, ",children.%u=" COPY_NAME, i, i);
	ADD(command, "--export",
	    "type=nbd,id=all,node-name=all,name=" REPLICAS_EXPORT ",writable=on");
	ADD(command, "--export",
	    "type=nbd,id=second,node-name=all,name=" SECOND_NAME ",writable=on");
	ADD(command, "--chardev", "socket,id=monitor,fd=%d", MONITOR_FD);
	ADD(command, "--monitor", "chardev=monitor");
}

static int spawn(struct daemon *daemon, char **words, const struct daemon_copy *copies,
		 unsigned count, int listener, int log)
{
	posix_spawn_file_actions_t actions;
	int ends[2], error;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return errno;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], MONITOR_FD);
	posix_spawn_file_actions_adddup2(&actions, listener, LISTENER_FD);
	for (unsigned i = 0; i < count; i++)
		posix_spawn_file_actions_adddup2(&actions, copies[i].fd, FIRST_COPY_FD + (int)i);
	error = posix_spawnp(&daemon->pid, *words, &actions, NULL, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	daemon->monitor = ends[0];
	if (error) {
		close(ends[0]);
		daemon->pid = 0;
	}
	return error;
}

static void send_line(struct daemon *daemon, const char *line)
{
	send(daemon->monitor, line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* QMP has a message a line. Every name that is looked for here is one that we chose. */
static void read_line(const char *line, struct daemon_news *news)
{
	const char *copy = strstr(line, "\"copy");

	if (strstr(line, "\"QUORUM_REPORT_BAD\"") && copy && news->failures < MAX_COPIES)
		news->failed[news->failures++] =
			(unsigned)strtoul(copy + strlen("\"copy"), NULL, 10);
	if (strstr(line, "\"return\"")) {
		news->is_ready |= strstr(line, "\"ready\"") != NULL;
		news->is_unused |= strstr(line, "\"unused\"") != NULL;
	}
}

struct daemon_news daemon_read(struct daemon *daemon)
{
	ssize_t length = read(daemon->monitor, daemon->input + daemon->length,
			      sizeof(daemon->input) - 1 - daemon->length);
	struct daemon_news news = { .has_ended = length <= 0 };
	char *line = daemon->input;

	daemon->silence = 0;
	daemon->input[daemon->length + (length > 0 ? length : 0)] = '\0';
	for (char *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		read_line(line, &news);
	}
	daemon->length = strlen(line) % (sizeof(daemon->input) - 1);
	memmove(daemon->input, line, daemon->length);
	return news;
}

/* Until it is ready or has ended, or the time is up. */
static struct daemon_news await_news(struct daemon *daemon, uint64_t timeout)
{
	struct daemon_news news = { 0 };

	for (uint64_t now = os_now_ns(), end = now + timeout;
	     !news.is_ready && !news.has_ended && now < end; now = os_now_ns()) {
		if (poll(&(struct pollfd){ daemon->monitor, POLLIN, 0 }, 1,
			 (int)((end - now) / NS_PER_MS) + 1) > 0)
			news = daemon_read(daemon);
	}
	return news;
}

static int explain_failure(int log, struct far_reason *why)
{
	char text[1024] = "";
	const char *cause;

	if (pread(log, text, sizeof(text) - 1, 0) <= 0)
		return give_reason(why, -EIO, DAEMON_COMMAND " does not start");
	text[strcspn(text, "\n")] = '\0';
	/* It repeats its name, and the option. */
	cause = strrchr(text, ':');
	return give_reason(why, -EIO,
			   "the replicas must be writable exports of one size; " DAEMON_COMMAND
			   "%.400s",
			   cause ?: " failed");
}

int daemon_start(struct daemon *daemon, int listener, const struct daemon_copy *copies,
		 unsigned count, uint64_t timeout, struct far_reason *why)
{
	struct command command = { 0 };
	int log = memfd_create(DAEMON_COMMAND, MFD_CLOEXEC), error;

	*daemon = (struct daemon){ 0 };
	make_command(&command, copies, count);
	error = log < 0 ? errno : spawn(daemon, command.words, copies, count, listener, log);
	if (error) {
		error = give_reason(why, -error, "cannot run " DAEMON_COMMAND ": %s",
				    error == ENOENT
					    ? "not found; sudo apt install qemu-system-common"
					    : strerror(error));
	} else {
		send_line(daemon, "{\"execute\": \"qmp_capabilities\", \"id\": \"ready\"}\n");
		if (!await_news(daemon, timeout).is_ready) {
			daemon_stop(daemon);
			error = explain_failure(log, why);
		}
	}
	if (log >= 0)
		close(log);
	return error;
}

void daemon_ping(struct daemon *daemon)
{
	send_line(daemon, "{\"execute\": \"query-version\"}\n");
}

void daemon_drop_copy(struct daemon *daemon, unsigned index)
{
	char line[128];

	snprintf(line, sizeof(line),
		 "{\"execute\": \"x-blockdev-change\", "
		 "\"arguments\": {\"parent\": \"all\", \"child\": \"children.%u\"}}\n",
		 index);
	send_line(daemon, line);
}

void daemon_end_if_unused(struct daemon *daemon)
{
	send_line(daemon, "{\"execute\": \"block-export-del\", \"arguments\": {\"id\": \"all\"}, "
			  "\"id\": \"unused\"}\n");
}

void daemon_stop(struct daemon *daemon)
{
	if (!daemon->pid)
		return;
	/* It then takes leave of the servers as the protocol asks. */
	send_line(daemon, "{\"execute\": \"quit\"}\n");
	await_news(daemon, QUIT_TIMEOUT);
	kill(daemon->pid, SIGKILL);
	waitpid(daemon->pid, NULL, 0);
	close(daemon->monitor);
	daemon->pid = 0;
}
