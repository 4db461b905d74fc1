/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/hints.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/compiler.h"

#define MESSAGE_CAPS (FI_MSG | FI_TAGGED)
#define ONE_SIDED_CAPS (FI_RMA | FI_ATOMIC)
#define TRANSFER_CAPS (MESSAGE_CAPS | ONE_SIDED_CAPS)
#define REACH_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS (TRANSFER_CAPS | FI_SEND | FI_READ | FI_WRITE | FI_FENCE)
#define RX_CAPS                                                                          \
	(TRANSFER_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | \
	 FI_SOURCE | FI_SOURCE_ERR | FI_MULTI_RECV | FI_RMA_EVENT)

/* The hints, with missing parts replaced by zeros, which ask for nothing. */
struct request {
	struct fi_info info;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_ep_attr ep;
	const struct fi_domain_attr *domain; /* not copied: its size depends on the version */
	struct fi_fabric_attr fabric;
	uint64_t mode;
	int mr_mode;
};

bool keel_refuse(struct keel_refusal *why, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why->text, sizeof(why->text), format, arguments);
	va_end(arguments);
	return false;
}

static void read_request(struct request *request, const struct fi_info *hints)
{
	static const struct fi_domain_attr any_domain;

	*request =
		(struct request){ .domain = &any_domain, .mode = ~0ULL, .mr_mode = ~KEEL_MR_BASIC };
	if (!hints)
		return;
	request->info = *hints;
	if (hints->tx_attr)
		request->tx = *hints->tx_attr;
	if (hints->rx_attr)
		request->rx = *hints->rx_attr;
	if (hints->ep_attr)
		request->ep = *hints->ep_attr;
	if (hints->fabric_attr)
		request->fabric = *hints->fabric_attr;
	if (hints->domain_attr) {
		request->domain = hints->domain_attr;
		request->mr_mode = hints->domain_attr->mr_mode;
	}
	request->mode = request->rx.mode ? request->rx.mode : hints->mode;
}

static bool check_names(const struct fi_info *offer, const struct request *request,
			struct keel_refusal *why)
{
	const struct fi_ep_attr *ep = offer->ep_attr;
	char text[64];

	if (request->ep.type && request->ep.type != ep->type)
		return keel_refuse(
			why, "ep_attr->type asks for %s",
			fi_tostr_r(text, sizeof(text), &request->ep.type, FI_TYPE_EP_TYPE));
	if (request->domain->name && strcmp(request->domain->name, offer->domain_attr->name) != 0)
		return keel_refuse(why, "domain_attr->name asks for \"%s\"", request->domain->name);
	if (request->fabric.name && strcmp(request->fabric.name, offer->fabric_attr->name) != 0)
		return keel_refuse(why, "fabric_attr->name asks for \"%s\", and this is \"%s\"",
				   request->fabric.name, offer->fabric_attr->name);
	if (request->ep.protocol && request->ep.protocol != ep->protocol)
		return keel_refuse(why, "ep_attr->protocol asks for %#x, and this is %#x",
				   request->ep.protocol, ep->protocol);
	return true;
}

/* A shared receive context has no FI_DIRECTED_RECV: it cannot name one endpoint's peer. */
static bool apply_sharing(struct fi_info *offer, const struct request *request,
			  struct keel_refusal *why)
{
	if (request->ep.tx_ctx_cnt == FI_SHARED_CONTEXT)
		return keel_refuse(why, "ep_attr->tx_ctx_cnt asks for FI_SHARED_CONTEXT");
	if (request->ep.rx_ctx_cnt != FI_SHARED_CONTEXT)
		return true;
	if (!offer->domain_attr->max_ep_srx_ctx)
		return keel_refuse(why, "ep_attr->rx_ctx_cnt asks for FI_SHARED_CONTEXT");
	offer->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	offer->caps &= ~FI_DIRECTED_RECV;
	return true;
}

