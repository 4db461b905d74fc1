/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets, and the ends that carry them. The tests need CAP_NET_RAW, and this world:
 *
 *	keel-sim --profile mlx5 --profile mlx4-roce --profile mlx4 --profile mlx4 --set no_csum=1
 */
#ifndef SIM_TEST_PACKET_H
#define SIM_TEST_PACKET_H

#include <net/ethernet.h>

#include "../faults/world.h"

enum {
	MLX4_ROCE = MLX5 + 1,
	MLX4_IB,
	MLX4_IB_NO_CSUM
};

enum {
	IP_SUM = 10,
	UDP_HEADER = 20,
	UDP_SUM = UDP_HEADER + 6,
	PAYLOAD = UDP_HEADER + 8,
	SAMPLE_SIZE = PAYLOAD + 5,
	SAMPLE_PORT = 7,
	IPOIB_HEADER = 4,
};

/* IPv4 and UDP around "hello", with the sums that Linux gave it. */
extern const uint8_t sample[SAMPLE_SIZE];

/* One QP that sends and one that receives, and what comes before IPv4 in each buffer. */
struct link {
	struct end from, to;
	struct ibv_ah *ah;
	struct ibv_flow *flow;
	size_t header_size;
	uint8_t *sent, *received; /* the IPv4 headers; `sent` starts as the sample */
};

struct rule {
	struct ibv_flow_attr attr;
	struct ibv_flow_spec_eth ethernet;
	struct ibv_flow_spec_ipv4 ip;
	struct ibv_flow_spec_tcp_udp udp;
};

/* It matches the sample, sent to that device. */
struct rule sample_rule(int device);
void link_open_raw(struct link *link, int from, int to);
void link_open_ud(struct link *link, int from, int to);
/* `size` counts from the IPv4 header. */
int link_post(struct link *link, uint32_t size, unsigned int flags);
/* Returns the receive's completion. */
struct ibv_wc link_carry(struct link *link, uint32_t size, unsigned int flags);

#endif
