/* SPDX-License-Identifier: BSD-2-Clause */
#include "node.h"

#include <rdma/fi_ext_keel.h>
#include <stdlib.h>
#include <string.h>

#include "owned.h"

const char *provider_name(void)
{
	const char *name = getenv("FABTESTS_PROVIDER");

	return name ? name : "keel";
}

struct fi_info *bare_hints(void)
{
	struct fi_info *hints = own_info(fi_allocinfo());

	hints->fabric_attr->prov_name = strdup(provider_name());
	return hints;
}

/* FABTESTS_DEVICE has a bit for the first node of each two, and one for the second. */
static unsigned int device_ends(const struct config *config)
{
	return config->type == FI_EP_RDM || config->type == EP_FRAMED
		       ? number_from("FABTESTS_DEVICE", 0)
		       : 0;
}

struct fi_info *hints_for(const struct config *config)
{
	struct fi_info *hints = bare_hints();

	hints->ep_attr->type = config->type == EP_FRAMED ? FI_EP_MSG : config->type;
	hints->caps = FI_MSG | config->caps;
	if (config->type == FI_EP_MSG) {
		hints->mode = FI_RX_CQ_DATA;
		hints->domain_attr->mr_mode = FI_MR_LOCAL | MR_MODE_VERBS;
	} else if (config->type == FI_EP_DGRAM) {
		hints->ep_attr->protocol = FI_PROTO_IB_UD;
		hints->domain_attr->mr_mode = FI_MR_LOCAL | MR_MODE_VERBS;
	} else {
		hints->caps |= FI_TAGGED;
		hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
		hints->domain_attr->mr_mode =
			(config->caps & FI_RMA) && !config->chosen_keys ? MR_MODE_VERBS : 0;
	}
	if (config->on_device || device_ends(config))
		hints->caps |= FI_HMEM;
	if (hints->caps & FI_HMEM)
		hints->domain_attr->mr_mode |= FI_MR_HMEM;
	hints->domain_attr->threading = config->threading ? config->threading : FI_THREAD_DOMAIN;
	if (config->auto_progress)
		hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	if (config->shared_rx)
		hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	if (config->shared_tx)
		hints->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	if (config->contexts) {
		hints->caps |= FI_NAMED_RX_CTX;
		hints->ep_attr->tx_ctx_cnt = config->contexts;
		hints->ep_attr->rx_ctx_cnt = config->contexts;
	}
	if (!is_connected_type(config->type))
		hints->domain_attr->av_type = config->av_type ? config->av_type : FI_AV_TABLE;
	if (config->type != FI_EP_DGRAM) {
		hints->tx_attr->msg_order = FI_ORDER_SAS;
		hints->rx_attr->msg_order = FI_ORDER_SAS;
	}
	hints->tx_attr->op_flags = config->tx_op_flags;
	hints->tx_attr->size = config->queue_size;
	hints->rx_attr->size = config->queue_size;
	return hints;
}

struct fi_info *entries_for(const struct fi_info *hints)
{
	struct fi_info *info;

	must(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info));
	return own_info(info);
}

bool is_offered(enum fi_ep_type type)
{
	struct fi_info *hints = hints_for(&(struct config){ .type = type }), *info;
	int ret = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info);

	if (ret == -FI_ENODATA)
		return false;
	must(ret);
	fi_freeinfo(info);
	return true;
}

bool is_iwarp(void)
{
	const struct fi_info *info = entries_for(hints_for(&(struct config){ .type = FI_EP_MSG }));

	return info->ep_attr->protocol == FI_PROTO_IWARP;
}

struct fid_fabric *fabric_open(struct fi_info *info)
{
	struct fid_fabric *fabric;

	must(fi_fabric(info->fabric_attr, &fabric, NULL));
	own(&fabric->fid);
	return fabric;
}

struct fid_eq *eq_open(struct fid_fabric *fabric, enum fi_wait_obj wait)
{
	struct fi_eq_attr attr = { .wait_obj = wait, .flags = FI_WRITE };
	struct fid_eq *eq;

