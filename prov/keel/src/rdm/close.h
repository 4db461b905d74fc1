/* SPDX-License-Identifier: BSD-2-Clause */
/* How an RDM endpoint ends: by fi_close(), at exit, a direction at a time, or with its adapters. */
#ifndef KEEL_RDM_CLOSE_H
#define KEEL_RDM_CLOSE_H

#include "rdm/ep.h"

/* For struct keel_ep_class. */
void keel_rdm_lose_device(struct keel_ep *ep);

/* Callers of the rest hold no lock. This one has the endpoint deliver its injects at exit(). */
void keel_rdm_add_exit_hook(struct keel_rdm *rdm);

/* The first step of fi_close(), so that a scalable endpoint's contexts can take it together. */
void keel_rdm_stop_receiving(struct keel_rdm *rdm);
int keel_rdm_close(struct fid *fid);

/*
 * For one context of a pair, which can be opened again. Afterwards keel uses no buffer, CQ or
 * counter of that direction. The first returns what fi_close() would.
 */
int keel_rdm_close_tx(struct keel_rdm *rdm);
void keel_rdm_close_rx(struct keel_rdm *rdm);

#endif
