// SPDX-License-Identifier: MIT
#include "lazy.hpp"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <map>
#include <random>
#include <set>
#include <sys/wait.h>
#include <vector>

static int open_read_only(size_t length)
{
	int writable = memfd_create("file", 0);
	int fd = open(("/proc/self/fd/" + std::to_string(writable)).c_str(), O_RDONLY);

	REQUIRE(ftruncate(writable, length) == 0);
	close(writable);
	return fd;
}

TEST_CASE("a freed range is deferred, and comes back zeroed", "[lazy]")
{
	Lazy lazy;
	size_t length = pages(GENERATE(1, 2, 64, 700));
	char *first = map(length);

	memset(first, 0xaa, length);
	REQUIRE(ecotlb_munmap(first, length, 0) == 0);
	CHECK(is_mapped(first));
	CHECK(stats().held_bytes == length);
	REQUIRE(map(length) == first);
	CHECK(static_cast<size_t>(std::count(first, first + length, 0)) == length);
	CHECK(lazy.count(&ecotlb_lazy_stats::reused) == 1);

	REQUIRE(ecotlb_munmap(first, length, ECOTLB_SYNC) == 0);
	CHECK(!is_mapped(first));
	CHECK(lazy.count(&ecotlb_lazy_stats::deferred) == 1);
	CHECK(lazy.count(&ecotlb_lazy_stats::passed_through) == 1);
}

TEST_CASE("a read-only file mapping is revived for the same request only", "[lazy]")
{
	Lazy lazy;
	int fd = open_read_only(pages(4));
	auto map_file = [&](size_t length, int flags, off_t offset) {
		return ecotlb_mmap(nullptr, length, PROT_READ, flags, fd, offset);
	};

	// Only what has been asked for twice is kept for reuse.
	ecotlb_munmap(map_file(pages(1), MAP_SHARED, 0), pages(1), 0);
	void *first = map_file(pages(1), MAP_SHARED, 0);
	ecotlb_munmap(first, pages(1), 0);
	CHECK(map_file(pages(1), MAP_SHARED, pages(1)) != first);
	CHECK(map_file(pages(2), MAP_SHARED, 0) != first);
	CHECK(map_file(pages(1), MAP_PRIVATE, 0) != first);
	CHECK(map_file(pages(1) - 1, MAP_SHARED, 0) == first);
	CHECK(lazy.count(&ecotlb_lazy_stats::reused) == 1);
	close(fd);
}

TEST_CASE("steady reuse does not keep a file mapping, and so its open file, for ever", "[lazy]")
{
	Lazy lazy(0, 300);
	int fd = open_read_only(pages(1));

	CHECK(eventually([&] {
		ecotlb_munmap(ecotlb_mmap(nullptr, 1, PROT_READ, MAP_SHARED, fd, 0), 1, 0);
		return lazy.count(&ecotlb_lazy_stats::batches) > 0;
	}));
	CHECK(lazy.count(&ecotlb_lazy_stats::reused) > 0);
	close(fd);
}

