// SPDX-License-Identifier: MIT
#include "lazy.hpp"

#include <algorithm>
#include <atomic>
#include <string>
#include <sys/wait.h>
#include <vector>

namespace
{

// A joined thread that sweeps only when told to, and ends without leaving.
struct Reader {
	std::atomic<int> tid{ 0 }, sweeps{ 0 };
	std::atomic<bool> done{ false };
	std::thread thread{ [this] {
		ecotlb_join();
		for (tid = gettid(); !done; std::this_thread::yield()) {
			if (sweeps) {
				ecotlb_sweep();
				sweeps--;
			}
		}
	} };

	Reader()
	{
		eventually([&] { return tid != 0; });
	}

	~Reader()
	{
		done = true;
		thread.join();
	}

	void sweep()
	{
		sweeps++;
		eventually([&] { return !sweeps; });
	}
};

// A thread that has the read lock until it is told to drop it, and then sleeps.
struct Guarded {
	std::atomic<int> stage{ 0 };
	std::thread thread{ [this] {
		stage = !ecotlb_read_lock();
		eventually([&] { return stage == 2; });
		stage = 3 + ecotlb_read_unlock();
		eventually([&] { return stage == 4; });
	} };

	Guarded()
	{
		REQUIRE(eventually([&] { return stage == 1; }));
	}

	~Guarded()
	{
		stage = 4;
		thread.join();
	}

	void unlock()
	{
		stage = 2;
		REQUIRE(eventually([&] { return stage == 3; }));
	}
};

std::atomic<int> warned_of;

} // namespace

TEST_CASE("a freed range stays until every joined thread has swept", "[readers]")
{
	Lazy lazy;
	Reader one, other;
	char *memory = map(pages(1));

	*memory = 7;
	REQUIRE(ecotlb_join() == 0);
	CHECK(ecotlb_join() == -EALREADY);
	CHECK(ecotlb_lazy_stop() == -EBUSY);
	ecotlb_munmap(memory, pages(1), 0);
	one.sweep();
	other.sweep();
	ecotlb_flush(0);
	CHECK(map(pages(1)) != memory);
	CHECK(*memory == 7);
	CHECK(stats().pending_bytes == pages(1));

	ecotlb_sweep();
	CHECK(stats().pending_bytes == 0);
	CHECK(map(pages(1)) == memory);
}

TEST_CASE("a mapping that needs an unswept range fails", "[readers]")
{
	Lazy lazy;
	char *memory = map(pages(2)), *freed = memory + pages(1);
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;

	ecotlb_join();
	ecotlb_munmap(freed, pages(1), 0);
	CHECK(ecotlb_mmap(freed, pages(1), PROT_READ, flags | MAP_FIXED, -1, 0) == MAP_FAILED);
	CHECK(errno == EBUSY);
	CHECK(ecotlb_mremap(memory, pages(1), pages(2), 0, nullptr) == MAP_FAILED);
	CHECK(ecotlb_mprotect(freed, pages(1), PROT_NONE) == -1);
	CHECK(ecotlb_mmap(freed, pages(1), PROT_READ, flags, -1, 0) != freed);
	ecotlb_leave();
	CHECK(ecotlb_mmap(freed, pages(1), PROT_READ, flags | MAP_FIXED_NOREPLACE, -1, 0) == freed);
}

TEST_CASE("a failed mremap does not make the next free a sweep", "[readers]")
{
	Lazy lazy;
	char *in_use = map(pages(1)), *stuck = map(pages(2));

	ecotlb_join();
	ecotlb_munmap(in_use, pages(1), 0);
	CHECK(ecotlb_mremap(stuck, pages(1), pages(2), 0, nullptr) == MAP_FAILED);
	ecotlb_munmap(stuck, pages(2), 0);
	CHECK(stats().pending_bytes == pages(3));
}

TEST_CASE("a free waits for a grace period that began after it", "[readers]")
{
	static std::atomic<int> begun, allowed;
	Lazy lazy(0, 60000, 0, [] {
		int mine = ++begun;

		eventually([&] { return allowed >= mine; });
	});
	char *first = map(pages(1)), *second = map(pages(2));

	ecotlb_munmap(first, pages(1), 0);
	CHECK(eventually([] { return begun == 1; }));
	ecotlb_munmap(second, pages(2), 0);
	CHECK(stats().pending_bytes == pages(3));
	allowed = 1;
	CHECK(eventually([] { return begun == 2; }));
	CHECK(stats().pending_bytes == pages(2));
	allowed = 1000;
	CHECK(ecotlb_flush(ECOTLB_SYNC) == 0);
	CHECK(!is_mapped(second));
	ecotlb_join();
	CHECK(ecotlb_lazy_stop() == -EBUSY);
}

