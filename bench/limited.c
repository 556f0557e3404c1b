/* SPDX-License-Identifier: MIT */
/* A graph that is paged within a cgroup's limit, by the kernel or by the pager. */
#include "measure/group.h"
#include "paging.h"
#include "sys/call.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct request {
	struct task task;
	uint64_t duration;
};

static void *map_file(int fd, size_t size)
{
	return ftruncate(fd, (off_t)size)
		       ? MAP_FAILED
		       : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

/* The kernel's best case: by default it reads all round each fault. */
static int advice_for(struct task task)
{
	return task.work == graph_walk ? MADV_RANDOM
	       : task.stride > 0       ? MADV_SEQUENTIAL
				       : MADV_NORMAL;
}

static _Noreturn void serve(int socket, enum backing backing, size_t size, size_t limit)
{
	/* As for the pager's own temporary file. */
	int fd = open(getenv("TMPDIR") ?: "/var/tmp", O_TMPFILE | O_RDWR, 0600);
	struct limited_reply reply = { .stats.size = sizeof(reply.stats) };
	struct ecotlb_far *region = NULL;
	struct request request;
	struct graph graph;
	void *memory;

	if (backing == BACKING_FAR) {
		region = ecotlb_far_create(
			&(struct ecotlb_far_opts){ .size = sizeof(struct ecotlb_far_opts),
						   .region_bytes = size,
						   .local_bytes = limit - LIMITED_HEADROOM });
		memory = ecotlb_far_base(region) ?: MAP_FAILED;
	} else if (backing == BACKING_SWAP) {
		memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			      0);
	} else {
		memory = map_file(fd, size);
	}
	if (memory == MAP_FAILED)
		_exit(1);
	graph = graph_build(memory, size);
	while (write(socket, &reply, sizeof(reply)) > 0 &&
	       read(socket, &request, sizeof(request)) > 0) {
		if (backing == BACKING_ADVISED)
			madvise(memory, size, advice_for(request.task));
		graph.stride = request.task.stride;
		graph.only_reads = request.task.only_reads;
		reply.sample = request.task.work(&graph, request.duration);
		/* Or the disk would be busy on the next side's time. */
		fdatasync(fd);
		if (region)
			ecotlb_far_get_stats(region, &reply.stats);
	}
	_exit(0);
}

bool limited_start(struct limited *limited, enum backing backing, size_t size, size_t limit)
{
	int ends[2];

	if (backing == BACKING_SWAP && free_swap() < size)
		return false;
	limited->group = group_with_limit(limit);
	if (!limited->group)
		return false;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ||
	    (limited->pid = fork()) < 0)
		err(1, "cannot start a process");
	close(ends[!!limited->pid]);
	if (!limited->pid && !group_set(limited->group, "cgroup.procs", 0))
		_exit(1);
	if (!limited->pid)
		serve(ends[1], backing, size, limit);
	limited->socket = ends[0];
	if (read(limited->socket, &limited->last, sizeof(limited->last)) > 0)
		return true;
	limited_stop(limited);
	return false;
}

struct sample limited_run(struct limited *limited, struct task task, uint64_t duration)
{
	struct request request = { task, duration };

	if (send(limited->socket, &request, sizeof(request), MSG_NOSIGNAL) < 0 ||
	    read(limited->socket, &limited->last, sizeof(limited->last)) <= 0) {
		limited_stop(limited);
		errx(1, "the process under the memory limit has ended");
	}
	return limited->last.sample;
}

double limited_peak(const struct limited *limited)
{
	static const char *const files[] = { "memory.peak", "memory.max_usage_in_bytes" };
	char path[2 * PATH_MAX], text[32] = "";

	for (size_t i = 0; i < ARRAY_SIZE(files) && !*text; i++) {
		FILE *file;

		snprintf(path, sizeof(path), "%s/%s", limited->group, files[i]);
		file = fopen(path, "re");
		if (file && !fgets(text, sizeof(text), file))
			*text = '\0';
		if (file)
			fclose(file);
	}
	return *text ? strtod(text, NULL) : NAN;
}

void limited_stop(struct limited *limited)
{
	close(limited->socket);
	waitpid(limited->pid, NULL, 0);
	rmdir(limited->group);
	free(limited->group);
}
