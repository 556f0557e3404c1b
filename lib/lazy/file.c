/* SPDX-License-Identifier: MIT */
#include "lazy/file.h"

#include "vm/rules.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define LOCK_BITS 16384

/* The words of a key. The first also has a hash of the file's state, and of the request. */
enum {
	DEVICE = 1,
	INODE,
	OFFSET
};

/* A bit for each hash of a file's identity. A collision only makes a free prompt. */
static _Atomic uint64_t locked[LOCK_BITS / 64];

static bool is_local(int fd, const struct stat *file)
{
	/* Hashes of devices, with the answer in the lowest bit: statfs can be a trip to a server.
	 */
	static _Atomic uint64_t known[16];
	/* Device numbers are recycled. The block size tells hugetlbfs from what had its number. */
	uint64_t hash = hash_mix(hash_mix(1, file->st_dev), (uint64_t)file->st_blksize) & ~1ULL;
	_Atomic uint64_t *entry = &known[(hash >> 32) % ARRAY_SIZE(known)];
	struct statfs system = { 0 };
	uint64_t seen = *entry;

	if ((seen & ~1ULL) != hash && !os_syscall(SYS_fstatfs, fd, &system))
		*entry = seen = hash | filesystem_is_local((uint32_t)system.f_type);
	return seen == (hash | 1);
}

static bool identify(const struct heap_request *request, struct stat *file, struct reuse_key *key)
{
	uint64_t hash = hash_mix(hash_mix(1, request->length), (unsigned)request->flags);

	*file = (struct stat){ 0 };
	if (os_syscall(SYS_fstat, request->fd, file))
		return false;
	/* The page cache shows writes by itself, but an overlay's copy-up swaps the file. */
	hash = hash_mix(hash_mix(hash, (uint64_t)file->st_size), (uint64_t)file->st_ctim.tv_sec);
	hash = hash_mix(hash, (uint64_t)file->st_ctim.tv_nsec);
	*key = (struct reuse_key){ { (hash & ~0xffULL) | KIND_FILE, file->st_dev, file->st_ino,
				     (uint64_t)request->file_offset } };
	return S_ISREG(file->st_mode) && file->st_ino;
}

static bool was_asked_for(const struct reuse_key *key)
{
	static _Atomic uint32_t asked[1024];
	uint64_t hash = hash_mix(hash_mix(key->words[0], key->words[INODE]), key->words[OFFSET]);

	return atomic_exchange(&asked[(hash >> 32) % ARRAY_SIZE(asked)], (uint32_t)hash) ==
	       (uint32_t)hash;
}

enum free_policy file_classify(struct heap_request *request)
{
	long mode = os_syscall(SYS_fcntl, request->fd, F_GETFL);
	struct stat file;

	if ((mode & (O_ACCMODE | O_PATH | LONG_MIN)) != O_RDONLY ||
	    !identify(request, &file, &request->key) || !is_local(request->fd, &file))
		return POLICY_SYNC;
	/* A debugger, or /proc, can write to a private one. */
	if ((request->flags & MAP_TYPE) != MAP_SHARED || !was_asked_for(&request->key))
		return POLICY_BATCH;
	return POLICY_REUSE;
}

bool file_is_unchanged(const struct heap_request *request)
{
	struct reuse_key key;
	struct stat file;

	return identify(request, &file, &key) && !memcmp(&key, &request->key, sizeof(key));
}

static uint32_t lock_bit(uint64_t device, uint64_t inode)
{
	return (hash_mix(hash_mix(0, device), inode) >> 32) % LOCK_BITS;
}

bool file_may_be_locked(const struct reuse_key *key)
{
	return bitmap_test(locked, lock_bit(key->words[DEVICE], key->words[INODE]));
}

bool file_saw_lock(int fd)
{
	struct stat file = { 0 };
	long error = os_syscall(SYS_fstat, fd, &file);

	if (error && error != -EBADF)
		return atomic_exchange(&lazy_config.files, false);
	if (!S_ISREG(file.st_mode) || bitmap_test(locked, lock_bit(file.st_dev, file.st_ino)))
		return false;
	bitmap_set(locked, lock_bit(file.st_dev, file.st_ino));
	return true;
}
