/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/kind.h"

#include "core/hints.h"
#include "proto/atomic.h"
#include "proto/caps.h"
#include "proto/srx.h"
#include "rdm/open.h"
#include "rdm/scalable.h"

static void describe(struct fi_info *offer, const struct keel_port_addr *site)
{
	keel_proto_describe(offer);
	offer->caps |= FI_DIRECTED_RECV | FI_SOURCE | FI_NAMED_RX_CTX | FI_TRIGGER | FI_AV_USER_ID;
	offer->domain_attr->max_ep_tx_ctx = KEEL_MAX_CONTEXTS;
	offer->domain_attr->max_ep_rx_ctx = KEEL_MAX_CONTEXTS;
}

static int open_ep(struct keel_domain *domain, const struct fi_info *info, struct fid_ep **fid,
		   void *context)
{
	struct keel_rdm *rdm;
	int ret = keel_rdm_open(&domain->worker, info, NULL, 0, &rdm);

	if (ret)
		return ret;
	rdm->ep.fid.fid.context = context;
	*fid = &rdm->ep.fid;
	return 0;
}

const struct keel_kind keel_rdm_kind = {
	.type = FI_EP_RDM,
	.takes_hmem = true,
	.translates_keys = true,
	.orders_without_atomics = KEEL_ORDERS_WITHOUT_ATOMICS,
	.default_tx_size = KEEL_DEFAULT_TX_SIZE,
	.default_rx_size = KEEL_DEFAULT_RX_SIZE,
	.default_inject_size = KEEL_INJECT_SIZE,
	.describe = describe,
	.atomic_count = keel_atomic_count,
	.open_ep = open_ep,
	.open_scalable_ep = keel_scalable_open,
	.open_srx = keel_srx_open,
};
