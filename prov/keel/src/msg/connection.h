/* SPDX-License-Identifier: BSD-2-Clause */
/* A MSG endpoint's connection. It is made once, and its end is one event. */
#ifndef KEEL_MSG_CONNECTION_H
#define KEEL_MSG_CONNECTION_H

#include <rdma/fi_cm.h>

#include "msg/ep.h"

extern struct fi_ops_cm keel_msg_cm_ops;
extern const struct keel_qp_ops keel_msg_qp_ops;

/* For a new endpoint, outside the gate: takes over `info->handle`, or binds an address. */
int keel_msg_find_connection(struct keel_msg *msg, const struct fi_info *info);

/* The connection has failed. Tells the application and the peer. */
void keel_msg_fail(struct keel_msg *msg, int cause);

/* Ends the connection from this side, for a borrower. It first lets injected data out. */
void keel_msg_hang_up(struct keel_msg *msg);

/* What a data call returns when its queue takes nothing: it is full, or the state is wrong. */
static inline int keel_msg_queue_error(const struct keel_msg *msg, uint32_t limit)
{
	if (limit)
		return -FI_EAGAIN;
	if (msg->state == KEEL_MSG_ENDED)
		return msg->ep.domain->nic.failed ? -FI_ENODEV : -FI_ENOTCONN;
	/* FI_CONNECTED is on its way, and the peer's first message may have come before it. */
	return msg->state == KEEL_MSG_CONNECTING ? -FI_EAGAIN : -FI_EOPBADSTATE;
}

#endif
