/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/hints.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/compiler.h"
#include "util/iov.h"

#define MESSAGE_CAPS (FI_MSG | FI_TAGGED)
#define ONE_SIDED_CAPS (FI_RMA | FI_ATOMIC)
#define TRANSFER_CAPS (MESSAGE_CAPS | ONE_SIDED_CAPS)
#define REACH_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS                                                                                   \
	(TRANSFER_CAPS | FI_SEND | FI_READ | FI_WRITE | FI_FENCE | FI_NAMED_RX_CTX | FI_TRIGGER | \
	 FI_HMEM)
#define RX_CAPS                                                                          \
	(TRANSFER_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | \
	 FI_SOURCE | FI_SOURCE_ERR | FI_MULTI_RECV | FI_RMA_EVENT | FI_TRIGGER | FI_HMEM)
/* Programs put one set of caps in both directions, where those of the other mean nothing. */
#define NOT_TX_CAPS ((RX_CAPS & ~TX_CAPS) | FI_VARIABLE_MSG)
#define NOT_RX_CAPS ((TX_CAPS & ~RX_CAPS) | FI_MULTICAST)
/* MPICH configures itself by the entry for no hints, and would pay for these. */
#define COSTLY_CAPS \
	(FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT | FI_TRIGGER | FI_AV_USER_ID | FI_HMEM)
/* These give a meaning to an address, or to some bits of it, that is otherwise ignored. */
#define ADDRESSING_CAPS (FI_DIRECTED_RECV | FI_NAMED_RX_CTX)

/* For a row of a table: a field's name, its value in `hints`, and its value in `offer`. */
#define FIELD(path) #path, hints->path, offer->path

bool keel_refuse(struct keel_refusal *why, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why->text, sizeof(why->text), format, arguments);
	va_end(arguments);
	return false;
}

struct keel_hints keel_hints_complete(const struct fi_info *hints, uint32_t version)
{
	static struct fi_tx_attr any_tx;
	static struct fi_rx_attr any_rx;
	static struct fi_ep_attr any_ep;
	static struct fi_domain_attr any_domain = { .mr_mode =
							    ~(KEEL_MR_BASIC | KEEL_MR_SCALABLE) };
	static struct fi_fabric_attr any_fabric;
	struct fi_info whole = hints ? *hints : (struct fi_info){ .mode = ~0ULL };

	whole.tx_attr = whole.tx_attr ? whole.tx_attr : &any_tx;
	whole.rx_attr = whole.rx_attr ? whole.rx_attr : &any_rx;
	whole.ep_attr = whole.ep_attr ? whole.ep_attr : &any_ep;
	whole.domain_attr = whole.domain_attr ? whole.domain_attr : &any_domain;
	whole.fabric_attr = whole.fabric_attr ? whole.fabric_attr : &any_fabric;
	return (struct keel_hints){ whole, version, .are_given = hints };
}

static bool check_names(const struct fi_info *offer, const struct fi_info *hints,
			struct keel_refusal *why)
{
	const struct fi_ep_attr *ep = offer->ep_attr;
	char text[64];

	if (hints->ep_attr->type && hints->ep_attr->type != ep->type)
		return keel_refuse(
			why, "ep_attr->type asks for %s",
			fi_tostr_r(text, sizeof(text), &hints->ep_attr->type, FI_TYPE_EP_TYPE));
	if (hints->domain_attr->name &&
	    strcmp(hints->domain_attr->name, offer->domain_attr->name) != 0)
		return keel_refuse(why, "domain_attr->name asks for \"%s\"",
				   hints->domain_attr->name);
	if (hints->fabric_attr->name &&
	    strcmp(hints->fabric_attr->name, offer->fabric_attr->name) != 0)
		return keel_refuse(why, "fabric_attr->name asks for \"%s\", and this is \"%s\"",
				   hints->fabric_attr->name, offer->fabric_attr->name);
	if (hints->ep_attr->protocol && hints->ep_attr->protocol != ep->protocol)
		return keel_refuse(why, "ep_attr->protocol asks for %#x, and this is %#x",
				   hints->ep_attr->protocol, ep->protocol);
	return true;
}

