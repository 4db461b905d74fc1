/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/steering.h"

#include <net/ethernet.h>
#include <string.h>

#include "core/packet.h"

static bool agrees(const struct sim_flow *flow, const struct sim_flow_key *key)
{
	const uint8_t *seen = (const uint8_t *)key, *value = (const uint8_t *)&flow->value;
	const uint8_t *mask = (const uint8_t *)&flow->mask;

	for (size_t i = 0; i < sizeof(*key); i++) {
		if ((seen[i] ^ value[i]) & mask[i])
			return false;
	}
	return true;
}

/* Sums and lengths play no part: an adapter steers a damaged packet like a sound one. */
static void read_key(struct sim_flow_key *key, uint8_t *frame, size_t len)
{
	struct sim_packet packet = sim_packet_in_frame(frame, len);

	memset(key, 0, sizeof(*key));
	memcpy(&key->ethernet, frame, ETH_HLEN);
	if (!packet.ip)
		return;
	key->is_ipv4 = true;
	memcpy(&key->ip.src_ip, packet.ip + SIM_IP_SOURCE, sizeof(key->ip.src_ip));
	memcpy(&key->ip.dst_ip, packet.ip + SIM_IP_DEST, sizeof(key->ip.dst_ip));
	if (!packet.segment)
		return;
	key->protocol = packet.ip[SIM_IP_PROTOCOL];
	memcpy(&key->ports.src_port, packet.segment, sizeof(uint16_t));
	memcpy(&key->ports.dst_port, packet.segment + sizeof(uint16_t), sizeof(uint16_t));
}

struct sim_qp *sim_steer(const struct sim_port *port, uint8_t *frame, size_t len)
{
	const struct sim_flow *flow, *best = NULL;
	struct sim_flow_key key;

	read_key(&key, frame, len);
	sim_for_each(SIM_FLOW, flow) {
		if (flow->object.device == port->device && flow->port == port->number &&
		    !flow->object.cut_off && agrees(flow, &key) &&
		    (!best || flow->priority < best->priority))
			best = flow;
	}
	return best ? sim_get(SIM_QP, best->qp) : NULL;
}
