/* SPDX-License-Identifier: BSD-2-Clause */
/* What fi_atomic(3) says that each operation does, worked out apart from the provider. */
#ifndef FABTESTS_ATOMIC_MODEL_H
#define FABTESTS_ATOMIC_MODEL_H

#include "../common/atomic.h"

#define MODEL_TYPES (FI_UINT128 + 1)
/* libfabric 2's FI_DIFF. */
#define MODEL_DIFF (FI_MSWAP + 1)
#define MODEL_SAMPLES 10
#define MODEL_LARGEST 32

size_t model_size(enum fi_datatype type);
bool model_defines(const struct atomic *atomic);

/* Stores one of the type's awkward values: its limits, negative ones, NaN. */
void model_sample(enum fi_datatype type, size_t index, void *element);

void model_apply(const struct atomic *atomic, void *element, const void *operand,
		 const void *compare);

/* Any NaN is the same as another, and the two zeros differ. */
bool model_same(enum fi_datatype type, const void *one, const void *other);

#endif
