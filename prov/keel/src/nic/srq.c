/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/srq.h"

#include <stdlib.h>

#include "nic/dp_choice.h"
#include "nic/limits.h"
#include "nic/queues.h"
#include "util/log.h"

static int create(struct keel_hw_srq *srq, struct keel_nic *nic, struct ibv_pd *pd,
		  struct ibv_srq_init_attr *attr)
{
	size_t bytes = keel_srq_bytes(&attr->attr);

	do
		srq->verbs = ibv_create_srq(pd, attr);
	while (!srq->verbs && keel_limits_make_room(nic, KEEL_RESOURCE_SRQ, bytes));
	if (!srq->verbs)
		return keel_limits_explain(nic, KEEL_RESOURCE_SRQ, bytes, keel_errno());
	return srq->kind == KEEL_DP_DIRECT
		       ? keel_mlx5_adopt_srq(&srq->mlx5, &nic->dp.mlx5, srq->verbs)
		       : 0;
}

static struct keel_hw_srq *create_of_kind(struct keel_nic *nic, enum keel_dp_kind kind,
					  struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct keel_hw_srq *srq = calloc(1, sizeof(*srq));
	int ret = -FI_ENOMEM;

	if (srq) {
		srq->kind = kind;
		ret = create(srq, nic, pd, attr);
	}
	if (!ret)
		return srq;
	keel_hw_srq_destroy(srq);
	errno = -ret;
	return NULL;
}

struct keel_hw_srq *keel_hw_srq_create(struct keel_nic *nic, struct ibv_srq_init_attr *attr)
{
	enum keel_dp_kind kind = keel_dp_choose(nic);

	return create_of_kind(nic, kind, nic->dp.pd, attr);
}

struct keel_hw_srq *keel_hw_srq_create_for_datagrams(struct keel_nic *nic,
						     struct ibv_srq_init_attr *attr)
{
	return create_of_kind(nic, KEEL_DP_VERBS, nic->pd, attr);
}

void keel_hw_srq_destroy(struct keel_hw_srq *srq)
{
	if (!srq)
		return;
	if (srq->verbs)
		ibv_destroy_srq(srq->verbs);
	keel_mlx5_release_srq(&srq->mlx5);
	free(srq);
}
