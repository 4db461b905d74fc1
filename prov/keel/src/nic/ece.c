/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/ece.h"

void keel_ece_offer(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	struct ibv_ece own = { 0 };

	if (!ibv_query_ece(qp, &own) && own.vendor_id)
		rdma_set_local_ece(id, &own);
}

void keel_ece_adopt(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	struct ibv_ece own = { 0 }, peer = { 0 };

	if (ibv_query_ece(qp, &own) || !own.vendor_id || rdma_get_remote_ece(id, &peer))
		return;
	/* Another vendor's bits have other meanings. */
	own.options = peer.vendor_id == own.vendor_id ? peer.options : 0;
	ibv_set_ece(qp, &own);
}
