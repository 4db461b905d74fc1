/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/atomic_math.h"

#include <complex.h>
#include <pthread.h>
#include <string.h>

#include "util/compiler.h"

#define BIT(op) (1U << (op))
#define ARITHMETIC                                                                         \
	(BIT(FI_SUM) | BIT(KEEL_ATOMIC_DIFF) | BIT(FI_PROD) | BIT(FI_LOR) | BIT(FI_LAND) | \
	 BIT(FI_LXOR))
#define ANY_TYPE \
	(ARITHMETIC | BIT(FI_ATOMIC_READ) | BIT(FI_ATOMIC_WRITE) | BIT(FI_CSWAP) | BIT(FI_CSWAP_NE))
#define ORDERED_SWAPS (BIT(FI_CSWAP_LE) | BIT(FI_CSWAP_LT) | BIT(FI_CSWAP_GE) | BIT(FI_CSWAP_GT))
#define ORDERED (ANY_TYPE | BIT(FI_MIN) | BIT(FI_MAX) | ORDERED_SWAPS)
#define BITWISE (ORDERED | BIT(FI_BOR) | BIT(FI_BAND) | BIT(FI_BXOR) | BIT(FI_MSWAP))
#define SWAPS (BIT(FI_CSWAP) | BIT(FI_CSWAP_NE) | ORDERED_SWAPS | BIT(FI_MSWAP))

typedef unsigned __int128 uint128;

/* Indices of the target element, the operand and the compare value. */
enum {
	OLD,
	OPERAND,
	COMPARE,
	VALUES
};

union value {
	uint8_t u8;
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;
	uint128 u128;
	float f;
	double d;
	long double ld;
	float complex fc;
	double complex dc;
	long double complex ldc;
};

/* How two values relate. */
enum relation {
	UNORDERED, /* with a NaN, or for complex numbers that differ */
	LESS,
	EQUAL,
	GREATER,
};

/* The operations that store their operand, for each relation. */
static const unsigned int storing_ops[] = {
	[UNORDERED] = BIT(FI_CSWAP_NE),
	[LESS] = BIT(FI_CSWAP_NE) | BIT(FI_CSWAP_LE) | BIT(FI_CSWAP_LT) | BIT(FI_MIN),
	[EQUAL] = BIT(FI_CSWAP) | BIT(FI_CSWAP_LE) | BIT(FI_CSWAP_GE),
	[GREATER] = BIT(FI_CSWAP_NE) | BIT(FI_CSWAP_GE) | BIT(FI_CSWAP_GT) | BIT(FI_MAX),
};

/* Updates values[OLD] if the operation is arithmetic, and compares values[other] with it. */
typedef enum relation compute_fn(unsigned int op, union value *values, int other);

/* Each type computes in its own precision, so the same lines are needed once for each. */
#define ARITHMETIC_ON(old, operand, op)                           \
	do {                                                      \
		if ((op) == FI_SUM)                               \
			(old) += (operand);                       \
		else if ((op) == KEEL_ATOMIC_DIFF)                \
			(old) -= (operand);                       \
		else if ((op) == FI_PROD)                         \
			(old) *= (operand);                       \
		else if ((op) == FI_LOR)                          \
			(old) = (old) != 0 || (operand) != 0;     \
		else if ((op) == FI_LAND)                         \
			(old) = (old) != 0 && (operand) != 0;     \
		else if ((op) == FI_LXOR)                         \
			(old) = ((old) != 0) != ((operand) != 0); \
	} while (0)

#define DEFINE_REAL(name, field)                                                      \
	static enum relation name(unsigned int op, union value *values, int other)    \
	{                                                                             \
		ARITHMETIC_ON(values[OLD].field, values[OPERAND].field, op);          \
		if (values[other].field == values[OLD].field)                         \
			return EQUAL;                                                 \
		if (values[other].field < values[OLD].field)                          \
			return LESS;                                                  \
		return values[other].field > values[OLD].field ? GREATER : UNORDERED; \
	}

#define DEFINE_COMPLEX(name, field)                                                  \
	static enum relation name(unsigned int op, union value *values, int other)   \
	{                                                                            \
		ARITHMETIC_ON(values[OLD].field, values[OPERAND].field, op);         \
		return values[other].field == values[OLD].field ? EQUAL : UNORDERED; \
	}

DEFINE_REAL(compute_unsigned, u128)
DEFINE_REAL(compute_float, f)
DEFINE_REAL(compute_double, d)
DEFINE_REAL(compute_long_double, ld)
DEFINE_COMPLEX(compute_float_complex, fc)
DEFINE_COMPLEX(compute_double_complex, dc)
DEFINE_COMPLEX(compute_long_double_complex, ldc)

