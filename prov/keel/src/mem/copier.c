/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/copier.h"

#include <stdlib.h>
#include <string.h>

#include "mem/register.h"
#include "nic/datapath.h"
#include "nic/loopback.h"

enum {
	STAGING_SIZE = 32 << 10,
	/* A new QP mends what a port event or an error has done to the last. */
	ATTEMPTS = 3,
};

static bool open_staging(struct keel_copier *copier, struct keel_nic *nic)
{
	const int access =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	void *bytes = calloc(1, STAGING_SIZE + 1);

	if (bytes && !keel_register(nic, bytes, STAGING_SIZE + 1, access, &copier->staging))
		return true;
	free(bytes);
	return false;
}

static bool open_qp(struct keel_copier *copier, struct keel_nic *nic)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { 2, 1, 1, 1, 0 } };

	if (!copier->staging && !open_staging(copier, nic))
		return false;
	init.send_cq = init.recv_cq = copier->cq = ibv_create_cq(nic->context, 2, NULL, NULL, 0);
	copier->qp = copier->cq ? ibv_create_qp(nic->pd, &init) : NULL;
	return copier->qp && keel_loopback_connect(nic, copier->qp);
}

static struct ibv_send_wr request(const struct keel_copier *copier, enum ibv_wr_opcode opcode,
				  struct ibv_sge *local, size_t offset)
{
	return (struct ibv_send_wr){ .sg_list = local,
				     .num_sge = 1,
				     .opcode = opcode,
				     .wr.rdma = { (uintptr_t)copier->staging->addr + offset,
						  copier->staging->rkey } };
}

/*
 * The device's side is always the local one, so it needs no remote right. The second request has
 * the adapter read where the first has written, and on PCIe a read passes no earlier write.
 */
static bool move(struct keel_copier *copier, enum keel_copy direction, struct ibv_sge device)
{
	const bool to_device = direction == KEEL_COPY_TO_DEVICE;
	struct ibv_sge spare_byte = { (uintptr_t)copier->staging->addr + STAGING_SIZE, 1,
				      copier->staging->lkey };
	struct ibv_sge device_byte = { device.addr, 1, device.lkey };
	struct ibv_send_wr copy =
		request(copier, to_device ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, &device, 0);
	struct ibv_send_wr flush =
		to_device ? request(copier, IBV_WR_RDMA_WRITE, &device_byte, STAGING_SIZE)
			  : request(copier, IBV_WR_RDMA_READ, &spare_byte, 0);
	struct ibv_send_wr *refused;

	copy.next = &flush;
	flush.send_flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE;
	return !keel_dp_post_verbs(copier->qp, &copy, &refused) &&
	       keel_loopback_await_success(copier->qp);
}

static bool try_piece(struct keel_copier *copier, struct keel_nic *nic, enum keel_copy direction,
		      void *host, struct ibv_sge device)
{
	if (!copier->qp && !open_qp(copier, nic))
		return false;
	if (direction == KEEL_COPY_TO_DEVICE)
		memcpy(copier->staging->addr, host, device.length);
	if (!move(copier, direction, device))
		return false;
	if (direction == KEEL_COPY_FROM_DEVICE)
		memcpy(host, copier->staging->addr, device.length);
	return true;
}

bool keel_copier_copy(struct keel_copier *copier, struct keel_nic *nic, enum keel_copy direction,
		      void *host, const struct ibv_mr *mr, const void *device, size_t len)
{
	int failures = 0;

	for (size_t done = 0; done < len;) {
		const struct ibv_sge piece = { (uintptr_t)device + done,
					       keel_min(len - done, STAGING_SIZE), mr->lkey };

		if (try_piece(copier, nic, direction, (char *)host + done, piece)) {
			done += piece.length;
			continue;
		}
		keel_copier_release_qp(copier);
		if (++failures == ATTEMPTS)
			return false;
	}
	return true;
}

void keel_copier_release_qp(struct keel_copier *copier)
{
	if (copier->qp)
		ibv_destroy_qp(copier->qp);
	if (copier->cq)
		ibv_destroy_cq(copier->cq);
	copier->qp = NULL;
	copier->cq = NULL;
}

void keel_copier_destroy(struct keel_copier *copier)
{
	void *bytes = copier->staging ? copier->staging->addr : NULL;

	keel_copier_release_qp(copier);
	if (bytes)
		ibv_dereg_mr(copier->staging);
	free(bytes);
}
