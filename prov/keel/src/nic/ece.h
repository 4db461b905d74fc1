/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Enhanced connection establishment: the options of a vendor's that two adapters agree on in the
 * handshake. librdmacm does this only for QPs of its own. A device that has none is left alone.
 */
#ifndef KEEL_NIC_ECE_H
#define KEEL_NIC_ECE_H

#include <rdma/rdma_cma.h>

/* Puts the QP's options in the request or the response that `id` is about to send. */
void keel_ece_offer(struct rdma_cm_id *id, struct ibv_qp *qp);
/* Limits the QP to the options that the peer has sent, before it moves to RTR. */
void keel_ece_adopt(struct rdma_cm_id *id, struct ibv_qp *qp);

#endif