	must(fi_eq_open(fabric, &attr, &eq, NULL));
	own(&eq->fid);
	return eq;
}

static struct fid_cq *cq_open(struct node *node, const struct config *config)
{
	enum fi_cq_format usual = config->type == FI_EP_RDM || config->type == EP_FRAMED
					  ? FI_CQ_FORMAT_TAGGED
					  : FI_CQ_FORMAT_DATA;
	struct fi_cq_attr attr = {
		.format = config->cq_format ? config->cq_format : usual,
		.size = config->cq_size,
		.wait_obj = config->cq_wait,
	};
	struct fid_cq *cq;

	must(fi_cq_open(node->domain, &attr, &cq, node));
	own(&cq->fid);
	return cq;
}

static void bind_cqs(struct node *node, const struct config *config)
{
	uint64_t flags = config->selective ? FI_SELECTIVE_COMPLETION : 0;

	if (!node->tx_cq) {
		node->tx_cq = cq_open(node, config);
		node->rx_cq = config->one_cq ? node->tx_cq : cq_open(node, config);
	}
	must(fi_ep_bind(node->ep, &node->tx_cq->fid, FI_TRANSMIT | flags));
	must(fi_ep_bind(node->rx_ep, &node->rx_cq->fid, FI_RECV | flags));
}

struct fid_cntr *counter_open(struct node *node)
{
	struct fi_cntr_attr attr = { .events = FI_CNTR_EVENTS_COMP, .wait_obj = FI_WAIT_UNSPEC };
	struct fid_cntr *counter;

	must(fi_cntr_open(node->domain, &attr, &counter, NULL));
	own(&counter->fid);
	return counter;
}

static struct fid_cntr *bind_counter(struct node *node, uint64_t event)
{
	struct fid_cntr *counter = counter_open(node);

	must(fi_ep_bind(event & (FI_SEND | FI_WRITE | FI_READ) ? node->ep : node->rx_ep,
			&counter->fid, event));
	return counter;
}

static void bind_counters(struct node *node)
{
	static const uint64_t events[COUNTERS] = { FI_SEND, FI_RECV, FI_WRITE, FI_READ };

	for (int i = 0; i < COUNTERS; i++)
		node->counter[i] = bind_counter(node, events[i]);
}

static void bind_av(struct node *node)
{
	enum fi_av_type type = node->info->domain_attr->av_type;
	struct fi_av_attr attr = { .type = type ? type : FI_AV_TABLE,
				   .rx_ctx_bits = node->scalable ? CONTEXT_BITS : 0 };

	if (!node->av) {
		must(fi_av_open(node->domain, &attr, &node->av, NULL));
		own(&node->av->fid);
	}
	must(fi_ep_bind(node->scalable ? node->scalable : node->ep, &node->av->fid, 0));
}

static void open_domain(struct node *node, const struct config *config)
{
	node->fabric = config->fabric ? config->fabric : fabric_open(node->info);
	must(fi_domain(node->fabric, node->info, &node->domain, NULL));
	own(&node->domain->fid);
	if (config->shared_rx) {
		must(fi_srx_context(node->domain, node->info->rx_attr, &node->shared_rx, NULL));
		own(&node->shared_rx->fid);
	}
	if (config->shared_tx) {
		must(fi_stx_context(node->domain, node->info->tx_attr, &node->shared_tx, NULL));
		own(&node->shared_tx->fid);
	}
}

static void join_domain(struct node *node, const struct config *config)
{
	node->fabric = config->beside->fabric;
	node->domain = config->beside->domain;
	node->shared_rx = config->beside->shared_rx;
	node->shared_tx = config->beside->shared_tx;
	if (config->shared_queues) {
		node->tx_cq = config->beside->tx_cq;
		node->rx_cq = config->beside->rx_cq;
		node->av = config->beside->av;
	}
}

static void open_contexts(struct node *node, int index)
{
	must(fi_tx_context(node->scalable, index, NULL, &node->ep, NULL));
	own(&node->ep->fid);
	must(fi_rx_context(node->scalable, index, NULL, &node->rx_ep, NULL));
	own(&node->rx_ep->fid);
}