TEST_CASE("a linked program reuses reservations", "[lazy]")
{
	Lazy lazy;

	for (int i = 0; i < 100; i++) {
		auto *stack = static_cast<char *>(ecotlb_mmap(nullptr, pages(9), PROT_NONE,
							      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

		REQUIRE(ecotlb_mprotect(stack + pages(1), pages(8), PROT_READ | PROT_WRITE) == 0);
		REQUIRE(stack[pages(8)]++ == 0);
		ecotlb_munmap(stack, pages(9), 0);
	}
	// The first 32 reservations are closed together.
	CHECK(lazy.count(&ecotlb_lazy_stats::reused) == 100 - 32);
}

TEST_CASE("without reuse, frees are released in batches", "[lazy]")
{
	Lazy lazy(0, 60000, ECOTLB_LAZY_NO_REUSE);

	for (int i = 0; i < 5000; i++) {
		char *memory = map(pages(1));

		REQUIRE(*memory == 0);
		*memory = 1;
		ecotlb_munmap(memory, pages(1), 0);
	}
	CHECK(lazy.count(&ecotlb_lazy_stats::deferred) == 5000);
	CHECK(lazy.count(&ecotlb_lazy_stats::reused) == 0);
	CHECK(lazy.count(&ecotlb_lazy_stats::batches) > 0);
	CHECK(lazy.count(&ecotlb_lazy_stats::batches) < 5000 / 64);
}

TEST_CASE("no more than the limit is held", "[lazy]")
{
	uint64_t limit = GENERATE(64 << 20, 1 << 20), most = 0;
	Lazy lazy(limit);
	std::vector<char *> all(40);

	for (auto &memory : all)
		memset(memory = map(limit / 8), 1, limit / 8);
	for (char *memory : all) {
		ecotlb_munmap(memory, limit / 8, 0);
		most = std::max(most, stats().held_bytes);
	}
	CHECK(most == limit);
	CHECK(std::count_if(all.begin(), all.end(), is_mapped) <= 8);
	CHECK(ecotlb_flush(0) == 0);
	CHECK(std::none_of(all.begin(), all.end(), is_mapped));
}

TEST_CASE("age alone releases a range, each time the process goes idle", "[lazy]")
{
	Lazy lazy(0, 0);

	for (int i = 0; i < 3; i++) {
		char *memory = map(pages(1));

		ecotlb_munmap(memory, pages(1), 0);
		CHECK(eventually([&] { return !is_mapped(memory); }));
		std::this_thread::sleep_for(std::chrono::milliseconds(40));
	}
	CHECK(lazy.count(&ecotlb_lazy_stats::deferred) == 3);
}

TEST_CASE("mprotect and mremap see a freed range as gone", "[lazy]")
{
	Lazy lazy;
	char *memory = map(pages(3));

	memory[0] = 7;
	ecotlb_munmap(memory + pages(2), pages(1), 0);
	CHECK(ecotlb_mprotect(memory + pages(2), pages(1), PROT_READ) == -1);
	CHECK(errno == ENOMEM);
	ecotlb_munmap(memory + pages(1), pages(1), 0);
	REQUIRE(ecotlb_mremap(memory, pages(1), pages(3), 0, nullptr) == memory);
	ecotlb_flush(0);
	CHECK(memory[0] + memory[pages(1)] + memory[pages(2)] == 7);
	ecotlb_munmap(memory, pages(3), 0);
}

TEST_CASE("starting and stopping", "[lazy]")
{
	for (ecotlb_lazy_opts bad :
	     { ecotlb_lazy_opts{ sizeof(ecotlb_lazy_opts), 1, 0, 0, nullptr },
	       ecotlb_lazy_opts{ sizeof(ecotlb_lazy_opts), 0, 1, 0, nullptr },
	       ecotlb_lazy_opts{ sizeof(ecotlb_lazy_opts), 0, 0, 2, nullptr },
	       ecotlb_lazy_opts{ 0, 0, 0, 0, nullptr } })
		CHECK(ecotlb_lazy_start(&bad) == -EINVAL);
	CHECK(ecotlb_join() == -ESRCH);

	Lazy lazy;
	char *early = map(pages(1)), *late = map(pages(1));

	CHECK(ecotlb_lazy_start(nullptr) == -EALREADY);
	CHECK(ecotlb_munmap(early, pages(1), 2) == -1);
	ecotlb_munmap(early, pages(1), 0);
	CHECK(ecotlb_lazy_stop() == 0);
	CHECK(!is_mapped(early));
	ecotlb_munmap(late, pages(1), 0);
	CHECK(!is_mapped(late));
}

TEST_CASE("an older caller gets only the statistics that it has room for", "[lazy]")
{
	ecotlb_lazy_stats older = {};

	older.size = offsetof(ecotlb_lazy_stats, reused);
	older.reused = 12345;
	CHECK(ecotlb_lazy_get_stats(&older) == 0);
	CHECK(older.reused == 12345);
}

TEST_CASE("a forked child starts stopped, and can start", "[lazy]")
{
	Lazy lazy;
	char *freed = map(pages(1));
	int status = -1;

	ecotlb_munmap(freed, pages(1), 0);
	ecotlb_join();
	pid_t child = fork();
	if (!child)
		_exit(is_mapped(freed) || stats().deferred || ecotlb_sweep() != -ENOENT ||
		      ecotlb_lazy_start(nullptr) || ecotlb_sweep() != -ENOENT || ecotlb_join());
	waitpid(child, &status, 0);
	CHECK(status == 0);
}

TEST_CASE("random maps and partial unmaps lose nothing and leave nothing", "[lazy][property]")
{
	unsigned seed = GENERATE(1, 2, 3, 4);
	Lazy lazy(1 << 20, 60000, seed % 2 ? 0 : ECOTLB_LAZY_NO_REUSE);
	std::mt19937 random(seed);
	std::map<char *, char> live; // by page: its mark
	std::set<char *> ever;

	for (int step = 0; step < 10000; step++) {
		size_t length = pages(1 + random() % 6);
		auto some = std::next(live.begin(), live.empty() ? 0 : random() % live.size());

		CAPTURE(seed, step);
		if (live.size() < 50 + random() % 300) {
			char *memory = map(length);

			for (char *page = memory; page < memory + length; page += pages(1)) {
				REQUIRE((!live.count(page) && !*page));
				live[page] = *page = static_cast<char>(1 + step % 100);
				ever.insert(page);
			}
			continue;
		}
		char *start = some->first, *end = start;
		for (; end < start + length && live.count(end); end += pages(1)) {
			REQUIRE(*end == live[end]);
			live.erase(end);
		}
		if (random() % 8 == 0)
			REQUIRE(ecotlb_mprotect(start, end - start, PROT_READ) == 0);
		REQUIRE(ecotlb_munmap(start, end - start, random() % 16 ? 0 : ECOTLB_SYNC) == 0);
	}
	for (auto [page, mark] : live) {
		REQUIRE(*page == mark);
		ecotlb_munmap(page, pages(1), 0);
	}
	ecotlb_flush(0);
	CHECK(std::none_of(ever.begin(), ever.end(), is_mapped));
	CHECK(lazy.count(&ecotlb_lazy_stats::deferred) > 4000);
}

TEST_CASE("a large pool is released in bounded batches", "[lazy]")
{
	Lazy lazy;
	std::vector<char *> all(48);

	for (auto &memory : all)
		memset(memory = map(1 << 20), 1, 1 << 20);
	for (auto *memory : all)
		ecotlb_munmap(memory, 1 << 20, 0);
	CHECK(lazy.count(&ecotlb_lazy_stats::batches) == 0);
	CHECK(ecotlb_flush(0) == 0);
	CHECK(lazy.count(&ecotlb_lazy_stats::batches) == 3);
}
