// SPDX-License-Identifier: MIT
// Lazy frees for C++17. lazy.h has the rules. A constructor that fails throws std::system_error.
#ifndef ECOTLB_LAZY_HPP
#define ECOTLB_LAZY_HPP

#include <cerrno>
#include <cstddef>
#include <ecotlb/lazy.h>
#include <memory_resource>
#include <new>
#include <system_error>
#include <utility>

namespace ecotlb
{

// The first call starts the library with its defaults, unless it is running. A mapping and a
// resource call this. If it fails, and after a stop or a fork, every free goes to the kernel.
inline void start() noexcept
{
	[[maybe_unused]] static const int once = ecotlb_lazy_start(nullptr);
}

// While it lives, no mapping that this thread could reach is unmapped or reused. Guards nest.
class read_guard
{
public:
	read_guard()
	{
		if (int error = ecotlb_read_lock())
			throw std::system_error(-error, std::generic_category(),
						"ecotlb_read_lock");
	}

	~read_guard()
	{
		ecotlb_read_unlock();
	}

	read_guard(const read_guard &) = delete;
	read_guard &operator=(const read_guard &) = delete;
};

// Owns a mapping. Its bytes, but not this object, outlive it for the guards that exist then.
class mapping
{
public:
	mapping() noexcept = default;

	// Private, writable and zeroed.
	explicit mapping(std::size_t size)
	    : mapping(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)
	{
	}

	// As mmap().
	mapping(std::size_t size, int prot, int flags, int fd, off_t offset = 0) : size_(size)
	{
		start();
		data_ = ecotlb_mmap(nullptr, size, prot, flags, fd, offset);
		if (data_ == MAP_FAILED)
			throw std::system_error(errno, std::generic_category(), "ecotlb_mmap");
	}

	mapping(mapping &&other) noexcept
	    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0))
	{
	}

	mapping &operator=(mapping other) noexcept
	{
		std::swap(data_, other.data_);
		std::swap(size_, other.size_);
		return *this;
	}

	~mapping()
	{
		if (data_)
			ecotlb_munmap(data_, size_, 0);
	}

	std::byte *data() const noexcept
	{
		return static_cast<std::byte *>(data_);
	}

	std::size_t size() const noexcept
	{
		return size_;
	}

private:
	void *data_ = nullptr;
	std::size_t size_ = 0;
};

// Takes large blocks from the page heap, and the others from `upstream`. It is as safe for threads
// as `upstream` is. Its blocks wait for no guard.
class page_resource final : public std::pmr::memory_resource
{
public:
	explicit page_resource(
		std::pmr::memory_resource *upstream = std::pmr::new_delete_resource())
	    : upstream_(upstream)
	{
		start();
	}

private:
	void *do_allocate(std::size_t size, std::size_t alignment) override
	{
		if (size < ECOTLB_LARGE_BLOCK)
			return upstream_->allocate(size, alignment);
		if (void *block = ecotlb_block_alloc(size, alignment, 0))
			return block;
		throw std::bad_alloc();
	}

	void do_deallocate(void *block, std::size_t size, std::size_t alignment) override
	{
		if (size < ECOTLB_LARGE_BLOCK)
			upstream_->deallocate(block, size, alignment);
		else
			ecotlb_block_free(block, size);
	}

	bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
	{
		return this == &other;
	}

	std::pmr::memory_resource *upstream_;
};

} // namespace ecotlb

#endif