static void open_endpoint(struct node *node, const struct config *config)
{
	if (config->contexts) {
		must(fi_scalable_ep(node->domain, node->info, &node->scalable, NULL));
		own(&node->scalable->fid);
		open_contexts(node, 0);
		return;
	}
	must(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	own(&node->ep->fid);
	node->rx_ep = node->ep;
}

static void bind_and_enable(struct node *node, const struct config *config)
{
	bind_cqs(node, config);
	if (config->counters)
		bind_counters(node);
	if (config->caps & FI_RMA_EVENT) {
		node->remote_writes = bind_counter(node, FI_REMOTE_WRITE);
		node->remote_reads = bind_counter(node, FI_REMOTE_READ);
	}
	must(fi_enable(node->ep));
	if (node->scalable)
		must(fi_enable(node->rx_ep));
}

struct node *node_open_context(struct node *first, int index)
{
	struct node *node = scratch(sizeof(*node));

	*node = (struct node){ first->info,
			       first->fabric,
			       first->domain,
			       first->eq,
			       first->av,
			       .scalable = first->scalable,
			       .on_device = first->on_device,
			       .peer = FI_ADDR_UNSPEC };
	open_contexts(node, index);
	bind_and_enable(node, &(struct config){ .type = FI_EP_RDM,
						.caps = first->info->caps,
						.counters = first->counter[0] });
	return node;
}

struct node *node_open(const struct config *config)
{
	static unsigned int opened;
	struct node *node = scratch(sizeof(*node));

	node->on_device = config->on_device || (device_ends(config) >> opened++ % 2 & 1);
	node->peer = FI_ADDR_UNSPEC;
	node->info = config->info ? config->info : entries_for(hints_for(config));
	if (config->beside)
		join_domain(node, config);
	else
		open_domain(node, config);
	open_endpoint(node, config);

	if (config->type != FI_EP_RDM || config->events) {
		node->eq = eq_open(node->fabric, FI_WAIT_UNSPEC);
		must(fi_ep_bind(node->ep, &node->eq->fid, 0));
	}
	if (config->events)
		must(fi_set_val(&node->eq->fid, FI_KEEL_EQ_SUBSCRIBE,
				&(uint64_t){ config->events }));
	if (node->shared_rx)
		must(fi_ep_bind(node->ep, &node->shared_rx->fid, 0));
	if (node->shared_tx)
		must(fi_ep_bind(node->ep, &node->shared_tx->fid, 0));
	if (!is_connected_type(config->type))
		bind_av(node);
	if (config->checksums)
		must(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_KEEL_OPT_IP_CSUM,
			       &config->checksums, sizeof(config->checksums)));
	bind_and_enable(node, config);
	return node;
}

struct node *node_open_at(struct name name)
{
	struct fi_info *hints = hints_for(&(struct config){ .type = FI_EP_RDM });
	struct fi_info *info = entries_for(hints);

	require_eq(info->src_addrlen, name.len);
	memcpy(info->src_addr, &name.addr, name.len);
	return node_open(&(struct config){ .type = FI_EP_RDM, .info = info });
}

size_t max_payload(const struct node *node)
{
	size_t most = node->info->ep_attr->max_msg_size, len = sizeof(most);

	if (node->info->ep_attr->type == FI_EP_DGRAM)
		must(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_KEEL_OPT_MAX_PAYLOAD, &most,
			       &len));
	return most;
}

struct name name_of(struct fid *fid)
{
	struct name name = { .len = sizeof(name.addr) };

	must(fi_getname(fid, &name.addr, &name.len));
	return name;
}

bool same_name(struct name a, struct name b)
{
	return a.len == b.len && !memcmp(&a.addr, &b.addr, a.len);
}

fi_addr_t node_learn(struct node *node, struct name name)
{
	require_eq(fi_av_insert(node->av, &name.addr, 1, &node->peer, 0, NULL), 1);
	return node->peer;
}
