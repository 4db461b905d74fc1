/* SPDX-License-Identifier: BSD-2-Clause */
/* What keel's protocol lets an endpoint offer, whichever way it makes its connections. */
#ifndef KEEL_PROTO_OFFERING_H
#define KEEL_PROTO_OFFERING_H

#include "core/ep.h"

/* In the range for providers, with "kl" as keel's mark. */
#define KEEL_PROTOCOL_ID 0x80006b6cU

#define KEEL_DEFAULT_TX_SIZE 1024
/* Receives are not capped. This is only what is reported. */
#define KEEL_DEFAULT_RX_SIZE 65536

void keel_offering_describe(struct fi_info *offer);
/* The flags that its calls take, before keel_ep_init(). */
void keel_offering_set_flags(struct keel_ep *ep);

#endif
