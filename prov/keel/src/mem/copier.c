/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/copier.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "mem/register.h"
#include "nic/datapath.h"
#include "nic/loopback.h"

enum {
	STAGING_SIZE = 32 << 10,
	/* New QPs mend what a port event or an error has done to the last. */
	ATTEMPTS = 3,
};

static void close_staging(struct keel_copier *copier)
{
	if (copier->sink)
		ibv_dereg_mr(copier->sink);
	if (copier->staging)
		ibv_dereg_mr(copier->staging);
	if (copier->pd)
		ibv_dealloc_pd(copier->pd);
	free(copier->bytes);
	*copier = (struct keel_copier){ 0 };
}

static bool open_staging(struct keel_copier *copier, struct keel_nic *nic)
{
	const int access =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

	copier->bytes = calloc(1, STAGING_SIZE + 1);
	copier->pd = copier->bytes ? ibv_alloc_pd(nic->context) : NULL;
	if (copier->pd &&
	    !keel_register_in(copier->pd, copier->bytes, STAGING_SIZE + 1, access,
			      &copier->staging) &&
	    !keel_register(nic, copier->bytes + STAGING_SIZE, 1, IBV_ACCESS_LOCAL_WRITE,
			   &copier->sink))
		return true;
	close_staging(copier);
	return false;
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = { 2, 1, 1, 1, 0 }
	};

	return ibv_create_qp(pd, &init);
}

static bool open_qps(struct keel_copier *copier, struct keel_nic *nic)
{
	if (!keel_loopback_has_port(nic) || (!copier->staging && !open_staging(copier, nic)))
		return false;
	copier->cq = ibv_create_cq(nic->context, 2, NULL, NULL, 0);
	copier->qp = copier->cq ? create_qp(nic->pd, copier->cq) : NULL;
	copier->responder = copier->qp ? create_qp(copier->pd, copier->cq) : NULL;
	return copier->responder && keel_loopback_connect(nic, copier->qp, copier->responder);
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
static int move(struct keel_copier *copier, enum keel_copy direction, struct ibv_sge device)
{
	const bool to_device = direction == KEEL_COPY_TO_DEVICE;
	struct ibv_sge spare_byte = { (uintptr_t)copier->sink->addr, 1, copier->sink->lkey };
	struct ibv_sge device_byte = { device.addr, 1, device.lkey };
	struct ibv_send_wr copy =
		request(copier, to_device ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, &device, 0);
	struct ibv_send_wr flush =
		to_device ? request(copier, IBV_WR_RDMA_WRITE, &device_byte, STAGING_SIZE)
			  : request(copier, IBV_WR_RDMA_READ, &spare_byte, 0);
	struct ibv_send_wr *refused;
	enum ibv_wc_status status;

	copy.next = &flush;
	flush.send_flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE;
	if (keel_dp_post_verbs(copier->qp, &copy, &refused))
		return -FI_EAGAIN;
	status = keel_loopback_await(copier->qp);
	if (status == IBV_WC_LOC_PROT_ERR)
		return -FI_EFAULT;
	return status == IBV_WC_SUCCESS ? 0 : -FI_EAGAIN;
}

static int try_piece(struct keel_copier *copier, struct keel_nic *nic, enum keel_copy direction,
		     void *host, struct ibv_sge device)
{
	int ret;

	if (!copier->qp && !open_qps(copier, nic))
		return -FI_EAGAIN;
	if (direction == KEEL_COPY_TO_DEVICE)
		memcpy(copier->bytes, host, device.length);
	ret = move(copier, direction, device);
	if (!ret && direction == KEEL_COPY_FROM_DEVICE)
		memcpy(host, copier->bytes, device.length);
	return ret;
}

int keel_copier_copy(struct keel_copier *copier, struct keel_nic *nic, enum keel_copy direction,
		     void *host, const struct ibv_mr *mr, const void *device, size_t len)
{
	int failures = 0;

	for (size_t done = 0; done < len;) {
		const struct ibv_sge piece = { (uintptr_t)device + done,
					       keel_min(len - done, STAGING_SIZE), mr->lkey };
		int ret = try_piece(copier, nic, direction, (char *)host + done, piece);

		if (!ret) {
			done += piece.length;
			continue;
		}
		keel_copier_release_qps(copier);
		if (++failures == ATTEMPTS)
			return ret;
	}
	return 0;
}

void keel_copier_release_qps(struct keel_copier *copier)
{
	if (copier->qp)
		ibv_destroy_qp(copier->qp);
	if (copier->responder)
		ibv_destroy_qp(copier->responder);
	if (copier->cq)
		ibv_destroy_cq(copier->cq);
	copier->qp = copier->responder = NULL;
	copier->cq = NULL;
}

void keel_copier_destroy(struct keel_copier *copier)
{
	keel_copier_release_qps(copier);
	close_staging(copier);
}