static size_t choose_contexts(size_t asked, size_t most)
{
	return asked == FI_SHARED_CONTEXT ? asked : keel_max(keel_min(asked, most), 1);
}

/* A count that is not met is refused with the other limits. */
static bool apply_contexts(struct fi_info *offer, const struct fi_info *hints,
			   struct keel_refusal *why)
{
	const struct fi_domain_attr *domain = offer->domain_attr;
	struct fi_ep_attr *ep = offer->ep_attr;

	ep->tx_ctx_cnt = choose_contexts(hints->ep_attr->tx_ctx_cnt, domain->max_ep_tx_ctx);
	ep->rx_ctx_cnt = choose_contexts(hints->ep_attr->rx_ctx_cnt, domain->max_ep_rx_ctx);
	/* A shared receive context cannot name one endpoint's peer. */
	if (ep->rx_ctx_cnt != FI_SHARED_CONTEXT)
		return true;
	offer->caps &= ~FI_DIRECTED_RECV;
	return domain->max_ep_srx_ctx ||
	       keel_refuse(why, "ep_attr->rx_ctx_cnt asks for FI_SHARED_CONTEXT");
}

static uint64_t asked_caps(const struct fi_info *hints)
{
	return hints->caps | hints->tx_attr->caps | hints->rx_attr->caps;
}

/* Orders that exclude atomics are given only on request, and not to a caller that needs atomics. */
static void apply_orders(struct fi_info *offer, const struct keel_kind *kind,
			 const struct fi_info *hints)
{
	uint64_t orders = kind->orders_without_atomics &
			  (hints->tx_attr->msg_order | hints->rx_attr->msg_order);

	if (!orders || (asked_caps(hints) & FI_ATOMIC))
		return;
	offer->caps &= ~FI_ATOMIC;
	offer->tx_attr->msg_order |= orders;
	offer->rx_attr->msg_order |= orders;
}

/* No buffer is longer than SSIZE_MAX, so what holds up to that holds for any size. */
static void apply_sizes(struct fi_ep_attr *offer, const struct fi_ep_attr *asked)
{
	if (offer->max_order_raw_size == SSIZE_MAX)
		offer->max_order_raw_size = keel_max(asked->max_order_raw_size, SSIZE_MAX);
	if (offer->max_order_waw_size == SSIZE_MAX)
		offer->max_order_waw_size = keel_max(asked->max_order_waw_size, SSIZE_MAX);
}