TEST_CASE("nobody can join once a stop is waiting for its last grace period", "[readers]")
{
	static std::atomic<bool> waiting, go_on;
	Lazy lazy(0, 60000, 0, [] {
		waiting = true;
		eventually([] { return go_on.load(); });
	});
	int stopped = 1;
	std::thread stopping([&] { stopped = ecotlb_lazy_stop(); });

	CHECK(eventually([] { return waiting.load(); }));
	CHECK(ecotlb_join() == -ESRCH);
	go_on = true;
	stopping.join();
	CHECK(stopped == 0);
}

TEST_CASE("a stalled reader is reported, and outranks every limit", "[readers]")
{
	Lazy lazy(1 << 20, 3);
	std::vector<char *> all(2000);
	auto before = ecotlb_set_log(
		[](const char *line) { warned_of = std::stoi(line + sizeof("thread")); });
	{
		Reader stalled;

		for (auto &memory : all) {
			memory = map(pages(1));
			*memory = 7;
			ecotlb_munmap(memory, pages(1), 0);
		}
		CHECK(eventually([&] { return warned_of == stalled.tid; }));
		CHECK(stats().stalled_readers == 1);
		CHECK(stats().held_bytes == pages(all.size()));
		CHECK(std::all_of(all.begin(), all.end(),
				  [](const char *memory) { return *memory == 7; }));

		stalled.sweep();
		CHECK(stats().pending_bytes == 0);
		CHECK(stats().stalled_readers == 0);
		ecotlb_munmap(map(pages(1)), pages(1), 0);
	}
	CHECK(eventually([] { return stats().held_bytes == 0; }));
	ecotlb_set_log(before);
}

