/* SPDX-License-Identifier: MIT */
#include "cores/buffers.h"
#include "cores/layouts.h"
#include "cores/user.h"
#include "cores/view.h"

#include <sys/socket.h>

/* Linux's MAX_RW_COUNT. */
#define MAX_TRANSFER (2 * GIB - PAGE)
#define ARENA_SIZE (8 * GIB)
#define KEPT_SIZE (16 * MIB)
/* Linux refuses it as it would have refused the program's. */
#define BAD_ADDRESS 1

struct copy {
	uintptr_t user;
	char *now, *before;
	size_t size;
};

/* Of one call. */
struct copies {
	unsigned count;
	struct copy changeable[6];
	struct iovec *parts; /* the program's buffers that Linux fills, or NULL */
	size_t part_count, unit;
	struct iovec bulk;
	bool is_bad; /* one of the program's pointers was */
};

static char *arena, *next;
static char *guarded; /* UNKNOWN_SIZE bytes, which Linux cannot overrun */

void buffers_init(void)
{
	next = arena = run_map_private(ARENA_SIZE);
	os_syscall(SYS_madvise, arena, ARENA_SIZE, MADV_WIPEONFORK);
	guarded = run_map_private(UNKNOWN_SIZE + PAGE);
	os_syscall(SYS_mprotect, guarded + UNKNOWN_SIZE, PAGE, PROT_NONE);
}

void *buffers_take(size_t size)
{
	next += round_up(size, 16);
	return next - round_up(size, 16);
}

void buffers_reset(void)
{
	if ((uintptr_t)next - (uintptr_t)arena - KEPT_SIZE < ARENA_SIZE)
		os_syscall(SYS_madvise, arena, round_up(next - arena, PAGE), MADV_DONTNEED);
	next = arena;
}

/* `size` may be more than the object has, so only the first page is read through the TLB. */
static uintptr_t copy_changeable(struct copies *copies, uintptr_t user, size_t size)
{
	struct copy *copy = &copies->changeable[copies->count];
	size_t first = min_u64(size, PAGE - user % PAGE);

	if (!view_covers(user))
		return user;
	size = min_u64(size, MAX_TRANSFER / 4);
	*copy = (struct copy){ user,
			       size == UNKNOWN_SIZE && !copies->count ? guarded
								      : buffers_take(size),
			       buffers_take(size), size };
	if (!user_read(copy->now, user, first))
		return BAD_ADDRESS;
	for (size_t at = first; at < size; at += PAGE)
		user_peek(copy->now + at, user + at, min_u64(PAGE, size - at));
	memcpy(copy->before, copy->now, size);
	copies->count++;
	return (uintptr_t)copy->now;
}

static bool store_changes(const struct copy *copy)
{
	for (size_t at = 0, run; at < copy->size; at += run ?: 1) {
		for (run = 0;
		     at + run < copy->size && copy->now[at + run] != copy->before[at + run];)
			run++;
		if (run && !user_write(copy->user + at, copy->now + at, run))
			return false;
	}
	return true;
}

/* One buffer for all parts, as aligned as the first, which O_DIRECT needs. It ends at a fault. */
static void gather(struct copies *copies, struct iovec *parts, size_t count, bool is_output)
{
	char *start = next + ((count ? (uintptr_t)parts->iov_base : 0) - (uintptr_t)next) % PAGE;
	size_t size = 0, missed = 0;

	for (size_t i = 0; i < count && !missed; i++) {
		size_t length = min_u64(parts[i].iov_len, MAX_TRANSFER - size);

		missed = is_output ? user_unwritable((uintptr_t)parts[i].iov_base, length)
				   : gate_copy(start + size, parts[i].iov_base, length);
		size += length - missed;
	}
	next = (char *)round_up((uintptr_t)start + size, 16);
	copies->bulk = missed && !size ? (struct iovec){ (void *)BAD_ADDRESS, missed }
				       : (struct iovec){ start, size };
	copies->parts = is_output ? parts : copies->parts;
	copies->part_count = is_output ? count : copies->part_count;
}

static bool scatter(const struct copies *copies, const char *from, size_t size)
{
	for (size_t i = 0, length; i < copies->part_count && size;
	     i++, size -= length, from += length) {
		length = min_u64(size, copies->parts[i].iov_len);
		if (!user_write((uintptr_t)copies->parts[i].iov_base, from, length))
			return false;
	}
	return true;
}

