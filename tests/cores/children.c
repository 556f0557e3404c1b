/* SPDX-License-Identifier: MIT */
/* fork, posix_spawn and exec. */
#include "cases.h"

#include <spawn.h>

static int on_stack_and_static = 1;

static void *fork_and_look(void *unused)
{
	char *private = memset(map(3), 3, 3 * PAGE), *heap = strdup("heap");
	char *shared = mmap(NULL, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	char *file = mmap(NULL, 2 * PAGE, RW, MAP_PRIVATE, make_file(2), 0);
	int ends[2];
	pid_t child;

	*file = 9;
	CHECK(!pipe(ends) && !madvise(private + PAGE, PAGE, MADV_WIPEONFORK) &&
	      !mprotect(private + 2 * PAGE, PAGE, PROT_READ));
	child = fork();
	if (!child) {
		CHECK(read(ends[0], shared, 1) == 1 && *private == 3 && !private[PAGE] &&
		      !strcmp(heap, "heap"));
		CHECK(*file == 9 && file[PAGE] == 2 && fault_of(private + 2 * PAGE, true) &&
		      on_stack_and_static++ == 1);
		*private = *heap = 0;
		free(memset(malloc(100000), 1, 100000));
		_exit(5);
	}
	*private = 4;
	CHECK(write(ends[1], "s", 1) == 1 && WEXITSTATUS(status_of(child)) == 5);
	CHECK(*shared == 's' && *private == 4 && *heap == 'h' && on_stack_and_static == 1);
	free(heap);
	return unused;
}

CASE(forked_child_has_a_copy)
{
	fork_and_look(NULL);
	join(start(fork_and_look, NULL));
}

static void *spawn(void *script)
{
	pid_t child;

	CHECK(posix_spawn(&child, "/missing", NULL, NULL, (char *[]){ "missing", NULL }, environ) ==
	      ENOENT);
	CHECK(!posix_spawnp(&child, "sh", NULL, NULL, (char *[]){ "sh", "-c", script, NULL },
			    environ));
	return (void *)(intptr_t)child;
}

static void *fork_briefly(void *unused)
{
	pid_t child = fork();

	(void)unused;
	if (!child)
		_exit(usleep(20000) + 7);
	return (void *)(intptr_t)child;
}

static void *await_any(void *unused)
{
	int status;

	(void)unused;
	return (void *)(intptr_t)(wait(&status) < 0 ? -errno : WEXITSTATUS(status));
}

CASE(any_thread_waits_for_a_child)
{
	siginfo_t info;
	sigset_t set;
	pid_t child;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	child = (pid_t)(intptr_t)join(start(fork_briefly, NULL));
	CHECK(sigwaitinfo(&set, &info) == SIGCHLD && info.si_pid == child &&
	      WEXITSTATUS(status_of(child)) == 7);
	child = (pid_t)(intptr_t)join(start(spawn, "exit 3"));
	CHECK(!waitid(P_PID, child, &info, WEXITED) && info.si_status == 3);
	spawn("sleep 0.02; exit 4");
	CHECK((intptr_t)join(start(await_any, NULL)) == 4);
	join(start(fork_briefly, NULL));
	CHECK((intptr_t)join(start(await_any, NULL)) == 7);
	CHECK((intptr_t)join(start(await_any, NULL)) == -ECHILD);
}

static void *spawn_often(void *unused)
{
	for (int i = 0; i < 30; i++)
		CHECK(!status_of((pid_t)(intptr_t)spawn(":")));
	return unused;
}

/* The exec would wait for ever if a child had been taken for a thread. */
CASE(threads_fork_and_spawn_at_once)
{
	pthread_t spawner = start(spawn_often, NULL);

	while (pthread_tryjoin_np(spawner, NULL)) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		CHECK(!status_of(child));
	}
	CHECK(!execl("/bin/true", "true", NULL));
}

static void *lock_and_end(void *mutex)
{
	CHECK(!pthread_mutex_lock(mutex));
	return NULL;
}

CASE(robust_mutex_outlives_its_owner)
{
	pthread_mutex_t *mutex = mmap(NULL, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t kind;

	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex, &kind);
	join(start(lock_and_end, mutex));
	CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD);
}

CASE(child_runs_with_the_programs_signals_and_descriptors)
{
	char text[PAGE] = "";
	FILE *output;

	signal(SIGUSR1, SIG_IGN);
	output = popen("kill -USR1 $$; env | grep -e LD_PRE -e ECOTLB; ls -l /proc/$$/fd; grep "
		       "SigBlk /proc/self/status",
		       "r");
	CHECK(output && fgets(text, sizeof(text), output));
	while (fgets(text, sizeof(text), output))
		CHECK(!strstr(text, "libecotlb") && !strstr(text, "ECOTLB_EMULATE") &&
		      !strstr(text, "memfd:"));
	CHECK(!strcmp(text, "SigBlk:\t0000000000000000\n") && !pclose(output));
}

CASE(program_executes_another)
{
	join(start(await_any, NULL));
	CHECK(execl("/missing", "missing", NULL) && errno == ENOENT);
	CHECK(execl("/", "folder", NULL) && errno == EACCES);
	helper_call(free, NULL);
	CHECK(!execl("/proc/self/exe", "cores-cases", "forked_child_has_a_copy", NULL));
}
