/* SPDX-License-Identifier: BSD-2-Clause */
/* One description of an atomic, which any of the API's calls for it can post. */
#ifndef FABTESTS_ATOMIC_H
#define FABTESTS_ATOMIC_H

#include <rdma/fi_atomic.h>

#include "op.h"

enum form {
	FORM_PLAIN,
	FORM_FETCH,
	FORM_COMPARE,
	FORMS
};

/* Each piece of each buffer holds whole elements. */
struct atomic {
	enum call call;
	enum form form;
	enum fi_datatype type;
	enum fi_op op;
	size_t size; /* of an element */
	struct buffer operand, compare, result, remote;
	uint64_t data;
	uint64_t flags;
	void *context;
};

ssize_t try_atomic(struct node *node, const struct atomic *atomic);

/* Retries -FI_EAGAIN, and fails the test on any other error. */
void start_atomic(struct node *node, const struct atomic *atomic);

/* Calls the fi_*atomicvalid() that goes with that form. */
int atomic_valid(struct node *node, const struct atomic *atomic, size_t *count);

/* Atomics on uint64_t. The operation's buffer is the operand, and receives the fetched value. */
op_call op_add, op_fetch_add, op_atomic_read;

/* FI_RMA and FI_FENCE, with FI_ATOMIC if that type of endpoint offers it. */
uint64_t one_sided_caps(enum fi_ep_type type);

static inline bool has_atomics(const struct node *node)
{
	return node->info->caps & FI_ATOMIC;
}

/* The uint64_t that a buffer begins with. */
uint64_t word_in(struct buffer buf);
struct buffer with_word(struct buffer buf, uint64_t word);

#endif
