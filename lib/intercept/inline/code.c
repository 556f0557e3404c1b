/* SPDX-License-Identifier: MIT */
#include "intercept/inline/code.h"

#include "vm/calls.h"

#include <sys/syscall.h>

/* What a register holds, if not a constant. */
#define UNKNOWN (-1)
#define ARGUMENT (-2)

static enum inline_use use_of(int64_t number, bool is_function)
{
	if (number == SYS_vmsplice)
		return INLINE_GIFT;
	if (number == UNKNOWN)
		return is_function ? INLINE_MOVE : INLINE_NONE;
	if (number == ARGUMENT || number == SYS_madvise || number == SYS_process_madvise ||
	    number == SYS_mremap || vm_decode(number, (const long[6]){ 0 }).effect == VM_FORK)
		return INLINE_MOVE;
	return vm_must_be_seen(number) ? INLINE_MEMORY : INLINE_NONE;
}

#ifdef __x86_64__

#include <emmintrin.h>

enum {
	RAX = 0,
	RDX = 2,
	RDI = 7,
	REGISTERS = 16
};

/*
 * What follows each opcode: m is a ModRM, b and w are immediates of 1 and 2 bytes, z is one of 2 or
 * 4, and v of up to 8. B and Z are a ModRM and b or z. t is a ModRM, and for `test` an immediate.
 * d is a displacement of 4 bytes, a an address, and e has 3 bytes.
 */
static const char one_byte[] = "mmmmbz..mmmmbz..mmmmbz..mmmmbz.."
			       "mmmmbz..mmmmbz..mmmmbz..mmmmbz.."
			       "................................"
			       "...m....zZbB....bbbbbbbbbbbbbbbb"
			       "BZBBmmmmmmmmmmmm................"
			       "aaaa....bz......bbbbbbbbvvvvvvvv"
			       "BBw...BZe.w..b..mmmm....mmmmmmmm"
			       "bbbbbbbbdd.b..........tt......mm";
static const char after_0f[] = "mmmm.........m.Bmmmmmmmmmmmmmmmm"
			       "mmmm....mmmmmmmm................"
			       "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"
			       "ddddddddddddddddmmmmmmmmmmmmmmmm"
			       "...mBm.....mBmmmmmmmmmmmmmBmmmmm"
			       "mmBmBBBm........mmmmmmmmmmmmmmmm"
			       "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm";

#define MAX_LENGTH 32 /* that decode() reads, even of nonsense */

struct instruction {
	unsigned length;
	unsigned map; /* 0 for one byte, 1 after 0f, 2 after 0f 38, and 3 after 0f 3a */
	unsigned opcode;
	unsigned rex;
	int reg, rm; /* -1 if there is no ModRM; rm is also -1 for memory */
	uint32_t immediate;
};

static const uint8_t *read_opcode(const uint8_t *at, struct instruction *it, bool *is_short)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					    0x66, 0x67, 0xf0, 0xf2, 0xf3 };

	for (int i = 0; i < 14 && memchr(prefixes, *at, sizeof(prefixes)); i++)
		*is_short |= *at++ == 0x66;
	if ((*at & 0xf0) == 0x40)
		it->rex = *at++;
	if (*at == 0xc5 || *at == 0xc4 || *at == 0x62) { /* VEX and EVEX */
		it->map = *at == 0xc5 ? 1 : at[1] & 7;
		at += *at == 0xc5 ? 2 : *at == 0xc4 ? 3 : 4;
	} else if (*at == 0x0f) {
		it->map = at[1] == 0x38 ? 2 : at[1] == 0x3a ? 3 : 1;
		at += it->map == 1 ? 1 : 2;
	}
	it->opcode = *at;
	return at + 1;
}