static bool check_bits(const struct fi_info *offer, const struct request *request,
		       struct keel_refusal *why)
{
	const struct fi_tx_attr *tx = offer->tx_attr;
	const struct fi_rx_attr *rx = offer->rx_attr;
	const struct {
		const char *field;
		uint64_t asked, offered;
		enum fi_type type;
	} rows[] = {
		{ "caps", request->info.caps, offer->caps, FI_TYPE_CAPS },
		{ "tx_attr->caps", request->tx.caps, offer->caps, FI_TYPE_CAPS },
		{ "rx_attr->caps", request->rx.caps, offer->caps, FI_TYPE_CAPS },
		{ "domain_attr->caps", request->domain->caps, REACH_CAPS, FI_TYPE_CAPS },
		{ "tx_attr->op_flags", request->tx.op_flags, tx->op_flags, FI_TYPE_OP_FLAGS },
		{ "rx_attr->op_flags", request->rx.op_flags, rx->op_flags, FI_TYPE_OP_FLAGS },
		{ "tx_attr->msg_order", request->tx.msg_order, tx->msg_order, FI_TYPE_MSG_ORDER },
		{ "rx_attr->msg_order", request->rx.msg_order, rx->msg_order, FI_TYPE_MSG_ORDER },
		{ "tx_attr->comp_order", request->tx.comp_order, tx->comp_order,
		  FI_TYPE_MSG_ORDER },
		{ "rx_attr->comp_order", request->rx.comp_order, rx->comp_order,
		  FI_TYPE_MSG_ORDER },
	};

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(rows); i++) {
		uint64_t missing = rows[i].asked & ~rows[i].offered;
		char text[160];

		if (missing)
			return keel_refuse(why,
					   "%s asks for %#" PRIx64 " [%s], which is not offered",
					   rows[i].field, missing,
					   fi_tostr_r(text, sizeof(text), &missing, rows[i].type));
	}
	return true;
}

static bool check_limits(const struct fi_info *offer, const struct request *request,
			 struct keel_refusal *why)
{
	const struct fi_tx_attr *tx = &request->tx;
	const struct fi_rx_attr *rx = &request->rx;
	const struct fi_ep_attr *ep = &request->ep;
	const struct fi_domain_attr *domain = request->domain;
#define LIMIT(part, field)                                                       \
	{                                                                        \
#part "_attr->" #field, (part)->field, offer->part##_attr->field \
	}
	const struct {
		const char *field;
		size_t asked, offered;
	} rows[] = {
		LIMIT(tx, inject_size),
		LIMIT(tx, size),
		LIMIT(tx, iov_limit),
		LIMIT(tx, rma_iov_limit),
		LIMIT(rx, size),
		LIMIT(rx, iov_limit),
		LIMIT(ep, protocol_version),
		LIMIT(ep, max_msg_size),
		LIMIT(ep, max_order_raw_size),
		LIMIT(ep, max_order_war_size),
		LIMIT(ep, max_order_waw_size),
		LIMIT(ep, tx_ctx_cnt),
		LIMIT(ep, rx_ctx_cnt),
		LIMIT(ep, auth_key_size),
		LIMIT(domain, cq_data_size),
		LIMIT(domain, cq_cnt),
		LIMIT(domain, ep_cnt),
		LIMIT(domain, tx_ctx_cnt),
		LIMIT(domain, rx_ctx_cnt),
		LIMIT(domain, max_ep_tx_ctx),
		LIMIT(domain, max_ep_rx_ctx),
		LIMIT(domain, max_ep_stx_ctx),
		LIMIT(domain, max_ep_srx_ctx),
		LIMIT(domain, cntr_cnt),
		LIMIT(domain, mr_iov_limit),
		LIMIT(domain, auth_key_size),
		LIMIT(domain, mr_cnt),
	};
#undef LIMIT

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(rows); i++) {
		if (rows[i].asked > rows[i].offered)
			return keel_refuse(why, "%s asks for %zu, and the most is %zu",
					   rows[i].field, rows[i].asked, rows[i].offered);
	}
	return true;
}

/* Any known value is kept, and echoed: MPICH fails on a better one than it asked for. */
static bool apply_domain_choices(struct fi_domain_attr *attr, const struct fi_domain_attr *asked,
				 struct keel_refusal *why)
{
	const struct {
		const char *field;
		unsigned int asked, last;
	} rows[] = {
		{ "threading", asked->threading, FI_THREAD_ENDPOINT },
		{ "control_progress", asked->control_progress, KEEL_PROGRESS_CONTROL_UNIFIED },
		{ "data_progress", asked->data_progress, FI_PROGRESS_MANUAL },
		{ "resource_mgmt", asked->resource_mgmt, attr->resource_mgmt },
		{ "av_type", asked->av_type, FI_AV_TABLE },
	};

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(rows); i++) {
		if (rows[i].asked > rows[i].last)
			return keel_refuse(why, "domain_attr->%s asks for %u, which is not offered",
					   rows[i].field, rows[i].asked);
	}
	if (asked->threading)
		attr->threading = asked->threading;
	if (asked->control_progress)
		attr->control_progress = asked->control_progress;
	if (asked->data_progress)
		attr->data_progress = asked->data_progress;
	if (asked->resource_mgmt)
		attr->resource_mgmt = asked->resource_mgmt;
	if (asked->av_type)
		attr->av_type = asked->av_type;
	return true;
}