static const struct type {
	size_t size;
	unsigned int ops;
	compute_fn *compute; /* NULL for an integer */
	bool is_signed;
} types[] = {
	[FI_INT8] = { 1, BITWISE, .is_signed = true },
	[FI_UINT8] = { 1, BITWISE, .is_signed = false },
	[FI_INT16] = { 2, BITWISE, .is_signed = true },
	[FI_UINT16] = { 2, BITWISE, .is_signed = false },
	[FI_INT32] = { 4, BITWISE, .is_signed = true },
	[FI_UINT32] = { 4, BITWISE, .is_signed = false },
	[FI_INT64] = { 8, BITWISE, .is_signed = true },
	[FI_UINT64] = { 8, BITWISE, .is_signed = false },
	[FI_FLOAT] = { sizeof(float), ORDERED, .compute = compute_float },
	[FI_DOUBLE] = { sizeof(double), ORDERED, .compute = compute_double },
	[FI_FLOAT_COMPLEX] = { sizeof(float complex), ANY_TYPE, .compute = compute_float_complex },
	[FI_DOUBLE_COMPLEX] = { sizeof(double complex), ANY_TYPE,
				.compute = compute_double_complex },
	[FI_LONG_DOUBLE] = { sizeof(long double), ORDERED, .compute = compute_long_double },
	[FI_LONG_DOUBLE_COMPLEX] = { sizeof(long double complex), ANY_TYPE,
				     .compute = compute_long_double_complex },
	[FI_INT128] = { 16, BITWISE, .is_signed = true },
	[FI_UINT128] = { 16, BITWISE, .is_signed = false },
};

size_t keel_atomic_size(const struct keel_atomic_op *op)
{
	static const unsigned int ops_of_form[] = {
		[KEEL_ATOMIC_PLAIN] = ~(SWAPS | BIT(FI_ATOMIC_READ)),
		[KEEL_ATOMIC_FETCH] = ~SWAPS,
		[KEEL_ATOMIC_COMPARE] = SWAPS,
	};

	if (op->form >= KEEL_ARRAY_SIZE(ops_of_form) || op->type >= KEEL_ARRAY_SIZE(types) ||
	    op->op > KEEL_ATOMIC_DIFF)
		return 0;
	return BIT(op->op) & types[op->type].ops & ops_of_form[op->form] ? types[op->type].size : 0;
}

static uint128 widen(const union value *value, size_t size)
{
	if (size <= sizeof(uint16_t))
		return size == sizeof(uint8_t) ? value->u8 : value->u16;
	if (size <= sizeof(uint64_t))
		return size == sizeof(uint32_t) ? value->u32 : value->u64;
	return value->u128;
}

static void narrow(union value *value, uint128 wide, size_t size)
{
	if (size == sizeof(uint8_t))
		value->u8 = wide;
	else if (size == sizeof(uint16_t))
		value->u16 = wide;
	else if (size == sizeof(uint32_t))
		value->u32 = wide;
	else if (size == sizeof(uint64_t))
		value->u64 = wide;
	else
		value->u128 = wide;
}

/* Unsigned arithmetic wraps as two's complement does, so a sign changes only comparisons. */
static enum relation compute_integer(const struct type *type, unsigned int op, union value *values,
				     int other)
{
	uint128 sign = (uint128)type->is_signed << (8 * type->size - 1), *old;
	union value wide[VALUES];
	enum relation relation;

	for (int i = 0; i < VALUES; i++)
		wide[i].u128 = widen(&values[i], type->size);
	old = &wide[OLD].u128;
	relation = compute_unsigned(op, wide, other);
	if ((wide[other].u128 ^ *old) & sign)
		relation = relation == LESS ? GREATER : LESS;
	if (op == FI_BOR)
		*old |= wide[OPERAND].u128;
	else if (op == FI_BAND)
		*old &= wide[OPERAND].u128;
	else if (op == FI_BXOR)
		*old ^= wide[OPERAND].u128;
	else if (op == FI_MSWAP)
		*old ^= (*old ^ wide[OPERAND].u128) & wide[COMPARE].u128;
	narrow(&values[OLD], *old, type->size);
	return relation;
}

static union value new_value(const struct type *type, unsigned int op, const union value *given)
{
	union value values[VALUES] = { given[OLD], given[OPERAND], given[COMPARE] };
	int other = BIT(op) & SWAPS ? COMPARE : OPERAND;
	enum relation relation = type->compute ? type->compute(op, values, other)
					       : compute_integer(type, op, values, other);

	return values[op == FI_ATOMIC_WRITE || (BIT(op) & storing_ops[relation]) ? OPERAND : OLD];
}

static void load_word(union value *value, void *target, size_t size)
{
	if (size == sizeof(uint8_t))
		value->u8 = __atomic_load_n((uint8_t *)target, __ATOMIC_SEQ_CST);
	else if (size == sizeof(uint16_t))
		value->u16 = __atomic_load_n((uint16_t *)target, __ATOMIC_SEQ_CST);
	else if (size == sizeof(uint32_t))
		value->u32 = __atomic_load_n((uint32_t *)target, __ATOMIC_SEQ_CST);
	else
		value->u64 = __atomic_load_n((uint64_t *)target, __ATOMIC_SEQ_CST);
}

