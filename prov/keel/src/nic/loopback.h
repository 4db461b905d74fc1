/* SPDX-License-Identifier: BSD-2-Clause */
/* Reliable QPs that are connected within one port, for work requests that never leave the adapter.
 */
#ifndef KEEL_NIC_LOOPBACK_H
#define KEEL_NIC_LOOPBACK_H

#include "nic/nic.h"
#include "util/addr.h"
#include "util/clock.h"

/* An adapter takes microseconds for a completion, unless its port is down. */
#define KEEL_LOOPBACK_LIMIT (500 * KEEL_MILLISECOND)

/*
 * The QP takes one request at a time. On RoCE it refers to the GID of `addr`. NULL on failure.
 * `inline_size` is NULL, or what is wanted, and comes back as what is granted.
 */
struct ibv_qp *keel_loopback_create(struct keel_nic *nic, struct ibv_cq *cq,
				    const union keel_addr *addr, uint32_t *inline_size);
bool keel_loopback_has_port(struct keel_nic *nic);
/* Connects two new QPs, or one to itself, on any port that is up. They also take reads. */
bool keel_loopback_connect(struct keel_nic *nic, struct ibv_qp *qp, struct ibv_qp *other);
/* Waits briefly for the next completion of its sends. IBV_WC_GENERAL_ERR if none comes. */
enum ibv_wc_status keel_loopback_await(struct ibv_qp *qp);

static inline bool keel_loopback_await_success(struct ibv_qp *qp)
{
	return keel_loopback_await(qp) == IBV_WC_SUCCESS;
}

#endif