/* A primary capability is given only if it is asked for, or if none is. */
static uint64_t choose_caps(uint64_t offered, uint64_t asked)
{
	uint64_t caps = asked;

	/* MPICH configures itself by the entry without hints, and would pay for these. */
	if (!asked)
		return offered & ~(FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT);
	if (!(caps & TRANSFER_CAPS))
		caps |= TRANSFER_CAPS;
	if ((caps & MESSAGE_CAPS) && !(caps & (FI_SEND | FI_RECV)))
		caps |= FI_SEND | FI_RECV;
	if ((caps & ONE_SIDED_CAPS) && !(caps & KEEL_RMA_MODIFIERS))
		caps |= KEEL_RMA_MODIFIERS;
	if (caps & FI_RECV)
		caps |= FI_MULTI_RECV;
	return (caps | REACH_CAPS) & offered;
}

/* RMA needs modes that messages do not. Without them it is refused if asked for, else dropped. */
static bool apply_caps_and_modes(struct fi_info *offer, const struct request *request,
				 struct keel_refusal *why)
{
	struct fi_domain_attr *domain = offer->domain_attr;
	uint64_t asked = request->info.caps | request->tx.caps | request->rx.caps;
	bool basic = (request->mr_mode & (KEEL_MR_BASIC | KEEL_MR_FOR_RMA)) == KEEL_MR_BASIC;
	int missing = domain->mr_mode & ~(request->mr_mode | (basic ? KEEL_MR_FOR_RMA : 0));
	/* A write with CQ data takes a posted receive, which the caller must be ready for. */
	bool lacks_rx_cq_data = offer->mode & FI_RX_CQ_DATA & ~request->mode;
	char text[128];

	offer->caps = choose_caps(offer->caps, asked);
	if (!(asked & (ONE_SIDED_CAPS | FI_RMA_EVENT)) &&
	    ((missing & KEEL_MR_FOR_RMA) || (lacks_rx_cq_data && request->domain->cq_data_size)))
		offer->caps &= ~(ONE_SIDED_CAPS | KEEL_RMA_MODIFIERS);
	if (!(offer->caps & ONE_SIDED_CAPS))
		domain->mr_mode &= ~KEEL_MR_FOR_RMA;
	if (!(offer->caps & FI_RMA)) {
		offer->mode &= ~FI_RX_CQ_DATA;
	} else if (lacks_rx_cq_data) {
		/* Not refused: fabtests omits the mode while it resolves an address. */
		domain->cq_data_size = 0;
		offer->mode &= ~FI_RX_CQ_DATA;
	}
	missing &= domain->mr_mode;
	if (missing)
		return keel_refuse(why, "domain_attr->mr_mode lacks [%s]",
				   fi_tostr_r(text, sizeof(text), &missing, FI_TYPE_MR_MODE));
	if (basic)
		domain->mr_mode = KEEL_MR_BASIC | (domain->mr_mode & FI_MR_LOCAL);
	return true;
}

static void apply_queues(struct fi_info *offer, const struct keel_kind *kind,
			 const struct request *request)
{
	struct fi_tx_attr *tx = offer->tx_attr;
	struct fi_rx_attr *rx = offer->rx_attr;

	tx->caps = offer->caps & TX_CAPS;
	tx->op_flags = request->tx.op_flags;
	tx->size = request->tx.size ? request->tx.size : keel_min(tx->size, kind->default_tx_size);
	rx->caps = offer->caps & RX_CAPS;
	rx->mode = offer->mode;
	rx->op_flags = request->rx.op_flags;
	rx->size = request->rx.size ? request->rx.size : keel_min(rx->size, kind->default_rx_size);
	/* Every bit of a tag is matched, so any division into fields will do. */
	if (offer->ep_attr->mem_tag_format && request->ep.mem_tag_format)
		offer->ep_attr->mem_tag_format = request->ep.mem_tag_format;
}

bool keel_hints_apply(struct fi_info *offer, const struct keel_kind *kind,
		      const struct fi_info *hints, struct keel_refusal *why)
{
	struct request request;

	read_request(&request, hints);
	if (!check_names(offer, &request, why) || !apply_sharing(offer, &request, why) ||
	    !check_bits(offer, &request, why) || !check_limits(offer, &request, why) ||
	    !apply_domain_choices(offer->domain_attr, request.domain, why) ||
	    !apply_caps_and_modes(offer, &request, why))
		return false;
	apply_queues(offer, kind, &request);
	return true;
}