static bool check_bits(const struct fi_info *offer, const struct fi_info *hints,
		       struct keel_refusal *why)
{
	const struct {
		const char *field;
		uint64_t asked, offered;
		enum fi_type type;
	} rows[] = {
		{ "caps", hints->caps, offer->caps, FI_TYPE_CAPS },
		{ "tx_attr->caps", hints->tx_attr->caps & ~NOT_TX_CAPS, offer->caps, FI_TYPE_CAPS },
		{ "rx_attr->caps", hints->rx_attr->caps & ~NOT_RX_CAPS, offer->caps, FI_TYPE_CAPS },
		{ "domain_attr->caps", hints->domain_attr->caps,
		  offer->caps & (REACH_CAPS | FI_AV_USER_ID), FI_TYPE_CAPS },
		{ FIELD(tx_attr->op_flags), FI_TYPE_OP_FLAGS },
		{ FIELD(rx_attr->op_flags), FI_TYPE_OP_FLAGS },
		{ FIELD(tx_attr->msg_order), FI_TYPE_MSG_ORDER },
		{ FIELD(rx_attr->msg_order), FI_TYPE_MSG_ORDER },
		{ FIELD(tx_attr->comp_order), FI_TYPE_MSG_ORDER },
		{ FIELD(rx_attr->comp_order), FI_TYPE_MSG_ORDER },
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

static bool check_limits(const struct fi_info *offer, const struct fi_info *hints,
			 struct keel_refusal *why)
{
	const struct {
		const char *field;
		size_t asked, offered;
	} rows[] = {
		{ FIELD(tx_attr->inject_size) },
		{ FIELD(tx_attr->size) },
		{ FIELD(tx_attr->iov_limit) },
		{ FIELD(tx_attr->rma_iov_limit) },
		{ FIELD(rx_attr->size) },
		{ FIELD(rx_attr->iov_limit) },
		{ FIELD(ep_attr->protocol_version) },
		{ FIELD(ep_attr->max_msg_size) },
		{ FIELD(ep_attr->max_order_raw_size) },
		{ FIELD(ep_attr->max_order_war_size) },
		{ FIELD(ep_attr->max_order_waw_size) },
		{ FIELD(ep_attr->tx_ctx_cnt) },
		{ FIELD(ep_attr->rx_ctx_cnt) },
		{ FIELD(ep_attr->auth_key_size) },
		{ FIELD(domain_attr->mr_key_size) },
		{ FIELD(domain_attr->cq_data_size) },
		{ FIELD(domain_attr->cq_cnt) },
		{ FIELD(domain_attr->ep_cnt) },
		{ FIELD(domain_attr->tx_ctx_cnt) },
		{ FIELD(domain_attr->rx_ctx_cnt) },
		{ FIELD(domain_attr->max_ep_tx_ctx) },
		{ FIELD(domain_attr->max_ep_rx_ctx) },
		{ FIELD(domain_attr->max_ep_stx_ctx) },
		{ FIELD(domain_attr->max_ep_srx_ctx) },
		{ FIELD(domain_attr->cntr_cnt) },
		{ FIELD(domain_attr->mr_iov_limit) },
		{ FIELD(domain_attr->auth_key_size) },
		{ FIELD(domain_attr->mr_cnt) },
	};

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
		unsigned int asked, last, *chosen;
	} rows[] = {
		{ "threading", asked->threading, FI_THREAD_ENDPOINT, &attr->threading },
		{ "control_progress", asked->control_progress, KEEL_PROGRESS_CONTROL_UNIFIED,
		  &attr->control_progress },
		{ "data_progress", asked->data_progress, KEEL_PROGRESS_CONTROL_UNIFIED,
		  &attr->data_progress },
		{ "resource_mgmt", asked->resource_mgmt, attr->resource_mgmt,
		  &attr->resource_mgmt },
		{ "av_type", asked->av_type, FI_AV_TABLE, &attr->av_type },
	};

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(rows); i++) {
		if (rows[i].asked > rows[i].last)
			return keel_refuse(why, "domain_attr->%s asks for %u, which is not offered",
					   rows[i].field, rows[i].asked);
		if (rows[i].asked)
			*rows[i].chosen = rows[i].asked;
	}
	return true;
}

