/* SPDX-License-Identifier: BSD-2-Clause */
#include "misuse_kinds.h"

#include "../common/atomic.h"

static const struct kind kinds[] = {
	{ "RDM", FI_EP_RDM, FI_TAGGED, false },
	{ "bare MSG", FI_EP_MSG, 0, false },
	{ "framed MSG", FI_EP_MSG, FI_TAGGED, false },
	{ "DGRAM", FI_EP_DGRAM, 0, false },
	{ "RDM with a shared context", FI_EP_RDM, FI_TAGGED, true },
	{ "bare MSG with a shared context", FI_EP_MSG, 0, true },
	{ "framed MSG with a shared context", FI_EP_MSG, FI_TAGGED, true },
};

static uint64_t caps_of(const struct kind *kind)
{
	if (kind->type == FI_EP_DGRAM)
		return 0;
	return kind->caps ? kind->caps | FI_RMA | FI_ATOMIC : one_sided_caps(kind->type);
}

/* False if the device lacks the shared context. */
static bool subject_open(struct subject *subject)
{
	struct node *node = node_open(&subject->config);

	subject->a = node;
	release(&node->ep->fid);
	if (subject->kind->shared) {
		if (!node->info->domain_attr->max_ep_srx_ctx)
			return false;
		node->info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
		must(fi_srx_context(node->domain, node->info->rx_attr, &subject->context, NULL));
		own(&subject->context->fid);
	}
	must(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	own(&node->ep->fid);
	return true;
}

void on_each_kind(void (*check)(struct subject *subject))
{
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		struct subject subject = { kind, .config = { kind->type, caps_of(kind),
							     .counters = true } };

		in_case("%s", kind->name);
		if (is_offered(kind->type) && subject_open(&subject))
			check(&subject);
		release_all();
	}
}

void subject_bind(struct subject *subject)
{
	struct node *node = subject->a;

	if (node->eq)
		must(fi_ep_bind(node->ep, &node->eq->fid, 0));
	if (node->av)
		must(fi_ep_bind(node->ep, &node->av->fid, 0));
	if (subject->context)
		must(fi_ep_bind(node->ep, &subject->context->fid, 0));
	must(fi_ep_bind(node->ep, &node->tx_cq->fid, FI_TRANSMIT));
	must(fi_ep_bind(node->ep, &node->rx_cq->fid, FI_RECV));
	must(fi_ep_bind(node->ep, &node->counter[COUNT_SEND]->fid, FI_SEND));
}

void subject_join(struct subject *subject)
{
	struct listener *listener;
	struct name name;

	must(fi_enable(subject->a->ep));
	if (subject->kind->type != FI_EP_MSG) {
		subject->b = node_open(&subject->config);
		node_learn(subject->a, name_of(&subject->b->ep->fid));
		node_learn(subject->b, name_of(&subject->a->ep->fid));
		return;
	}
	listener = listener_open(&subject->config);
	name = name_of(&listener->pep->fid);
	must(fi_connect(subject->a->ep, &name.addr, NULL, 0));
	subject->b = listener_accept(listener, subject->a).b;
}

void require_working(struct subject *subject)
{
	in_case("%s, afterwards", subject->kind->name);
	/* A stray completion, or a receive that was refused and yet posted, would come first. */
	pair_warm((struct pair){ subject->a, subject->b });
	require_eq(fi_cntr_readerr(subject->a->counter[COUNT_SEND]), 0);
	in_case("%s", subject->kind->name);
}
