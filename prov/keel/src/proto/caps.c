/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/caps.h"

#include <limits.h>

#include "core/hints.h"
#include "proto/wire.h"
#include "util/iov.h"

#define TX_FLAGS (FI_COMPLETION | FI_INJECT | KEEL_COMPLETION_LEVELS)
#define RX_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* A replayed read sees later writes, and messages are placed by the CPU after later writes. */
#define ORDERS                                                                                  \
	(FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW | \
	 KEEL_ATOMIC_ORDERS)

enum {
	LARGEST_QUEUE = 1 << 24
};

void keel_proto_describe(struct fi_info *offer)
{
	offer->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE |
		      FI_REMOTE_READ | FI_REMOTE_WRITE | FI_MULTI_RECV | FI_ATOMIC | FI_FENCE |
		      FI_RMA_EVENT | FI_HMEM;
	offer->tx_attr->op_flags = TX_FLAGS;
	offer->tx_attr->msg_order = ORDERS;
	offer->tx_attr->inject_size = KEEL_LARGEST_INJECT;
	offer->tx_attr->size = LARGEST_QUEUE;
	offer->tx_attr->iov_limit = KEEL_IOV_LIMIT;
	offer->tx_attr->rma_iov_limit = KEEL_IOV_LIMIT;
	offer->rx_attr->op_flags = RX_FLAGS;
	offer->rx_attr->msg_order = ORDERS;
	offer->rx_attr->size = LARGEST_QUEUE;
	offer->rx_attr->iov_limit = KEEL_IOV_LIMIT;
	offer->ep_attr->protocol = KEEL_PROTOCOL_ID;
	offer->ep_attr->protocol_version = KEEL_PROTOCOL_VERSION;
	offer->ep_attr->max_msg_size = SSIZE_MAX;
	offer->ep_attr->max_order_raw_size = SSIZE_MAX;
	offer->ep_attr->max_order_war_size = KEEL_ATOMIC_PAYLOAD; /* only atomics keep that order */
	offer->ep_attr->max_order_waw_size = SSIZE_MAX;
	/* Alternate bits mean 64 fields of one bit: any mask may be used. */
	offer->ep_attr->mem_tag_format = 0xaaaaaaaaaaaaaaaaULL;
	offer->domain_attr->cq_data_size = sizeof(uint64_t);
	offer->domain_attr->max_ep_srx_ctx = offer->domain_attr->ep_cnt;
}

void keel_proto_set_flags(struct keel_ep *ep)
{
	ep->tx.supported = TX_FLAGS | FI_MORE | FI_FENCE | FI_REMOTE_CQ_DATA;
	ep->rx.supported = RX_FLAGS | FI_PEEK | FI_CLAIM | FI_DISCARD;
}
