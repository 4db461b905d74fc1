/* SPDX-License-Identifier: BSD-2-Clause */
/* What libfabric's atomic operations mean, for each type. This knows no endpoint and no device. */
#ifndef KEEL_CORE_ATOMIC_MATH_H
#define KEEL_CORE_ATOMIC_MATH_H

#include <rdma/fi_atomic.h>
#include <stdbool.h>
#include <stddef.h>

/* libfabric 2 adds this operation. */
#define KEEL_ATOMIC_DIFF 19

enum keel_atomic_form {
	KEEL_ATOMIC_PLAIN,
	KEEL_ATOMIC_FETCH,
	KEEL_ATOMIC_COMPARE,
};

/* `type` is an enum fi_datatype and `op` an enum fi_op. Either may hold an invalid value. */
struct keel_atomic_op {
	enum keel_atomic_form form;
	unsigned int type, op;
};

/* The size of one element, or 0 if there is no such operation. */
size_t keel_atomic_size(const struct keel_atomic_op *op);

static inline bool keel_atomic_has_operand(const struct keel_atomic_op *op)
{
	return op->op != FI_ATOMIC_READ;
}

/*
 * Applies a valid operation to `count` elements, each atomically within the process. An aligned
 * element of at most 8 bytes is also atomic against the CPU's atomics. No buffer has to be aligned,
 * and buffers that the operation does not use may be NULL.
 */
void keel_atomic_apply(const struct keel_atomic_op *op, void *target, const void *operands,
		       const void *compares, void *results, size_t count);

#endif
