/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Creating a QP with as much inline space as the device takes. No verb reports that limit, and some
 * drivers log every refusal. So keel uses the table in nic/caps.c, or else tries increasing sizes,
 * and remembers the result for the process.
 */
#ifndef KEEL_NIC_INLINE_H
#define KEEL_NIC_INLINE_H

#include "nic/nic.h"

/* Stands for ibv_create_qp() and ibv_destroy_qp(). */
struct keel_qp_factory {
	struct ibv_qp *(*create)(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
	int (*destroy)(struct ibv_qp *qp);
	struct ibv_pd *pd;
	const struct keel_nic *nic; /* for making room in locked memory; may be NULL */
};

/*
 * `attr->cap.max_inline_data` is what is wanted, and comes back as what may be used. NULL, with
 * errno, if the device refuses the QP with no inline space at all, or one that it took before.
 */
struct ibv_qp *keel_inline_create_qp(const struct keel_qp_factory *factory,
				     const struct keel_nic_caps *caps,
				     struct ibv_qp_init_attr *attr);

/* What a QP of this type would be granted, found by making a QP for the purpose. */
int keel_inline_probe(struct ibv_context *context, const struct keel_nic_caps *caps,
		      enum ibv_qp_type type, uint32_t wanted, uint32_t *granted);

/* Frees what was remembered. */
void keel_inline_forget(void);

#endif
