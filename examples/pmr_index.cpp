// SPDX-License-Identifier: MIT
// Rebuilds an index in large temporary vectors, and publishes each version to a running reader.
//
//   c++ -std=c++17 pmr_index.cpp $(pkg-config --cflags --libs ecotlb) -pthread
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ecotlb/lazy.hpp>
#include <numeric>
#include <thread>
#include <vector>

constexpr unsigned entries = 100000, versions = 500;

static ecotlb::mapping build(unsigned version, std::pmr::memory_resource &memory)
{
	std::pmr::vector<unsigned> values(entries, &memory);
	ecotlb::mapping index(entries * sizeof(unsigned));

	std::iota(values.begin(), values.end(), version);
	std::memcpy(index.data(), values.data(), index.size());
	return index;
}

static void serve(const std::atomic<const std::byte *> &current, const std::atomic<bool> &done)
{
	while (!done) {
		ecotlb::read_guard guard;
		const auto *values = reinterpret_cast<const volatile unsigned *>(current.load());

		for (unsigned key = 0; key < entries; key++) {
			if (values[key] != values[0] + key)
				std::abort();
		}
	}
}

int main()
try {
	ecotlb::page_resource memory;
	ecotlb::mapping index = build(0, memory);
	std::atomic<const std::byte *> current{ index.data() };
	std::atomic<bool> done{ false };
	std::thread reader(serve, std::cref(current), std::cref(done));
	ecotlb_lazy_stats stats = {};

	for (unsigned version = 1; version <= versions; version++) {
		ecotlb::mapping next = build(version, memory);

		current = next.data();
		index = std::move(next); // frees the old one, without waiting for the reader
	}
	done = true;
	reader.join();
	stats.size = sizeof(stats);
	ecotlb_lazy_get_stats(&stats);
	std::printf("%lu blocks and mappings were reused\n", stats.reused);
	return stats.reused < versions;
} catch (const std::exception &error) {
	std::fprintf(stderr, "%s\n", error.what());
	return 1;
}