/* Replaces a vector and its length. */
static void copy_vector(struct copies *copies, uint64_t *vector, uint64_t *count, bool is_output)
{
	struct iovec *parts = buffers_take(min_u64(*count, IOV_MAX) * sizeof(*parts));

	if (*count > IOV_MAX || !user_read(parts, *vector, *count * sizeof(*parts))) {
		*vector = BAD_ADDRESS;
		return;
	}
	gather(copies, parts, *count, is_output);
	*vector = (uintptr_t)&copies->bulk;
	*count = 1;
}

/* The header has our pointers both before and after, so only its lengths and flags go back. */
static uintptr_t copy_message(struct copies *copies, uintptr_t user, bool is_output)
{
	struct msghdr *header = buffers_take(2 * sizeof(*header));
	uint64_t vector;

	if (!user_read(header, user, sizeof(*header)))
		return BAD_ADDRESS;
	vector = (uintptr_t)header->msg_iov;
	header->msg_name =
		(void *)copy_changeable(copies, (uintptr_t)header->msg_name, header->msg_namelen);
	header->msg_control = (void *)copy_changeable(copies, (uintptr_t)header->msg_control,
						      header->msg_controllen);
	copy_vector(copies, &vector, &header->msg_iovlen, is_output);
	header->msg_iov = (void *)vector;
	header[1] = header[0];
	copies->changeable[copies->count++] =
		(struct copy){ user, (char *)header, (char *)&header[1], sizeof(*header) };
	return (uintptr_t)header;
}

static void copy_argument(struct copies *copies, const struct call *call, int index, uint64_t *args)
{
	struct layout layout = layout_of(call, index);
	uint64_t user = call->arg[index];
	struct iovec *part;

	if (layout.kind == VECTOR_IN || layout.kind == VECTOR_OUT) {
		copy_vector(copies, &args[index], &args[index + 1], layout.kind == VECTOR_OUT);
	} else if (layout.kind == MESSAGE_IN || layout.kind == MESSAGE_OUT) {
		args[index] = copy_message(copies, user, layout.kind == MESSAGE_OUT);
	} else if (layout.kind == NUMBER || !view_covers(user)) {
		/* Linux can reach the startup memory, and refuses the rest. */
		copies->is_bad |= layout.kind != NUMBER;
	} else if (layout.kind == STRING) {
		args[index] = (uintptr_t)buffers_take(PATH_MAX);
		if (user_read_string((char *)args[index], user, PATH_MAX) == -EFAULT)
			args[index] = BAD_ADDRESS;
	} else if (layout.kind == CHANGEABLE) {
		args[index] = copy_changeable(copies, user, layout.size);
	} else {
		part = buffers_take(sizeof(*part));
		*part = (struct iovec){ (void *)user, layout.size };
		gather(copies, part, 1, layout.kind == BYTES_OUT);
		args[index] = (uintptr_t)copies->bulk.iov_base;
		copies->unit = layout.unit;
		args[index + 1] = copies->bulk.iov_len / layout.unit;
	}
	copies->is_bad |= layout.kind != NUMBER && (args[index] == BAD_ADDRESS ||
						    copies->bulk.iov_base == (void *)BAD_ADDRESS);
}

long buffers_call(const struct call *call, call_maker *make, void *room)
{
	struct copies copies = { .unit = 1 };
	uint64_t args[6];
	long result;

	buffers_reset();
	next = room ?: next;
	memcpy(args, call->arg, sizeof(args));
	for (int index = 0; index < 6; index++)
		copy_argument(&copies, call, index, args);
	result = make(call->number, args);
	if (result == -EFAULT && !(copies.is_bad && layout_is_complete(call)))
		run_refuse(call, "with these arguments: Linux could not reach the memory that they "
				 "point to");
	if (result > 0 && !scatter(&copies, copies.bulk.iov_base,
				   min_u64(result * copies.unit, copies.bulk.iov_len)))
		result = -EFAULT;
	for (unsigned i = 0; i < copies.count; i++)
		result = store_changes(&copies.changeable[i]) ? result : -EFAULT;
	buffers_reset();
	return result;
}
