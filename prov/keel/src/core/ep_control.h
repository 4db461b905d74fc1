/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_ep_bind() and fi_control() for every endpoint type. Callers hold no lock. */
#ifndef KEEL_CORE_EP_CONTROL_H
#define KEEL_CORE_EP_CONTROL_H

#include "core/ep.h"

int keel_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
int keel_ep_control(struct fid *fid, int command, void *arg);

/* The same for a CQ or a counter alone, even if the endpoint is enabled. */
int keel_ep_bind_sink(struct keel_ep *ep, struct fid *other, uint64_t flags);

#endif
