/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/queues.h"

#include <unistd.h>

#include "nic/limits.h"
#include "util/log.h"

enum {
	CQE_SIZE = 64,
	WQE_BLOCK = 64,
	SEND_WQE_HEADER = 192, /* has room for a window's bind */
	INLINE_HEADER = 4,
	SEGMENT_SIZE = 16,
};

static size_t ring_bytes(size_t entries, size_t entry_size)
{
	return entries ? keel_round_up(keel_next_power_of_two(entries * entry_size),
				       (size_t)sysconf(_SC_PAGESIZE))
		       : 0;
}

size_t keel_qp_bytes(const struct ibv_qp_cap *cap)
{
	size_t payload = keel_max((size_t)cap->max_send_sge * SEGMENT_SIZE,
				  (size_t)cap->max_inline_data + INLINE_HEADER);

	return ring_bytes(cap->max_send_wr, keel_round_up(SEND_WQE_HEADER + payload, WQE_BLOCK)) +
	       ring_bytes(cap->max_recv_wr, (size_t)cap->max_recv_sge * SEGMENT_SIZE);
}

size_t keel_srq_bytes(const struct ibv_srq_attr *attr)
{
	return ring_bytes(attr->max_wr + 1, (size_t)(attr->max_sge + 1) * SEGMENT_SIZE);
}

struct ibv_cq *keel_hw_cq_create(struct keel_nic *nic, size_t entries,
				 struct ibv_comp_channel *channel, unsigned int cpu)
{
	int vector = (int)(cpu % keel_max(nic->context->num_comp_vectors, 1));
	size_t bytes = ring_bytes(entries + 1, CQE_SIZE);
	struct ibv_cq *cq;

	while (!(cq = ibv_create_cq(nic->context, (int)entries, NULL, channel, vector))) {
		if (keel_limits_make_room(nic, KEEL_RESOURCE_CQ, bytes))
			continue;
		if (!vector) {
			errno = -keel_limits_explain(nic, KEEL_RESOURCE_CQ, bytes, keel_errno());
			break;
		}
		/* mlx5 allocates a vector's interrupt at its first use, and may have none left. */
		vector = 0;
	}
	return cq;
}