TEST_CASE("memory that may not linger still waits for readers, and no longer", "[readers]")
{
	Lazy lazy;
	void *shared = ecotlb_mmap(nullptr, pages(1), PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	ecotlb_join();
	ecotlb_munmap(shared, pages(1), 0);
	CHECK(is_mapped(shared));
	ecotlb_sweep();
	CHECK(!is_mapped(shared));
}

TEST_CASE("a synchronous free, or one of foreign memory, waits and sweeps", "[readers]")
{
	Lazy lazy;
	Reader reader;
	bool foreign = GENERATE(false, true);
	void *memory =
		foreign ? mmap(nullptr, pages(1), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
			: map(pages(1));
	std::atomic<bool> returned{ false };
	std::thread freeing([&] {
		ecotlb_join();
		returned = !ecotlb_munmap(memory, pages(1), foreign ? 0 : ECOTLB_SYNC);
	});

	std::this_thread::sleep_for(std::chrono::milliseconds(50));
	CHECK(!returned);
	CHECK(is_mapped(memory));
	CHECK(eventually([&] {
		reader.sweep();
		return returned.load();
	}));
	freeing.join();
	CHECK(!is_mapped(memory));
}

TEST_CASE("a read lock holds up the frees that follow it, until its outermost unlock", "[readers]")
{
	Lazy lazy;
	Guarded older;
	char *before = map(pages(1)), *after = map(pages(2));

	ecotlb_munmap(before, pages(1), 0);
	REQUIRE((!ecotlb_read_lock() && !ecotlb_read_lock()));
	ecotlb_munmap(after, pages(2), 0);
	CHECK(stats().pending_bytes == pages(3));
	older.unlock();
	ecotlb_read_unlock();
	ecotlb_join();
	ecotlb_sweep();
	ecotlb_leave();
	CHECK(stats().pending_bytes == pages(2));
	CHECK(ecotlb_flush(ECOTLB_SYNC) == -EDEADLK);
	CHECK(ecotlb_lazy_stop() == -EBUSY);
	CHECK(ecotlb_read_unlock() == 0);
	CHECK(ecotlb_read_unlock() == -ENOENT);
	// The other thread is asleep, and holds nothing back.
	CHECK(stats().pending_bytes == 0);
	ecotlb_munmap(map(pages(1)), pages(1), 0);
	CHECK(stats().pending_bytes == 0);
}

TEST_CASE("what a read lock held up is released with no further call", "[readers]")
{
	Lazy lazy(0, 3);
	Guarded reader;
	char *memory = map(pages(1));

	ecotlb_munmap(memory, pages(1), 0);
	reader.unlock();
	CHECK(eventually([&] { return !is_mapped(memory); }));
}

TEST_CASE("a flush releases what a read lock held up", "[readers]")
{
	Lazy lazy;
	char *memory = map(pages(1));

	ecotlb_read_lock();
	ecotlb_munmap(memory, pages(1), 0);
	ecotlb_read_unlock();
	CHECK((!ecotlb_flush(0) && !is_mapped(memory)));
}

TEST_CASE("while the library is stopped, a free blocks for a read lock", "[readers]")
{
	Guarded reader;
	char *memory = map(pages(1));
	std::thread freeing(ecotlb_munmap, memory, pages(1), 0);

	std::this_thread::sleep_for(std::chrono::milliseconds(50));
	CHECK(is_mapped(memory));
	reader.unlock();
	freeing.join();
}

TEST_CASE("a free that cannot wait for its own lock is left to a later call", "[readers]")
{
	char *memory = map(pages(1));

	ecotlb_read_lock();
	CHECK(ecotlb_munmap(memory, pages(1), ECOTLB_SYNC) == -1);
	CHECK(ecotlb_munmap(memory, pages(1), 0) == 0);
	CHECK(is_mapped(memory));
	ecotlb_read_unlock();
	CHECK(ecotlb_flush(0) == 0);
	CHECK(!is_mapped(memory));
}

TEST_CASE("a reader can start the library while a stop waits for it", "[readers]")
{
	Lazy lazy;

	ecotlb_read_lock();
	ecotlb_munmap(map(pages(1)), pages(1), 0);
	std::thread stopping(ecotlb_lazy_stop);

	while (ecotlb_lazy_start(nullptr))
		std::this_thread::yield();
	ecotlb_read_unlock();
	stopping.join();
}

TEST_CASE("a thread that ends with the read lock keeps it", "[readers]")
{
	int status;

	if (!fork()) {
		ecotlb_lazy_start(nullptr);
		char *memory = map(pages(1));

		std::thread(ecotlb_read_lock).join();
		_exit(ecotlb_munmap(memory, pages(1), 0) || ecotlb_flush(0) || !is_mapped(memory));
	}
	CHECK((wait(&status) > 0 && !status));
}

TEST_CASE("a forked child keeps its own read lock, and no other thread's", "[readers]")
{
	Guarded other;
	int status;

	ecotlb_read_lock();
	if (!fork())
		_exit(ecotlb_flush(ECOTLB_SYNC) != -EDEADLK || ecotlb_read_unlock() ||
		      ecotlb_flush(ECOTLB_SYNC));
	ecotlb_read_unlock();
	other.unlock();
	CHECK((wait(&status) > 0 && !status));
}

TEST_CASE("discarded pages stay for a reader, and are not taken back under it", "[readers]")
{
	Lazy lazy;
	Guarded reader;
	// The second is too large to be put off for any other reason.
	size_t size = GENERATE(pages(2), size_t(64) << 20);
	char *memory = map(size);
	std::atomic<int> taken{ -1 };

	*memory = 7;
	REQUIRE(ecotlb_discard(memory, size) == 0);
	REQUIRE(ecotlb_discard(memory, pages(1)) == 0);
	ecotlb_flush(0);
	CHECK(stats().pending_bytes == size);
	std::thread owner([&] { taken = ecotlb_take_back(memory, pages(1)); });

	std::this_thread::sleep_for(std::chrono::milliseconds(50));
	CHECK((taken == -1 && *memory == 7));
	reader.unlock();
	owner.join();
	REQUIRE(taken >= 0);
	*memory = 8;
	ecotlb_flush(ECOTLB_SYNC);
	CHECK(*memory == 8);
	CHECK(ecotlb_take_back(memory + pages(1), size - pages(1)) == 1);
	ecotlb_munmap(memory, size, 0);
}

TEST_CASE("a reader cannot take back what it holds up, and a munmap ends a discard", "[readers]")
{
	Lazy lazy;
	char *memory = map(pages(2));

	ecotlb_read_lock();
	ecotlb_discard(memory, pages(1));
	CHECK(ecotlb_take_back(memory, pages(1)) == -EDEADLK);
	CHECK(ecotlb_munmap(memory, pages(2), 0) == 0);
	ecotlb_read_unlock();
	CHECK(stats().pending_bytes == 0);
	REQUIRE(map(pages(2)) == memory);
	*memory = 7;
	ecotlb_flush(ECOTLB_SYNC);
	CHECK(*memory == 7);
}
