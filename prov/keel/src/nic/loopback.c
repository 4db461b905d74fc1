/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/loopback.h"

#include <sched.h>
#include <string.h>

#include "nic/datapath.h"
#include "nic/gids.h"
#include "nic/inline.h"
#include "nic/limits.h"
#include "nic/pkey.h"
#include "nic/queues.h"
#include "util/clock.h"
#include "util/log.h"

enum {
	ACK_TIMEOUT = 14
};

/* With no address it takes any. The later entries of the table are the routable ones. */
static bool find_gid(struct keel_nic *nic, const union keel_addr *addr, struct ibv_ah_attr *path)
{
	struct fi_keel_address wanted = { 0 };
	struct keel_gids gids;

	if (addr)
		wanted = keel_gid_of_addr(addr, FI_KEEL_GID_NONE);
	keel_gids_read(&gids, nic->context);
	for (size_t i = 0; i < gids.count; i++) {
		const struct keel_gid *gid = &gids.gid[i];

		if (gid->port != path->port_num ||
		    (addr && memcmp(gid->address.raw, wanted.raw, sizeof(wanted.raw)) != 0))
			continue;
		path->is_global = 1;
		path->grh.hop_limit = 1;
		path->grh.sgid_index = gid->index;
		memcpy(path->grh.dgid.raw, gid->address.raw, sizeof(wanted.raw));
	}
	keel_gids_free(&gids);
	return path->is_global;
}

static bool find_path(struct keel_nic *nic, const union keel_addr *addr, struct ibv_qp_attr *attr)
{
	for (int number = 1; number <= nic->caps.attr.phys_port_cnt; number++) {
		struct ibv_port_attr port;

		if (ibv_query_port(nic->context, number, &port) || port.state != IBV_PORT_ACTIVE)
			continue;
		attr->port_num = number;
		attr->pkey_index = keel_pkey_find(nic->context, number, &port, 0).index;
		attr->path_mtu = port.active_mtu;
		attr->ah_attr = (struct ibv_ah_attr){ .dlid = port.lid, .port_num = number };
		if (port.link_layer != IBV_LINK_LAYER_ETHERNET ||
		    find_gid(nic, addr, &attr->ah_attr))
			return true;
	}
	return false;
}

static bool connect_to(struct ibv_qp *qp, const struct ibv_qp *other, struct ibv_qp_attr *attr)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};

	attr->dest_qp_num = other->qp_num;
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(steps); i++) {
		attr->qp_state = steps[i].state;
		if (ibv_modify_qp(qp, attr, IBV_QP_STATE | steps[i].mask))
			return false;
	}
	return true;
}

static struct ibv_qp *create_qp(struct keel_nic *nic, struct ibv_cq *cq, uint32_t *inline_size)
{
	const struct keel_qp_factory factory = { ibv_create_qp, ibv_destroy_qp, nic->pd, nic };
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .qp_type = IBV_QPT_RC,
					 .cap = { 1, 1, 1, 1, inline_size ? *inline_size : 0 } };
	struct ibv_qp *qp = keel_inline_create_qp(&factory, &nic->caps, &init);
	int error = keel_errno();

	if (!qp)
		keel_limits_explain(nic, KEEL_RESOURCE_QP, keel_qp_bytes(&init.cap), error);
	else if (inline_size)
		*inline_size = init.cap.max_inline_data;
	return qp;
}

struct ibv_qp *keel_loopback_create(struct keel_nic *nic, struct ibv_cq *cq,
				    const union keel_addr *addr, uint32_t *inline_size)
{
	struct ibv_qp_attr attr = { .timeout = ACK_TIMEOUT,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };
	struct ibv_qp *qp = find_path(nic, addr, &attr) ? create_qp(nic, cq, inline_size) : NULL;

	if (qp && !connect_to(qp, qp, &attr)) {
		ibv_destroy_qp(qp);
		return NULL;
	}
	return qp;
}

bool keel_loopback_has_port(struct keel_nic *nic)
{
	return find_path(nic, NULL, &(struct ibv_qp_attr){ 0 });
}

bool keel_loopback_connect(struct keel_nic *nic, struct ibv_qp *qp, struct ibv_qp *other)
{
	struct ibv_qp_attr attr = { .timeout = ACK_TIMEOUT,
				    .qp_access_flags =
					    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1 };

	return find_path(nic, NULL, &attr) && connect_to(qp, other, &attr) &&
	       (other == qp || connect_to(other, qp, &attr));
}

enum ibv_wc_status keel_loopback_await(struct ibv_qp *qp)
{
	uint64_t deadline = keel_now() + KEEL_LOOPBACK_LIMIT;
	struct ibv_wc wc;
	bool late;
	int polled;

	/* The last poll follows the deadline, in case the process was stopped before it. */
	do {
		late = keel_now() >= deadline;
		polled = keel_dp_poll_verbs(qp->send_cq, &wc, 1);
	} while (!polled && !late && !sched_yield());
	return polled > 0 ? wc.status : IBV_WC_GENERAL_ERR;
}
