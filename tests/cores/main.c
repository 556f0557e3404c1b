/* SPDX-License-Identifier: MIT */
/* cores-cases [NAME [ARGUMENT]]: runs one case or scene, or lists the cases. */
#include "cases.h"

#include <sched.h>
#include <setjmp.h>

static struct {
	const char *name;
	void (*run)(void);
	bool is_scene;
} cases[128];
static size_t count;

const char *argument = "";

void add_case(const char *name, void (*run)(void), bool is_scene)
{
	cases[count].name = name;
	cases[count].run = run;
	cases[count++].is_scene = is_scene;
}

char *map(size_t pages)
{
	char *memory = mmap(NULL, pages * PAGE, RW, ANON, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

int make_file(size_t pages)
{
	int fd = open("file", O_RDWR | O_CREAT | O_TRUNC, 0600);
	char page[PAGE];

	for (size_t i = 0; i < pages; i++)
		CHECK(write(fd, memset(page, (int)i + 1, PAGE), PAGE) == PAGE);
	return fd;
}

pthread_t start(void *(*run)(void *), void *arg)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, run, arg));
	return thread;
}

void *join(pthread_t thread)
{
	void *result;

	CHECK(!pthread_join(thread, &result));
	return result;
}

int status_of(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	return status;
}

static __thread sigjmp_buf escape;

static void on_fault(int signal, siginfo_t *info, void *context)
{
	(void)context;
	siglongjmp(escape, signal * 100 + info->si_code);
}

int fault_of(volatile char *address, bool store)
{
	const struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };
	int fault;

	CHECK(!sigaction(SIGSEGV, &action, NULL) && !sigaction(SIGBUS, &action, NULL));
	fault = sigsetjmp(escape, 1);
	if (!fault && store)
		*address = 1;
	else if (!fault)
		(void)*address;
	return fault;
}

static void (*_Atomic job)(void *);
static void *job_argument;

static void *help(void *unused)
{
	for (;; sched_yield()) {
		if (job) {
			job(job_argument);
			job = NULL;
		}
	}
	return unused;
}

void helper_call(void (*function)(void *), void *arg)
{
	static pthread_t helper;

	helper = helper ?: start(help, NULL);
	job_argument = arg;
	for (job = function; job;)
		sched_yield();
}

int main(int argc, char **argv)
{
	argument = argc > 2 ? argv[2] : "";
	for (size_t i = 0; i < count; i++) {
		if (argc == 1 && !cases[i].is_scene)
			puts(cases[i].name);
		if (argc > 1 && !strcmp(cases[i].name, argv[1])) {
			cases[i].run();
			return 0;
		}
	}
	return argc > 1;
}
