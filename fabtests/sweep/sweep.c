/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whatever hints get an entry from `verbs` or `verbs;ofi_rxm` get one from keel too, but for the
 * differences that docs/migrating.md lists.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "../common/fixture.h"

#define MR_BASIC 1
#define LOCAL_MR (1ULL << 55)

enum part {
	INFO,
	TX,
	RX,
	EP,
	DOMAIN
};

enum values {
	BITS,	/* each bit alone, beside the usual ones */
	CHOICE, /* each small number */
	AMOUNT, /* powers of 2, and the most that upstream takes */
};

struct field {
	const char *name;
	enum part part;
	size_t offset, size;
	enum values values;
};

#define FIELD(part, type, member, values)                               \
	{                                                               \
#part "." #member, part, offsetof(struct type, member), \
			sizeof(((struct type *)0)->member), values      \
	}

static const struct field fields[] = {
	FIELD(INFO, fi_info, caps, BITS),
	FIELD(INFO, fi_info, addr_format, CHOICE),
	FIELD(TX, fi_tx_attr, caps, BITS),
	FIELD(TX, fi_tx_attr, op_flags, BITS),
	FIELD(TX, fi_tx_attr, msg_order, BITS),
	FIELD(TX, fi_tx_attr, comp_order, BITS),
	FIELD(TX, fi_tx_attr, inject_size, AMOUNT),
	FIELD(TX, fi_tx_attr, size, AMOUNT),
	FIELD(TX, fi_tx_attr, iov_limit, AMOUNT),
	FIELD(TX, fi_tx_attr, rma_iov_limit, AMOUNT),
	FIELD(RX, fi_rx_attr, caps, BITS),
	FIELD(RX, fi_rx_attr, op_flags, BITS),
	FIELD(RX, fi_rx_attr, msg_order, BITS),
	FIELD(RX, fi_rx_attr, comp_order, BITS),
	FIELD(RX, fi_rx_attr, total_buffered_recv, AMOUNT),
	FIELD(RX, fi_rx_attr, size, AMOUNT),
	FIELD(RX, fi_rx_attr, iov_limit, AMOUNT),
	FIELD(EP, fi_ep_attr, protocol, CHOICE),
	FIELD(EP, fi_ep_attr, protocol_version, CHOICE),
	FIELD(EP, fi_ep_attr, max_msg_size, AMOUNT),
	FIELD(EP, fi_ep_attr, max_order_raw_size, AMOUNT),
	FIELD(EP, fi_ep_attr, max_order_war_size, AMOUNT),
	FIELD(EP, fi_ep_attr, max_order_waw_size, AMOUNT),
	FIELD(EP, fi_ep_attr, mem_tag_format, BITS),
	FIELD(EP, fi_ep_attr, tx_ctx_cnt, AMOUNT),
	FIELD(EP, fi_ep_attr, rx_ctx_cnt, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, threading, CHOICE),
	FIELD(DOMAIN, fi_domain_attr, control_progress, CHOICE),
	FIELD(DOMAIN, fi_domain_attr, data_progress, CHOICE),
	FIELD(DOMAIN, fi_domain_attr, resource_mgmt, CHOICE),
	FIELD(DOMAIN, fi_domain_attr, av_type, CHOICE),
	FIELD(DOMAIN, fi_domain_attr, caps, BITS),
	FIELD(DOMAIN, fi_domain_attr, mr_key_size, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, cq_data_size, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, cq_cnt, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, ep_cnt, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, tx_ctx_cnt, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, rx_ctx_cnt, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, max_ep_tx_ctx, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, max_ep_rx_ctx, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, max_ep_stx_ctx, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, max_ep_srx_ctx, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, cntr_cnt, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, mr_iov_limit, AMOUNT),
	FIELD(DOMAIN, fi_domain_attr, mr_cnt, AMOUNT),
};

