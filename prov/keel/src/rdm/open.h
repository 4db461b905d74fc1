/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening an RDM endpoint, and its calls that move no data. */
#ifndef KEEL_RDM_OPEN_H
#define KEEL_RDM_OPEN_H

#include "rdm/ep.h"

/*
 * With a `group`, it is the transmit and the receive context that a scalable endpoint has at that
 * index; index 0 is opened first. The caller holds no lock.
 */
int keel_rdm_open(struct keel_worker *worker, const struct fi_info *info,
		  struct keel_rdm_group *group, uint8_t context, struct keel_rdm **opened);

#endif