static const uint8_t *read_modrm(const uint8_t *at, struct instruction *it)
{
	unsigned mode = *at >> 6, base = *at & 7;

	it->reg = (int)((*at++ >> 3 & 7) | (it->rex & 4) << 1);
	if (mode == 3) {
		it->rm = (int)(base | (it->rex & 1) << 3);
		return at;
	}
	if (base == 4)
		base = *at++ & 7;
	return at + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

static struct instruction decode(const uint8_t bytes[MAX_LENGTH])
{
	struct instruction it = { .reg = -1, .rm = -1 };
	bool is_short = false;
	const uint8_t *at = read_opcode(bytes, &it, &is_short);
	int form =
		it.map > 1 ? (it.map == 3 ? 'B' : 'm') : (it.map ? after_0f : one_byte)[it.opcode];
	unsigned full = is_short && !(it.rex & 8) ? 2 : 4, size = 0;

	if (strchr("mBZt", form))
		at = read_modrm(at, &it);
	if (form == 't' && it.reg % 8 < 2)
		form = it.opcode & 1 ? 'z' : 'b';
	if (form == 'a' || (form == 'v' && it.rex & 8))
		size = 8;
	else if (strchr("zZv", form))
		size = full;
	else if (strchr("bBwed", form))
		size = form == 'd' ? 4 : form == 'e' ? 3 : form == 'w' ? 2 : 1;
	memcpy(&it.immediate, at, min_u64(size, sizeof(it.immediate)));
	it.length = (unsigned)(at - bytes) + size;
	return it;
}

static unsigned bit_of(int reg)
{
	return reg < 0 ? 0 : 1U << reg;
}

/* The registers that it may write. Naming too many can only raise a false alarm. */
static unsigned written_by(const struct instruction *it)
{
	unsigned op = it->opcode, both = bit_of(it->reg) | bit_of(it->rm), group = it->reg % 8;

	if (it->map == 1 && (op == 0x05 || op == 0xb0 || op == 0xb1)) /* syscall, cmpxchg */
		return bit_of(RAX) | bit_of(it->rm);
	if (it->map == 1 && op >> 4 <= 2) /* hints, and moves of vectors */
		return op == 0x2c || op == 0x2d ? bit_of(it->reg) : 0;
	if (it->map)
		return it->map == 1 && op >> 4 == 9 ? bit_of(it->rm) : both;
	/* Correct code loads again the other registers that a call does not keep. */
	if (op == 0xe8 || (op == 0xff && group == 2))
		return bit_of(RAX) | bit_of(RDX);
	if ((op >= 0x38 && op <= 0x3d) || op == 0x84 || op == 0x85 ||
	    (op >> 2 == 0x20 && group == 7) || (op >> 1 == 0x7b && group < 2)) /* cmp, test */
		return 0;
	if (op < 0x38 && op % 8 < 6) /* arithmetic */
		return bit_of(op % 8 < 2 ? it->rm : op % 8 < 4 ? it->reg : RAX);
	if (op == 0x58 || (op > 0x90 && op < 0xb8 && op >> 1 != 0x54) || op >> 1 == 0x7b)
		return bit_of(RAX) | bit_of(it->rm);
	if (op == 0x63 || op == 0x69 || op == 0x6b || op == 0x8a || op == 0x8b || op == 0x8d)
		return bit_of(it->reg);
	return op == 0x86 || op == 0x87 ? both : bit_of(it->rm);
}

/* Follows constants through moves, in the order of the code and not of its jumps. */
static void follow(const struct instruction *it, int64_t values[REGISTERS])
{
	unsigned op = it->map ? 0 : it->opcode;
	int from = op == 0x89 ? it->reg : it->rm, to = op == 0x8b ? it->reg : it->rm;
	int64_t value = UNKNOWN;

	if (op >> 3 == 0x17) { /* mov of an immediate */
		to = (int)(op % 8 | (it->rex & 1) << 3);
		value = it->immediate;
	} else if (op == 0xc7 || (op >> 2 == 0x0c && it->reg == it->rm)) { /* the same; xor */
		value = it->immediate;
	} else if ((op == 0x89 || op == 0x8b) && it->rm >= 0) {
		value = from == RDI && values[from] == UNKNOWN ? ARGUMENT : values[from];
	}
	for (uint64_t written = written_by(it); written;)
		values[pop_bit(&written)] = UNKNOWN;
	if (to >= 0 && value != UNKNOWN)
		values[to] = value;
}

enum inline_use code_check(const uint8_t *from, const uint8_t *end, bool is_function)
{
	enum inline_use use = INLINE_NONE, jumped = INLINE_NONE;
	int64_t values[REGISTERS];
	bool has_call = false;

	for (int i = 0; i < REGISTERS; i++)
		values[i] = UNKNOWN;
	while (from < end) {
		uint8_t bytes[MAX_LENGTH] = { 0 };
		struct instruction it;

		memcpy(bytes, from, min_u64(MAX_LENGTH, (size_t)(end - from)));
		it = decode(bytes);
		from += min_u64(it.length, (size_t)(end - from));
		if (it.map == 1 && it.opcode == 0x05) {
			use = max_u64(use, use_of(values[RAX], is_function));
			has_call = true;
		}
		/* Paths with different numbers may jump to one call. */
		if (!it.map && (it.opcode == 0xe9 || it.opcode == 0xeb) && values[RAX] >= 0)
			jumped = max_u64(jumped, use_of(values[RAX], true));
		follow(&it, values);
	}
	return has_call && is_function ? max_u64(use, jumped) : use;
}

const uint8_t *code_find_call(const uint8_t *from, const uint8_t *end)
{
	for (; end - from > 16; from += 16) {
		__m128i first = _mm_cmpeq_epi8(_mm_loadu_si128((void *)from), _mm_set1_epi8(0x0f));
		__m128i second =
			_mm_cmpeq_epi8(_mm_loadu_si128((void *)(from + 1)), _mm_set1_epi8(0x05));

		if (_mm_movemask_epi8(_mm_and_si128(first, second)))
			break;
	}
	return memmem(from, (size_t)(end - from), "\x0f\x05", 2) ?: end;
}

#else

static const uint8_t svc[] = { 0x01, 0x00, 0x00, 0xd4 };

const uint8_t *code_find_call(const uint8_t *from, const uint8_t *end)
{
	return memmem(from, (size_t)(end - from), svc, sizeof(svc)) ?: end;
}

/* The number is in x8. Most instructions that write a register name it in their lowest bits. */
enum inline_use code_check(const uint8_t *from, const uint8_t *end, bool is_function)
{
	enum inline_use use = INLINE_NONE;
	int64_t number = UNKNOWN;
	uint32_t word;

	for (from += -(uintptr_t)from % 4; end - from >= 4; from += 4) {
		memcpy(&word, from, sizeof(word));
		if (!memcmp(from, svc, sizeof(svc)))
			use = max_u64(use, use_of(number, is_function));
		else if (word % 32 == 8)
			number = (word & 0x7fe00000) == 0x52800000 ? (int64_t)(word >> 5 & 0xffff)
								   : ARGUMENT;
	}
	return use;
}

#endif