/* Of a field with bits, `values` has those that differ; of another, it is the least that does. */
static const struct difference {
	enum fi_ep_type type; /* or FI_EP_UNSPEC for all */
	const char *field;
	uint64_t values;
} differences[] = {
	{ FI_EP_UNSPEC, "EP.protocol", 0 },
	{ FI_EP_UNSPEC, "RX.comp_order", FI_ORDER_DATA },
	{ FI_EP_RDM, "INFO.caps", FI_COLLECTIVE | FI_PEER },
	{ FI_EP_RDM, "TX.caps", FI_COLLECTIVE },
	{ FI_EP_RDM, "RX.caps", FI_COLLECTIVE },
	{ FI_EP_RDM, "DOMAIN.caps", FI_PEER },
	{ FI_EP_DGRAM, "INFO.addr_format", FI_ADDR_IB_UD },
	{ FI_EP_DGRAM, "TX.iov_limit", 29 },
	{ FI_EP_DGRAM, "RX.iov_limit", 29 },
	/* Upstream states these, and does not keep them. */
	{ FI_EP_UNSPEC, "DOMAIN.av_type", FI_AV_TABLE + 1 },
	{ FI_EP_RDM, "EP.max_order_war_size", 0 },
	{ FI_EP_MSG, "EP.tx_ctx_cnt", 2 },
	{ FI_EP_MSG, "EP.rx_ctx_cnt", 2 },
	{ FI_EP_MSG, "DOMAIN.max_ep_tx_ctx", 2 },
	{ FI_EP_MSG, "DOMAIN.max_ep_rx_ctx", 2 },
	{ FI_EP_DGRAM, "EP.tx_ctx_cnt", 2 },
	{ FI_EP_DGRAM, "EP.rx_ctx_cnt", 2 },
	{ FI_EP_DGRAM, "DOMAIN.max_ep_tx_ctx", 2 },
	{ FI_EP_DGRAM, "DOMAIN.max_ep_rx_ctx", 2 },
	{ FI_EP_DGRAM, "TX.msg_order", UINT64_MAX },
	{ FI_EP_DGRAM, "RX.msg_order", UINT64_MAX },
	{ FI_EP_DGRAM, "TX.comp_order", UINT64_MAX },
	{ FI_EP_DGRAM, "RX.comp_order", UINT64_MAX },
	{ FI_EP_DGRAM, "TX.rma_iov_limit", 0 },
	{ FI_EP_DGRAM, "EP.max_order_raw_size", 0 },
	{ FI_EP_DGRAM, "EP.max_order_waw_size", 0 },
};

struct request {
	uint32_t version;
	const char *node, *service;
	uint64_t flags;
	struct fi_info *hints;
};

static size_t compared, missing;

static struct request usual_request(enum fi_ep_type type)
{
	struct fi_info *hints = own_info(fi_allocinfo());

	hints->ep_attr->type = type;
	hints->caps = FI_MSG | (type == FI_EP_DGRAM ? 0 : FI_RMA);
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA | FI_MSG_PREFIX;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_HMEM | MR_MODE_VERBS;
	return (struct request){ API_VERSION, .hints = hints };
}

static void *place_of(struct fi_info *info, const struct field *field)
{
	void *parts[] = { info, info->tx_attr, info->rx_attr, info->ep_attr, info->domain_attr };

	return (char *)parts[field->part] + field->offset;
}

static uint64_t value_of(struct fi_info *info, const struct field *field)
{
	const void *place = place_of(info, field);

	return field->size == sizeof(uint64_t) ? *(const uint64_t *)place
					       : *(const uint32_t *)place;
}

static void set_value(struct fi_info *info, const struct field *field, uint64_t value)
{
	if (field->size == sizeof(uint64_t))
		*(uint64_t *)place_of(info, field) = value;
	else
		*(uint32_t *)place_of(info, field) = value;
}

/* NULL if there is none. A query for `verbs` alone would be answered by its layers too. */
static struct fi_info *ask(const struct request *request, const char *provider)
{
	struct fi_info *info, *entry = NULL;

	request->hints->fabric_attr->prov_name = (char *)provider;
	if (!fi_getinfo(request->version, request->node, request->service, request->flags,
			request->hints, &info)) {
		for (entry = own_info(info);
		     entry && strcmp(entry->fabric_attr->prov_name, provider) != 0;)
			entry = entry->next;
	}
	request->hints->fabric_attr->prov_name = NULL;
	return entry;
}

static struct fi_info *ask_upstream(const struct request *request)
{
	return ask(request, request->hints->ep_attr->type == FI_EP_RDM ? "verbs;ofi_rxm" : "verbs");
}

static void require_served(const struct request *request, const char *what, uint64_t value)
{
	compared++;
	if (ask(request, "keel"))
		return;
	missing++;
	fprintf(stderr, "no entry for %s %#llx\n", what, (unsigned long long)value);
}

static bool is_listed(enum fi_ep_type type, const struct field *field, uint64_t value)
{
	if (field->values == AMOUNT && value == FI_SHARED_CONTEXT &&
	    strstr(field->name, "x_ctx_cnt"))
		return false;
	for (const struct difference *each = differences;
	     each < differences + ARRAY_SIZE(differences); each++) {
		if ((!each->type || each->type == type) && !strcmp(each->field, field->name) &&
		    (field->values == BITS ? value & each->values : value >= each->values))
			return true;
	}
	return false;
}

/* Upstream answers some hints with an entry that does not meet them. That is no service. */
static bool upstream_meets(const struct request *request, const struct field *field, uint64_t value)
{
	struct fi_info *entry = ask_upstream(request);

	if (!entry)
		return false;
	if (field->values == BITS)
		return value_of(entry, field) & value;
	return field->values == CHOICE ? value_of(entry, field) == value
				       : value_of(entry, field) >= value;
}

