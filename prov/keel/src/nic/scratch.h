/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A registered byte of an adapter's that holds nothing. Where either end cannot take a read of no
 * bytes, such a read goes from the target's scratch byte to the initiator's.
 */
#ifndef KEEL_NIC_SCRATCH_H
#define KEEL_NIC_SCRATCH_H

#include <infiniband/verbs.h>

/* Where a peer's is. A key of 0 says that the peer takes empty reads. */
struct keel_remote_scratch {
	uint64_t addr;
	uint32_t rkey;
};

/* Registers it, unless `*mr` is set. Returns 0 or a negative errno. */
int keel_scratch_open(struct ibv_mr **mr, struct ibv_pd *pd);
void keel_scratch_close(struct ibv_mr **mr);

#endif
