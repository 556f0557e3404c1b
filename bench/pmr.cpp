// SPDX-License-Identifier: MIT
// Two threads fill and drop strings of 128 KiB to 4 MiB. Prints their number, and the nanoseconds
// that each took.
//
//   ecotlb-pmr new_delete|page_resource
#include <atomic>
#include <chrono>
#include <cstdio>
#include <ecotlb/lazy.hpp>
#include <random>
#include <string_view>
#include <thread>
#include <vector>

using Clock = std::chrono::steady_clock;
constexpr std::chrono::nanoseconds duration = std::chrono::milliseconds(400);

static void fill(std::pmr::memory_resource *memory, unsigned seed, std::atomic<unsigned> &count)
{
	std::minstd_rand random(seed);

	for (auto end = Clock::now() + duration; Clock::now() < end;) {
		std::pmr::vector<std::pmr::string> batch(memory);

		for (int i = 0; i < 8; i++, count++)
			batch.emplace_back(ECOTLB_LARGE_BLOCK * (1 + random() % 32), 'a');
	}
}

int main(int argc, char **argv)
try {
	bool is_ours = argc > 1 && std::string_view(argv[1]) == "page_resource";
	std::pmr::memory_resource *memory =
		is_ours ? new ecotlb::page_resource : std::pmr::new_delete_resource();
	std::atomic<unsigned> count{ 0 };
	std::thread other(fill, memory, 1, std::ref(count));
	ecotlb_lazy_stats stats = {};

	fill(memory, 2, count);
	other.join();
	stats.size = sizeof(stats);
	ecotlb_lazy_get_stats(&stats);
	std::printf("%u %f\n", count.load(), double(duration.count()) / count);
	return is_ours && stats.reused < count / 2;
} catch (const std::exception &) {
	return 1;
}