static bool try_value(enum fi_ep_type type, const struct field *field, uint64_t value)
{
	struct request request = usual_request(type);

	set_value(request.hints, field,
		  field->values == BITS ? value_of(request.hints, field) | value : value);
	if (!upstream_meets(&request, field, value))
		return false;
	if (!is_listed(type, field, value))
		require_served(&request, field->name, value);
	return true;
}

static void sweep_amounts(enum fi_ep_type type, const struct field *field)
{
	uint64_t met = 0, refused = 1;
	size_t before = missing;

	for (; refused < 1ULL << 40 && missing == before && try_value(type, field, refused);
	     refused *= 2)
		met = refused;
	while (refused < 1ULL << 40 && missing == before && refused - met > 1) {
		uint64_t middle = met + (refused - met) / 2;

		*(try_value(type, field, middle) ? &met : &refused) = middle;
	}
	if (field->part == EP)
		try_value(type, field, SIZE_MAX);
}

static void sweep_fields(enum fi_ep_type type)
{
	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++) {
		if (field->values == AMOUNT)
			sweep_amounts(type, field);
		for (unsigned int i = 0; field->values == BITS && i < 64; i++)
			try_value(type, field, 1ULL << i);
		for (unsigned int i = 1; field->values == CHOICE && i < 20; i++)
			try_value(type, field, i);
	}
}

static void sweep_modes(enum fi_ep_type type)
{
	static const uint32_t versions[] = { FI_VERSION(1, 0), FI_VERSION(1, 4), FI_VERSION(1, 5),
					     API_VERSION };
	static const uint64_t modes[] = { 0, FI_CONTEXT | FI_RX_CQ_DATA | FI_MSG_PREFIX,
					  FI_RX_CQ_DATA | FI_MSG_PREFIX | LOCAL_MR };
	static const int mr_modes[] = { 0,	     MR_BASIC,	    2,
					FI_MR_LOCAL, MR_MODE_VERBS, MR_MODE_VERBS | FI_MR_LOCAL,
					~3 };
	static const uint64_t caps[] = { 0, FI_MSG, FI_TAGGED, FI_RMA, FI_MSG | FI_ATOMIC };

	for (size_t i = 0; i < ARRAY_SIZE(versions) * ARRAY_SIZE(modes) * ARRAY_SIZE(mr_modes);
	     i++) {
		for (size_t j = 0; j < ARRAY_SIZE(caps); j++) {
			struct request request = usual_request(type);
			char what[96];

			request.version = versions[i % ARRAY_SIZE(versions)];
			request.hints->mode = modes[i / ARRAY_SIZE(versions) % ARRAY_SIZE(modes)];
			request.hints->domain_attr->mr_mode =
				mr_modes[i / ARRAY_SIZE(versions) / ARRAY_SIZE(modes)];
			request.hints->caps = caps[j];
			snprintf(what, sizeof(what), "API %#x, mode %#llx, mr_mode %#x and caps",
				 request.version, (unsigned long long)request.hints->mode,
				 request.hints->domain_attr->mr_mode);
			if (ask_upstream(&request))
				require_served(&request, what, caps[j]);
		}
	}
}

static void sweep_addresses(enum fi_ep_type type)
{
	char own[INET_ADDRSTRLEN];
	const char *nodes[] = { NULL, own, "0.0.0.0", "127.0.0.1", "localhost", "::", "::1" };
	static const uint64_t flags[] = { 0, FI_SOURCE };
	static const char *const services[] = { NULL, "0", "24601" };
	struct request usual = usual_request(FI_EP_MSG);

	usual.hints->addr_format = FI_SOCKADDR_IN;
	inet_ntop(AF_INET, &((struct sockaddr_in *)ask(&usual, "keel")->src_addr)->sin_addr, own,
		  sizeof(own));
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(flags) * ARRAY_SIZE(services); j++) {
			struct request request = usual_request(type);
			char what[96];

			request.node = nodes[i];
			request.service = services[j % ARRAY_SIZE(services)];
			request.flags = flags[j / ARRAY_SIZE(services)];
			snprintf(what, sizeof(what), "node %s, service %s and flags",
				 request.node ? request.node : "none",
				 request.service ? request.service : "none");
			if (ask_upstream(&request))
				require_served(&request, what, request.flags);
		}
	}
}

static void sweep(enum fi_ep_type type)
{
	sweep_fields(type);
	sweep_modes(type);
	sweep_addresses(type);
	fprintf(stderr, "%zu requests that upstream serves were compared\n", compared);
	require(compared > 200);
	require_eq(missing, 0);
}

TEST(sweep, msg_serves_what_verbs_does)
{
	sweep(FI_EP_MSG);
}

TEST(sweep, dgram_serves_what_verbs_does)
{
	sweep(FI_EP_DGRAM);
}

TEST(sweep, rdm_serves_what_ofi_rxm_over_verbs_does)
{
	sweep(FI_EP_RDM);
}