/* A primary capability is given only if it is asked for, or if none is. */
static uint64_t choose_caps(uint64_t offered, const struct keel_hints *hints)
{
	uint64_t caps = asked_caps(&hints->info);

	if (!caps)
		return offered & ((hints->adds_hmem ? FI_HMEM : 0) |
				  ~(COSTLY_CAPS | (hints->are_given ? ADDRESSING_CAPS : 0)));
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

/* A caller that sets every mode bit says nothing by this one. */
static bool has_local_mr_mode(const struct keel_hints *hints)
{
	return (hints->info.mode & KEEL_LOCAL_MR) &&
	       (hints->info.mode != ~0ULL || hints->version < FI_VERSION(1, 5) ||
		hints->info.domain_attr->mr_mode == KEEL_MR_BASIC);
}

/* Before API 1.5, mr_mode was one of two values, or 0 for either. FI_LOCAL_MR is as old. */
static bool is_basic(const struct keel_hints *hints, const struct keel_kind *kind)
{
	int mr_mode = hints->info.domain_attr->mr_mode;

	if (hints->version < FI_VERSION(1, 5))
		return mr_mode != KEEL_MR_SCALABLE;
	if (!mr_mode)
		return has_local_mr_mode(hints) && !kind->translates_keys;
	return (mr_mode & (KEEL_MR_BASIC | KEEL_MR_FOR_RMA)) == KEEL_MR_BASIC;
}

/* The mr_mode bits that the caller accepts, however it says so. */
static int accepted_mr_modes(const struct keel_hints *hints, const struct keel_kind *kind)
{
	return (hints->version < FI_VERSION(1, 5) ? 0 : hints->info.domain_attr->mr_mode) |
	       (is_basic(hints, kind) ? KEEL_MR_FOR_RMA : 0) |
	       (has_local_mr_mode(hints) ? FI_MR_LOCAL : 0);
}

/* The answer is in the caller's terms. */
static void restate_mr_modes(struct fi_info *offer, const struct keel_kind *kind,
			     const struct keel_hints *hints)
{
	const struct fi_domain_attr *asked = hints->info.domain_attr;
	struct fi_domain_attr *domain = offer->domain_attr;

	if ((domain->mr_mode & FI_MR_LOCAL) &&
	    (hints->version < FI_VERSION(1, 5) || !(asked->mr_mode & FI_MR_LOCAL))) {
		domain->mr_mode &= ~FI_MR_LOCAL;
		offer->mode |= KEEL_LOCAL_MR;
	}
	if (is_basic(hints, kind))
		domain->mr_mode = KEEL_MR_BASIC | (domain->mr_mode & FI_MR_LOCAL);
	else if (asked->mr_mode == KEEL_MR_SCALABLE)
		domain->mr_mode = KEEL_MR_SCALABLE;
	if (asked->mr_key_size && asked->mr_key_size <= sizeof(uint32_t) &&
	    !(offer->caps & FI_HMEM) && (accepted_mr_modes(hints, kind) & FI_MR_PROV_KEY))
		domain->mr_key_size = sizeof(uint32_t);
}

/* RMA may need modes that messages do not. Without them it is dropped, unless it is asked for. */
static bool apply_caps_and_modes(struct fi_info *offer, const struct keel_kind *kind,
				 const struct keel_hints *hints, struct keel_refusal *why)
{
	const struct fi_info *asked = &hints->info;
	struct fi_domain_attr *domain = offer->domain_attr;
	uint64_t mode = asked->rx_attr->mode ? asked->rx_attr->mode : asked->mode;
	int missing = domain->mr_mode & ~accepted_mr_modes(hints, kind);
	/* A write with CQ data takes a posted receive, which the caller must be ready for. */
	bool lacks_rx_cq_data = offer->mode & FI_RX_CQ_DATA & ~mode;
	char text[128];

	domain->caps |= asked->domain_attr->caps;
	offer->caps = choose_caps(offer->caps, hints);
	if (!(asked_caps(asked) & (ONE_SIDED_CAPS | FI_RMA_EVENT)) &&
	    ((missing & KEEL_MR_FOR_RMA) || (lacks_rx_cq_data && asked->domain_attr->cq_data_size)))
		offer->caps &= ~(ONE_SIDED_CAPS | KEEL_RMA_MODIFIERS);
	if (!(offer->caps & ONE_SIDED_CAPS))
		domain->mr_mode &= ~KEEL_MR_FOR_RMA;
	else if (kind->translates_keys)
		domain->mr_mode &= ~(missing & KEEL_MR_FOR_RMA);
	if (!(offer->caps & FI_RMA)) {
		offer->mode &= ~FI_RX_CQ_DATA;
	} else if (lacks_rx_cq_data) {
		/* Not refused: fabtests omits the mode while it resolves an address. */
		domain->cq_data_size = 0;
		offer->mode &= ~FI_RX_CQ_DATA;
	}
	/* Only its descriptor tells keel that a buffer is a device's. */
	if (offer->caps & FI_HMEM)
		domain->mr_mode |= FI_MR_HMEM;
	missing = domain->mr_mode & ~accepted_mr_modes(hints, kind);
	if (missing)
		return keel_refuse(why, "domain_attr->mr_mode lacks [%s]",
				   fi_tostr_r(text, sizeof(text), &missing, FI_TYPE_MR_MODE));
	restate_mr_modes(offer, kind, hints);
	return true;
}

/* More than is usual costs memory, and is given only on request. */
static size_t at_least(size_t asked, size_t usual, size_t most)
{
	return keel_max(asked, keel_min(usual, most));
}

static void apply_queues(struct fi_info *offer, const struct keel_kind *kind,
			 const struct fi_info *hints)
{
	struct fi_tx_attr *tx = offer->tx_attr;
	struct fi_rx_attr *rx = offer->rx_attr;

	tx->caps = offer->caps & TX_CAPS;
	tx->op_flags = hints->tx_attr->op_flags;
	tx->size = hints->tx_attr->size ? hints->tx_attr->size
					: keel_min(tx->size, kind->default_tx_size);
	tx->inject_size =
		at_least(hints->tx_attr->inject_size, kind->default_inject_size, tx->inject_size);
	tx->iov_limit = at_least(hints->tx_attr->iov_limit, KEEL_IOV_LIMIT, tx->iov_limit);
	rx->iov_limit = at_least(hints->rx_attr->iov_limit, KEEL_IOV_LIMIT, rx->iov_limit);
	rx->caps = offer->caps & RX_CAPS;
	rx->mode = offer->mode;
	rx->op_flags = hints->rx_attr->op_flags;
	rx->size = hints->rx_attr->size ? hints->rx_attr->size
					: keel_min(rx->size, kind->default_rx_size);
	/* Every bit of a tag is matched, so any division into fields will do. */
	if (offer->ep_attr->mem_tag_format && hints->ep_attr->mem_tag_format)
		offer->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
}

/*
 * These follow tclass, from API 1.20 and 2.0. libfabric widens an older caller's hints, so they are
 * there whenever it accepts the version. keel's counters have all 64 bits, which meets any hint.
 */
bool keel_hints_check_newer(const struct fi_info *hints, uint32_t version, struct keel_refusal *why)
{
	const struct {
		char older_fields[offsetof(struct fi_domain_attr, tclass) + sizeof(uint32_t)];
		size_t max_ep_auth_key;
		uint32_t max_group_id;
	} *asked = hints ? (const void *)hints->domain_attr : NULL;

	version = keel_min(version, fi_version());
	if (asked && version >= FI_VERSION(1, 20) && asked->max_ep_auth_key)
		return keel_refuse(why,
				   "domain_attr->max_ep_auth_key asks for %zu, and the most is 0",
				   asked->max_ep_auth_key);
	if (asked && version >= FI_VERSION(2, 0) && asked->max_group_id)
		return keel_refuse(why, "domain_attr->max_group_id asks for %u, and the most is 0",
				   asked->max_group_id);
	return true;
}

bool keel_hints_apply(struct fi_info *offer, const struct keel_kind *kind,
		      const struct keel_hints *hints, struct keel_refusal *why)
{
	const struct fi_info *asked = &hints->info;

	apply_orders(offer, kind, asked);
	apply_sizes(offer->ep_attr, asked->ep_attr);
	if (!check_names(offer, asked, why) || !apply_contexts(offer, asked, why) ||
	    !check_bits(offer, asked, why) || !check_limits(offer, asked, why) ||
	    !apply_domain_choices(offer->domain_attr, asked->domain_attr, why) ||
	    !apply_caps_and_modes(offer, kind, hints, why))
		return false;
	apply_queues(offer, kind, asked);
	return true;
}
