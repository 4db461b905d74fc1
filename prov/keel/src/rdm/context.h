/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_tx_context() and fi_rx_context(): each is a front on one direction of a pair. */
#ifndef KEEL_RDM_CONTEXT_H
#define KEEL_RDM_CONTEXT_H

#include "rdm/pairs.h"

int keel_tx_context_open(struct fid_ep *sep, int index, struct fi_tx_attr *attr,
			 struct fid_ep **fid, void *user_context);
int keel_rx_context_open(struct fid_ep *sep, int index, struct fi_rx_attr *attr,
			 struct fid_ep **fid, void *user_context);

#endif
