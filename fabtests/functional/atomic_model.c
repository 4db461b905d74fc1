/* SPDX-License-Identifier: BSD-2-Clause */
#include "atomic_model.h"

#include <complex.h>
#include <math.h>
#include <string.h>

typedef unsigned __int128 bits;

enum family {
	SIGNED,
	UNSIGNED,
	REAL,
	COMPLEX
};

static const struct {
	enum family family;
	size_t size;
} types[MODEL_TYPES] = {
	[FI_INT8] = { SIGNED, 1 },
	[FI_UINT8] = { UNSIGNED, 1 },
	[FI_INT16] = { SIGNED, 2 },
	[FI_UINT16] = { UNSIGNED, 2 },
	[FI_INT32] = { SIGNED, 4 },
	[FI_UINT32] = { UNSIGNED, 4 },
	[FI_INT64] = { SIGNED, 8 },
	[FI_UINT64] = { UNSIGNED, 8 },
	[FI_INT128] = { SIGNED, 16 },
	[FI_UINT128] = { UNSIGNED, 16 },
	[FI_FLOAT] = { REAL, sizeof(float) },
	[FI_DOUBLE] = { REAL, sizeof(double) },
	[FI_LONG_DOUBLE] = { REAL, sizeof(long double) },
	[FI_FLOAT_COMPLEX] = { COMPLEX, 2 * sizeof(float) },
	[FI_DOUBLE_COMPLEX] = { COMPLEX, 2 * sizeof(double) },
	[FI_LONG_DOUBLE_COMPLEX] = { COMPLEX, 2 * sizeof(long double) },
};

/* A value of any type, at the greatest width. Fields that the type does not use are 0. */
struct number {
	bits whole;
	long double part[2];
};

union part {
	float f;
	double d;
	long double ld;
};

size_t model_size(enum fi_datatype type)
{
	return types[type].size;
}

bool model_defines(const struct atomic *atomic)
{
	int op = atomic->op;
	bool swaps = op >= FI_CSWAP && op <= FI_MSWAP;
	bool bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
	bool orders = op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);

	if (atomic->type >= MODEL_TYPES || op > MODEL_DIFF ||
	    (op == MODEL_DIFF && fi_version() < FI_VERSION(2, 0)))
		return false;
	if (swaps != (atomic->form == FORM_COMPARE) ||
	    (op == FI_ATOMIC_READ && atomic->form == FORM_PLAIN))
		return false;
	return !(bitwise && types[atomic->type].family >= REAL) &&
	       !(orders && types[atomic->type].family == COMPLEX);
}

static size_t parts_of(enum fi_datatype type)
{
	return types[type].family < REAL ? 0 : 1 + (types[type].family == COMPLEX);
}

/* Integers are taken to be little-endian. */
static struct number load(enum fi_datatype type, const uint8_t *element)
{
	size_t size = types[type].size, parts = parts_of(type);
	struct number number = { 0 };
	union part part;

	if (!parts) {
		if (types[type].family == SIGNED && element[size - 1] >= 0x80)
			number.whole = ~(bits)0;
		memcpy(&number.whole, element, size);
	}
	for (size_t i = 0; i < parts; i++) {
		size_t len = size / parts;

		memcpy(&part, element + i * len, len);
		number.part[i] = len == sizeof(float)	 ? part.f
				 : len == sizeof(double) ? part.d
							 : part.ld;
	}
	return number;
}

static void store(enum fi_datatype type, uint8_t *element, struct number number)
{
	size_t size = types[type].size, parts = parts_of(type);
	union part part;

	if (!parts)
		memcpy(element, &number.whole, size);
	for (size_t i = 0; i < parts; i++) {
		size_t len = size / parts;

		memset(&part, 0, sizeof(part));
		if (len == sizeof(float))
			part.f = (float)number.part[i];
		else if (len == sizeof(double))
			part.d = (double)number.part[i];
		else
			part.ld = number.part[i];
		memcpy(element + i * len, &part, len);
	}
}

