/* SPDX-License-Identifier: BSD-2-Clause */
/* A shared receive context for endpoints that speak keel's protocol: one receive queue for all. */
#ifndef KEEL_PROTO_SRX_H
#define KEEL_PROTO_SRX_H

#include "proto/recv_queue.h"

extern const struct keel_ep_class keel_srx_class;

int keel_srx_open(struct keel_domain *domain, const struct fi_rx_attr *attr, struct fid_ep **fid,
		  void *context);

#endif
