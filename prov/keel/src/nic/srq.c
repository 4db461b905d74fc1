/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/srq.h"

#include <stdlib.h>

#include "nic/dp_choice.h"
#include "nic/limits.h"
#include "nic/queues.h"
#include "util/log.h"

static int create(struct keel_hw_srq *srq, struct keel_nic *nic, struct ibv_srq_init_attr *attr)
{
	size_t bytes = keel_srq_bytes(&attr->attr);

	srq->kind = keel_dp_choose(nic);
	do
		srq->verbs = ibv_create_srq(nic->dp.pd, attr);
	while (!srq->verbs && keel_limits_make_room(nic, KEEL_RESOURCE_SRQ, bytes));
	if (!srq->verbs)
		return keel_limits_explain(nic, KEEL_RESOURCE_SRQ, bytes, keel_errno());
	return srq->kind == KEEL_DP_DIRECT
		       ? keel_mlx5_adopt_srq(&srq->mlx5, &nic->dp.mlx5, srq->verbs)
		       : 0;
}

struct keel_hw_srq *keel_hw_srq_create(struct keel_nic *nic, struct ibv_srq_init_attr *attr)
{
	struct keel_hw_srq *srq = calloc(1, sizeof(*srq));
	int ret = srq ? create(srq, nic, attr) : -FI_ENOMEM;

	if (!ret)
		return srq;
	keel_hw_srq_destroy(srq);
	errno = -ret;
	return NULL;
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
