/* SPDX-License-Identifier: BSD-2-Clause */
#include "talk.h"

static unsigned int last_seed;

bool adapter_offloads(void)
{
	const char *sums = getenv("FABTESTS_SUMS");

	require(sums);
	return !strcmp(sums, "adapter");
}

enum fi_keel_verdict good_verdict(void)
{
	return adapter_offloads() ? FI_KEEL_VERIFIED_BY_ADAPTER : FI_KEEL_VERIFIED_IN_SOFTWARE;
}

struct fi_info *udp_hints(uint64_t caps)
{
	struct fi_info *hints = hints_for(&(struct config){ .type = FI_EP_DGRAM, .caps = caps });

	hints->ep_attr->protocol = FI_PROTO_UDP;
	return hints;
}

struct node *udp_open(uint64_t caps)
{
	struct node *node = node_open(
		&(struct config){ .type = FI_EP_DGRAM, .info = entries_for(udp_hints(caps)) });
	uint64_t events = FI_KEEL_SUB_CSUM;

	must(fi_set_val(&node->eq->fid, FI_KEEL_EQ_SUBSCRIBE, &events));
	return node;
}

struct talk talk_open(uint64_t caps)
{
	struct talk talk = { .node = udp_open(caps), .far = far_open(FAR_HOST) };

	ip(NEAR, "neighbour flush dev near");
	talk.name = name_of(&talk.node->ep->fid);
	node_learn(talk.node, talk.far.name);
	return talk;
}

void carry_to_linux(struct talk talk, size_t len)
{
	struct buffer message = new_buffer(talk.node, .len = len, .seed = ++last_seed);

	start_send(talk.node, .buf = message);
	await_sent(talk.node, message);
	far_await(talk.far, talk.name, message);
	require(holds(message, message.seed));
}

void carry_from_linux(struct talk talk, size_t len)
{
	struct buffer message = new_buffer(talk.node, .len = len, .seed = ++last_seed);
	struct buffer buf = new_buffer(talk.node, .len = len);

	start_recv(talk.node, .buf = buf);
	far_send(talk.far, talk.name, message);
	await_received(talk.node, buf, message);
	require_eq(take_only_verdict(talk.node, buf, good_verdict()).len, len);
}
