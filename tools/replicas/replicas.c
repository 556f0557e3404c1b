/* SPDX-License-Identifier: MIT */
#include "replicas.h"

#include "../cli.h"
#include "far/store/nbd.h"
#include "supervisor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define LEAST_TIMEOUT (10 * NS_PER_S)
#define STOP_TIMEOUT_MS 2000

static int control = -1;

static void read_uris(struct supervisor *supervisor, char *uris)
{
	for (const char *uri; (uri = strtok_r(uris, " ", &uris));) {
		struct copy *copy = &supervisor->copies[supervisor->count];

		if (supervisor->count++ == MAX_COPIES)
			cli_exit(EXIT_USAGE, "--far: there can be at most %d replicas", MAX_COPIES);
		if (!server_address_parse(uri, &copy->address))
			cli_exit(
				EXIT_USAGE,
				"--far: the replica '%.200s' is neither nbd://HOST[:PORT][/EXPORT] "
				"nor nbd+unix:///[EXPORT]?socket=PATH",
				uri);
		for (const struct copy *other = supervisor->copies; other < copy; other++) {
			if (!memcmp(&other->address, &copy->address, sizeof(copy->address)))
				cli_exit(EXIT_USAGE, "--far: '%.200s' is given twice", uri);
		}
		copy->uri = uri;
	}
}

/* The same servers get the same folder, so that the next run need not wait for the lease to end. */
static void lock_folder(const char *folder)
{
	struct stat found;
	int fd;

	mkdir(folder, 0700);
	fd = open(folder, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &found))
		cli_exit(EXIT_FAILURE, "cannot make '%s': %s", folder, strerror(errno));
	if (found.st_uid != geteuid() || found.st_mode & 077)
		cli_exit(EXIT_FAILURE, "'%s' is open to another user; remove it", folder);
	if (flock(fd, LOCK_EX | LOCK_NB))
		cli_exit(EXIT_FAILURE, "the replicas are in use");
}

/*
 * Only the folder keeps other users out, so that a pager which has changed its user can reconnect
 * through its descriptor of the socket. A daemon that quits removes the name that was bound.
 */
static int listen_at(const char *path)
{
	struct sockaddr_un first = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(first.sun_path, sizeof(first.sun_path), "%s.new", path);
	unlink(first.sun_path);
	if (fd < 0 || bind(fd, (struct sockaddr *)&first, sizeof(first)) || listen(fd, SOMAXCONN) ||
	    chmod(first.sun_path, 0666) || rename(first.sun_path, path))
		cli_exit(EXIT_FAILURE, "cannot listen at '%s': %s", path, strerror(errno));
	return fd;
}

/* The command needs its pages until it has ended, whatever signal its terminal or service gets. */
static int detach(int kept)
{
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	setsid();
	dup2(kept, STDERR_FILENO + 1);
	fcntl(STDERR_FILENO + 1, F_SETFD, FD_CLOEXEC);
	closefrom(STDERR_FILENO + 2);
	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
		close(fd);
		open("/dev/null", O_RDWR);
	}
	return STDERR_FILENO + 1;
}

static _Noreturn void supervise(struct supervisor *supervisor, const char *folder, int parent,
				bool first)
{
	struct far_reason why;
	int error = nbd_store_load(&why) ?: first ? supervisor_start(supervisor, &why) : 0;

	if (error)
		os_log("%s", why.text);
	else if (!first || (supervisor->has_begun = send(parent, "", 1, MSG_NOSIGNAL) > 0))
		supervisor_run(supervisor, parent);
	supervisor_stop(supervisor);
	unlink(supervisor->socket);
	rmdir(folder);
	_exit(0);
}

/* Starts the supervisor again if it is killed. That needs nothing of us, so either may be. */
static _Noreturn void keep_supervised(struct supervisor *supervisor, const char *folder, int parent)
{
	int status;

	lock_folder(folder);
	supervisor->listener = listen_at(supervisor->socket);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	for (bool first = true;; first = false) {
		pid_t child = fork();

		if (!child)
			supervise(supervisor, folder, parent, first);
		if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFSIGNALED(status) ||
		    !supervisor->has_begun)
			_exit(0);
		os_log("far memory: the replicas' supervisor was killed; starting it again");
		supervisor_take_over(supervisor);
	}
}

const char *replicas_start(const char *uris, const struct pager_config *config)
{
	/* Shared, so that a second supervisor knows which copies are lost. */
	struct supervisor *supervisor = mmap(NULL, sizeof(*supervisor), PROT_READ | PROT_WRITE,
					     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	static char list[2 * PATH_MAX], folder[64], socket[80], uri[128];
	uint64_t hash = geteuid();
	int ends[2];
	pid_t child;
	char ready;

	snprintf(list, sizeof(list), "%s", uris);
	if (supervisor == MAP_FAILED)
		cli_exit(EXIT_FAILURE, "out of memory");
	read_uris(supervisor, list);
	for (; *uris; uris++)
		hash = hash_mix(hash, (uint64_t)*uris);
	snprintf(folder, sizeof(folder), "/tmp/ecotlb-replicas-%016" PRIx64, hash);
	snprintf(socket, sizeof(socket), "%s/socket", folder);
	snprintf(uri, sizeof(uri), "nbd+unix:///" REPLICAS_EXPORT "?socket=%s", socket);
	supervisor->socket = socket;
	supervisor->uri = uri;
	supervisor->least_bytes = config->least_bytes;
	supervisor->timeout = max_u64(config->deadline, LEAST_TIMEOUT);

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (child = fork()) < 0)
		cli_exit(EXIT_FAILURE, "cannot start a process: %s", strerror(errno));
	if (!child)
		keep_supervised(supervisor, folder, detach(ends[1]));
	close(ends[1]);
	control = ends[0];
	if (read(control, &ready, 1) != 1) /* it has said why */
		exit(EXIT_FAILURE);
	return uri;
}

void replicas_stop(void)
{
	if (control >= 0 && !shutdown(control, SHUT_WR))
		poll(&(struct pollfd){ control, POLLIN, 0 }, 1, STOP_TIMEOUT_MS);
}
