/* SPDX-License-Identifier: BSD-2-Clause */
/* The capabilities and limits of an endpoint that speaks keel's protocol: RDM, or framed MSG. */
#ifndef KEEL_PROTO_CAPS_H
#define KEEL_PROTO_CAPS_H

#include "core/ep.h"

/* In the range for providers, with "kl" as keel's mark. */
#define KEEL_PROTOCOL_ID 0x80006b6cU

/* For hints that ask for more than KEEL_INJECT_SIZE. */
#define KEEL_LARGEST_INJECT 65536

/* Atomics take the target's CPU, which writes and reads may pass. */
#define KEEL_ORDERS_WITHOUT_ATOMICS \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW | FI_ORDER_WAS)

#define KEEL_DEFAULT_TX_SIZE 1024
/* Receives are not capped. This is only what is reported. */
#define KEEL_DEFAULT_RX_SIZE 65536

void keel_proto_describe(struct fi_info *offer);
/* The flags that its calls take, before keel_ep_init(). */
void keel_proto_set_flags(struct keel_ep *ep);

#endif
