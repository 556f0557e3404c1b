/* SPDX-License-Identifier: MIT */
#include "hazard.h"
#include "intercept/symbols.h"

#include <dirent.h>
#include <signal.h>

size_t page;
bool lazy, reusing;

long unseen_syscall(long number, long a, long b, long c, long d)
{
	/* libc's own, since an inline call would be found. */
	long (*call)(long, ...) = symbols_find(symbols_libc(), "syscall");
	int saved = errno;
	long result = call(number, a, b, c, d, -1L, 0L);

	result = result == -1 ? -errno : result;
	errno = saved;
	return result;
}

bool is_filled(const char *memory, size_t length, int byte)
{
	return *memory == (char)byte && !memcmp(memory, memory + 1, length - 1);
}

char *map(size_t length)
{
	char *memory = mmap(NULL, length, RW, ANON, -1, 0);

	CHECK(memory != MAP_FAILED && is_filled(memory, length, 0));
	return memory;
}

char *map_filled(size_t length, int byte)
{
	return memset(map(length), byte, length);
}

char *remote_address(void)
{
	return (char *)((uintptr_t)map(page) / 2 & -(uintptr_t)MIB);
}

bool is_mapped(const void *address)
{
	return !unseen(SYS_msync, address, 1, MS_ASYNC, 0);
}

bool is_readable(const void *address)
{
	int ends[2];
	bool readable;

	CHECK(!pipe(ends));
	readable = write(ends[1], address, 1) == 1;
	CHECK(!close(ends[0]) && !close(ends[1]));
	return readable;
}

size_t resident_bytes(const char *memory, size_t length)
{
	size_t bytes = 0;

	for (size_t offset = 0; offset < length; offset += page) {
		unsigned char resident = 0;

		if (!mincore((void *)(memory + offset), page, &resident) && (resident & 1))
			bytes += page;
	}
	return bytes;
}

void unmap_deferred(void *address, size_t length)
{
	CHECK(!munmap(address, length) && is_mapped(address) == lazy);
}

void unmap_promptly(void *address, size_t length)
{
	CHECK(!munmap(address, length) && !is_mapped(address));
}

void *defer_one(void *unused)
{
	unmap_deferred(map(page), page);
	return unused;
}

void wait_for_success(pid_t child)
{
	int status = -1;

	CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

pid_t fork_threaded(void)
{
	pid_t child = fork();

	if (!child) {
		warm_up();
		start_idle_thread();
	}
	return child;
}

/* A fork empties the heaps. */
void drain(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	wait_for_success(child);
}

void churn(unsigned cycles)
{
	static _Atomic unsigned turn;

	for (unsigned i = 0; i < cycles; i++) {
		unsigned mine = turn++;
		size_t first_length = (1 + mine % 3) * page;
		int byte = 1 + (int)(mine % 250);
		char *first = map_filled(first_length, byte), *second = map_filled(page, byte + 1);

		CHECK(is_filled(first, first_length, byte) && !munmap(first, first_length));
		if (mine % 16 == 0)
			CHECK(!mprotect(second, page, PROT_READ));
		CHECK(is_filled(second, page, byte + 1) && !munmap(second, page));
	}
}

pthread_t start_thread(void *(*fn)(void *), void *argument)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, fn, argument));
	return thread;
}

static void *churn_for_ever(void *unused)
{
	for (;;)
		churn(100);
	return unused;
}

void churn_in_background(void)
{
	start_thread(churn_for_ever, NULL);
}

static void *idle(void *unused)
{
	for (;;)
		pause();
	return unused;
}

void start_idle_thread(void)
{
	start_thread(idle, NULL);
}

int count_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	int count = 0;

	CHECK(tasks);
	for (struct dirent *entry; (entry = readdir(tasks));)
		count += *entry->d_name != '.';
	closedir(tasks);
	return count;
}

/* The library reads the program's code at its first deferral, and the new user may be denied it. */
bool leave_root(void)
{
	pthread_attr_t small; /* libc keeps the stack, and it counts toward RLIMIT_MEMLOCK */
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 * KIB);
	CHECK(!pthread_create(&thread, &small, defer_one, NULL) && !pthread_join(thread, NULL));
	CHECK_EVENTUALLY(count_threads() == 1);
	return geteuid() || !setuid(65534);
}

void sleep_ms(unsigned ms)
{
	usleep(ms * 1000);
}

void write_file(const char *name, size_t length, int byte)
{
	int fd = open(name, O_WRONLY | O_CREAT, 0755);
	char *data = malloc(length);

	CHECK(fd >= 0 && data);
	CHECK(write(fd, memset(data, byte, length), length) == (ssize_t)length && !close(fd));
	free(data);
}

char *map_file(int fd, size_t length, int flags)
{
	char *memory = mmap(NULL, length, PROT_READ, flags, fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

void handle(int signal, void (*handler)(int))
{
	CHECK(!sigaction(signal,
			 &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART },
			 NULL));
}

uint64_t read_number(const char *path)
{
	char text[64] = "";
	int fd = open(path, O_RDONLY);

	CHECK(read(fd, text, sizeof(text) - 1) > 0 && !close(fd));
	return strtoull(text, NULL, 10);
}

uint64_t read_status(const char *label)
{
	char text[4096] = "";
	int fd = open("/proc/self/status", O_RDONLY);

	CHECK(read(fd, text, sizeof(text) - 1) > 0 && !close(fd) && strstr(text, label));
	return strtoull(strstr(text, label) + strlen(label), NULL, 10) * KIB;
}

void run_again_with(const char *name, const char *variable, const char *value)
{
	setenv(variable, value, 1);
	CHECK(!execl("/proc/self/exe", "hazards", "--case", name,
		     reusing ? "default"
		     : lazy  ? "no-reuse"
			     : "kernel",
		     NULL));
}