static bool swap_word(void *target, const union value *old, const union value *new, size_t size)
{
	if (size == sizeof(uint8_t))
		return __sync_bool_compare_and_swap((uint8_t *)target, old->u8, new->u8);
	if (size == sizeof(uint16_t))
		return __sync_bool_compare_and_swap((uint16_t *)target, old->u16, new->u16);
	if (size == sizeof(uint32_t))
		return __sync_bool_compare_and_swap((uint32_t *)target, old->u32, new->u32);
	return __sync_bool_compare_and_swap((uint64_t *)target, old->u64, new->u64);
}

/* An element that does not change is not written, so a read works on read-only memory. */
static void apply_to_word(const struct type *type, unsigned int op, void *target,
			  union value *values)
{
	union value new;

	do {
		load_word(&values[OLD], target, type->size);
		new = new_value(type, op, values);
	} while (memcmp(&new, &values[OLD], type->size) != 0 &&
		 !swap_word(target, &values[OLD], &new, type->size));
}

/* One lock for the process, because two domains may have the same memory registered. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void unlock_in_child(void)
{
	pthread_mutex_init(&lock, NULL);
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, unlock_in_child);
}

static void apply_under_lock(const struct type *type, unsigned int op, void *target,
			     union value *values)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	union value new;

	pthread_once(&once, prepare_for_fork);
	pthread_mutex_lock(&lock);
	memcpy(&values[OLD], target, type->size);
	new = new_value(type, op, values);
	if (op != FI_ATOMIC_READ)
		memcpy(target, &new, type->size);
	pthread_mutex_unlock(&lock);
}

static KEEL_NOINLINE void apply_any(const struct keel_atomic_op *op, void *target,
				    const void *operands, const void *compares, void *results,
				    size_t count)
{
	const struct type *type = &types[op->type];
	size_t size = type->size;
	bool is_word = size <= sizeof(uint64_t) && !((uintptr_t)target % size);
	union value values[VALUES];

	memset(values, 0, sizeof(values));
	for (size_t at = 0; at < count * size; at += size) {
		if (keel_atomic_has_operand(op))
			memcpy(&values[OPERAND], (const char *)operands + at, size);
		if (op->form == KEEL_ATOMIC_COMPARE)
			memcpy(&values[COMPARE], (const char *)compares + at, size);
		(is_word ? apply_to_word : apply_under_lock)(type, op->op, (char *)target + at,
							     values);
		if (op->form != KEEL_ATOMIC_PLAIN)
			memcpy((char *)results + at, &values[OLD], size);
	}
}

/* Counters and locks: the CPU has an instruction for each of these. False for any other. */
#define DEFINE_NATIVE(name, word_t)                                                        \
	static bool name(const struct keel_atomic_op *op, void *word, const void *operand, \
			 const void *compare, void *result)                                \
	{                                                                                  \
		word_t value = 0, old, *target = word;                                     \
                                                                                           \
		if (keel_atomic_has_operand(op))                                           \
			memcpy(&value, operand, sizeof(value));                            \
		if (op->op == FI_SUM && value) {                                           \
			old = __atomic_fetch_add(target, value, __ATOMIC_SEQ_CST);         \
		} else if (op->op == FI_SUM || op->op == FI_ATOMIC_READ) {                 \
			old = __atomic_load_n(target, __ATOMIC_SEQ_CST);                   \
		} else if (op->op == FI_ATOMIC_WRITE) {                                    \
			old = __atomic_exchange_n(target, value, __ATOMIC_SEQ_CST);        \
		} else if (op->op == FI_CSWAP) {                                           \
			memcpy(&old, compare, sizeof(old));                                \
			old = __sync_val_compare_and_swap(target, old, value);             \
		} else {                                                                   \
			return false;                                                      \
		}                                                                          \
		if (op->form != KEEL_ATOMIC_PLAIN)                                         \
			memcpy(result, &old, sizeof(old));                                 \
		return true;                                                               \
	}

DEFINE_NATIVE(apply_native_32, uint32_t)
DEFINE_NATIVE(apply_native_64, uint64_t)

void keel_atomic_apply(const struct keel_atomic_op *op, void *target, const void *operands,
		       const void *compares, void *results, size_t count)
{
	const struct type *type = &types[op->type];
	bool is_integer = count == 1 && !type->compute && !((uintptr_t)target & (type->size - 1));

	if (is_integer && type->size == sizeof(uint64_t) &&
	    apply_native_64(op, target, operands, compares, results))
		return;
	if (is_integer && type->size == sizeof(uint32_t) &&
	    apply_native_32(op, target, operands, compares, results))
		return;
	apply_any(op, target, operands, compares, results, count);
}
