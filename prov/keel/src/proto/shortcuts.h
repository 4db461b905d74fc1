/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Links by QP number, without a search. Adapters hand numbers out nearly in sequence, so the low
 * bits are the index, and of two links that share one the later stays. Zeroed, it is empty, because
 * no RC QP has the number 0.
 */
#ifndef KEEL_PROTO_SHORTCUTS_H
#define KEEL_PROTO_SHORTCUTS_H

#include <stdbool.h>
#include <stdint.h>

#define KEEL_SHORTCUTS 256

struct keel_link;

struct keel_shortcuts {
	uint32_t qp_num[KEEL_SHORTCUTS];
	struct keel_link *link[KEEL_SHORTCUTS];
};

static inline bool keel_shortcuts_have(const struct keel_shortcuts *shortcuts, uint32_t qp_num)
{
	return shortcuts->qp_num[qp_num % KEEL_SHORTCUTS] == qp_num;
}

static inline struct keel_link *keel_shortcuts_get(const struct keel_shortcuts *shortcuts,
						   uint32_t qp_num)
{
	return shortcuts->link[qp_num % KEEL_SHORTCUTS];
}

static inline void keel_shortcuts_put(struct keel_shortcuts *shortcuts, uint32_t qp_num,
				      struct keel_link *link)
{
	shortcuts->qp_num[qp_num % KEEL_SHORTCUTS] = qp_num;
	shortcuts->link[qp_num % KEEL_SHORTCUTS] = link;
}

static inline void keel_shortcuts_forget(struct keel_shortcuts *shortcuts, uint32_t qp_num)
{
	if (keel_shortcuts_have(shortcuts, qp_num))
		shortcuts->qp_num[qp_num % KEEL_SHORTCUTS] = 0;
}

#endif
