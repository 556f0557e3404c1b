// SPDX-License-Identifier: MIT
// Blocks of the page heap, and the C++ types.
#include "lazy.hpp"

#include <algorithm>
#include <cstring>
#include <ecotlb/lazy.hpp>
#include <optional>
#include <random>
#include <vector>

TEST_CASE("blocks keep their bytes and their alignment, whether or not the library runs",
	  "[blocks]")
{
	struct Block {
		char *start;
		size_t size;
		char mark;
	} blocks[8] = {};
	std::optional<Lazy> lazy;
	std::mt19937 random(1);
	uint64_t reused = stats().reused;

	for (int step = 0; step < 1500; step++) {
		Block &block = blocks[random() % 8];
		size_t size = 1 + random() % (1 << 20), alignment = size_t(1) << random() % 22;
		auto holds = [&](size_t count, char mark) {
			return *block.start == mark &&
			       !memcmp(block.start, block.start + 1, count - 1);
		};

		if (step % 500 == 100)
			lazy.emplace();
		if (step % 500 == 450)
			lazy.reset();
		REQUIRE((!block.start || holds(block.size, block.mark)));
		if (block.start && random() % 2) {
			block.start = static_cast<char *>(
				ecotlb_block_resize(block.start, block.size, size));
			REQUIRE(holds(std::min(size, block.size), block.mark));
		} else {
			REQUIRE((!block.start || !ecotlb_block_free(block.start, block.size)));
			block.start = static_cast<char *>(
				ecotlb_block_alloc(size, alignment, ECOTLB_ZEROED));
			REQUIRE(reinterpret_cast<uintptr_t>(block.start) % alignment == 0);
			REQUIRE(holds(size, 0));
		}
		block = { block.start, size, static_cast<char>(1 + step % 100) };
		memset(block.start, block.mark, size);
	}
	for (Block &block : blocks)
		CHECK(ecotlb_block_free(block.start, block.size) == 0);
	CHECK(stats().reused - reused > 100);
	CHECK(stats().held_bytes == 0);
}

TEST_CASE("a block that cannot be had is refused, and an old one stays", "[blocks]")
{
	Lazy lazy;
	char *block = static_cast<char *>(ecotlb_block_alloc(pages(40), 0, 0));

	*block = 7;
	for (size_t size : { SIZE_MAX, SIZE_MAX / 8 }) {
		CHECK((!ecotlb_block_alloc(size, 0, 0) && errno == ENOMEM));
		CHECK((!ecotlb_block_resize(block, pages(40), size) && errno == ENOMEM));
	}
	CHECK((!ecotlb_block_alloc(0, 0, 0) && errno == EINVAL));
	CHECK((!ecotlb_block_alloc(1, 3, 0) && errno == EINVAL));
	CHECK(ecotlb_block_free(block + 1, pages(40)) == -EINVAL);
	CHECK(*block == 7);
	CHECK(ecotlb_block_free(block, pages(40)) == 0);
}

TEST_CASE("the resource reuses large blocks, which wait for no guard", "[blocks]")
{
	Lazy lazy;
	ecotlb::page_resource memory(std::pmr::null_memory_resource());
	ecotlb::read_guard guard;
	void *first = memory.allocate(1 << 20);

	memory.deallocate(first, 1 << 20);
	CHECK((std::pmr::vector<char>(1 << 20, &memory).data() == first));
	CHECK_THROWS_AS(memory.allocate(ECOTLB_LARGE_BLOCK - 1), std::bad_alloc);
}

TEST_CASE("a mapping is freed once, by its last owner, and outlives it for a guard", "[blocks]")
{
	Lazy lazy;
	ecotlb::mapping first(pages(1)), second = std::move(first);
	std::byte *data = second.data();
	{
		ecotlb::read_guard guard;

		second = ecotlb::mapping();
		CHECK(stats().pending_bytes == pages(1));
	}
	CHECK(ecotlb_flush(ECOTLB_SYNC) == 0);
	CHECK(!is_mapped(data));
	CHECK_THROWS_AS(ecotlb::mapping(0), std::system_error);
}

TEST_CASE("a discard within a block ends with the block", "[blocks]")
{
	Lazy lazy;
	const size_t size = 1 << 20;
	void *block = ecotlb_block_alloc(size, 0, 0);

	CHECK(ecotlb_discard(block, pages(16)) == 0);
	if (GENERATE(true, false)) {
		CHECK(ecotlb_block_free(block, size) == 0);
		REQUIRE(ecotlb_block_alloc(size, 0, 0) == block);
	} else {
		REQUIRE(ecotlb_block_resize(block, size, size) == block);
	}
	memset(block, 7, size);
	CHECK(ecotlb_flush(0) == 0);
	CHECK(*static_cast<char *>(block) == 7);
	ecotlb_block_free(block, size);
}

TEST_CASE("a mapping does not undo a stop", "[blocks]")
{
	ecotlb::start();
	ecotlb_lazy_stop();
	ecotlb::mapping mapping(pages(1));
	Lazy with_options;
}