/* Sums and products of these are exact in a float, so the model's precision makes no difference. */
void model_sample(enum fi_datatype type, size_t index, void *element)
{
	static const long double reals[MODEL_SAMPLES] = { 0,	  -0.0L, 1,	   -1,	      2.5L,
							  -3.25L, 2.5L,	 INFINITY, -INFINITY, NAN };
	static const long double imaginaries[MODEL_SAMPLES] = { 0, 2, 0, -1, 0.5L, 4, -8, 0, 1, 0 };
	const bits top = (bits)1 << (8 * (parts_of(type) ? 1 : types[type].size) - 1);
	const bits wholes[MODEL_SAMPLES] = { 0,	  1,	   2,	    -(bits)1,	  -(bits)7,
					     top, top - 1, top + 1, ~(bits)0 / 3, top / 2 + 3 };

	index %= MODEL_SAMPLES;
	store(type, element,
	      (struct number){ wholes[index], { reals[index], imaginaries[index] } });
}

static bool equal(struct number a, struct number b)
{
	return a.whole == b.whole && a.part[0] == b.part[0] && a.part[1] == b.part[1];
}

static bool less(enum family family, struct number a, struct number b)
{
	if (family == REAL)
		return a.part[0] < b.part[0];
	return family == SIGNED ? (__int128)a.whole < (__int128)b.whole : a.whole < b.whole;
}

static bool is_true(struct number a)
{
	return !equal(a, (struct number){ 0 });
}

static struct number truth(bool value)
{
	return (struct number){ value, { value, 0 } };
}

static struct number product(enum family family, struct number a, struct number b)
{
	struct number result = { a.whole * b.whole, { a.part[0] * b.part[0], 0 } };
	long double complex x, y;

	if (family == COMPLEX) {
		memcpy(&x, a.part, sizeof(x));
		memcpy(&y, b.part, sizeof(y));
		x *= y;
		memcpy(result.part, &x, sizeof(x));
	}
	return result;
}

static struct number outcome(enum family family, int op, struct number addr, struct number buf,
			     struct number compare)
{
	switch (op) {
	case FI_MIN:
		return less(family, buf, addr) ? buf : addr;
	case FI_MAX:
		return less(family, addr, buf) ? buf : addr;
	case FI_SUM:
		return (struct number){ addr.whole + buf.whole,
					{ addr.part[0] + buf.part[0],
					  addr.part[1] + buf.part[1] } };
	case MODEL_DIFF:
		return (struct number){ addr.whole - buf.whole,
					{ addr.part[0] - buf.part[0],
					  addr.part[1] - buf.part[1] } };
	case FI_PROD:
		return product(family, addr, buf);
	case FI_LOR:
		return truth(is_true(addr) || is_true(buf));
	case FI_LAND:
		return truth(is_true(addr) && is_true(buf));
	case FI_LXOR:
		return truth(is_true(addr) != is_true(buf));
	case FI_BOR:
		return (struct number){ .whole = addr.whole | buf.whole };
	case FI_BAND:
		return (struct number){ .whole = addr.whole & buf.whole };
	case FI_BXOR:
		return (struct number){ .whole = addr.whole ^ buf.whole };
	case FI_ATOMIC_WRITE:
		return buf;
	case FI_CSWAP:
		return equal(compare, addr) ? buf : addr;
	case FI_CSWAP_NE:
		return equal(compare, addr) ? addr : buf;
	case FI_CSWAP_LE:
		return less(family, compare, addr) || equal(compare, addr) ? buf : addr;
	case FI_CSWAP_LT:
		return less(family, compare, addr) ? buf : addr;
	case FI_CSWAP_GE:
		return less(family, addr, compare) || equal(compare, addr) ? buf : addr;
	case FI_CSWAP_GT:
		return less(family, addr, compare) ? buf : addr;
	case FI_MSWAP:
		return (struct number){ .whole = (buf.whole & compare.whole) |
						 (addr.whole & ~compare.whole) };
	default:
		return addr;
	}
}

void model_apply(const struct atomic *atomic, void *element, const void *operand,
		 const void *compare)
{
	enum fi_datatype type = atomic->type;

	store(type, element,
	      outcome(types[type].family, atomic->op, load(type, element), load(type, operand),
		      load(type, compare)));
}

bool model_same(enum fi_datatype type, const void *one, const void *other)
{
	struct number a, b;

	if (!memcmp(one, other, types[type].size))
		return true;
	a = load(type, one);
	b = load(type, other);
	for (size_t i = 0; i < 2; i++) {
		if (!(isnan(a.part[i]) && isnan(b.part[i])) &&
		    (a.part[i] != b.part[i] || !signbit(a.part[i]) != !signbit(b.part[i])))
			return false;
	}
	return a.whole == b.whole;
}
