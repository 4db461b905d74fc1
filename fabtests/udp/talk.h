/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint in the UDP domain, a Linux socket as its peer, and what keel says of them. */
#ifndef FABTESTS_UDP_TALK_H
#define FABTESTS_UDP_TALK_H

#include <rdma/fi_ext_keel.h>

#include "../common/fixture.h"
#include "../common/verdict.h"
#include "../sim/sim.h"
#include "network.h"

/* What an MTU of 1500 leaves. */
#define FULL_LEN ((size_t)1472)

struct talk {
	struct node *node; /* its EQ is subscribed to every verdict */
	struct name name;
	struct far_socket far; /* the node's peer */
};

/* Whether the suite has given this world's adapter the offload. */
bool adapter_offloads(void);
enum fi_keel_verdict good_verdict(void);

struct fi_info *udp_hints(uint64_t caps);
struct node *udp_open(uint64_t caps);
/* The near kernel starts with no neighbours. */
struct talk talk_open(uint64_t caps);

/* One datagram, checked at both ends. */
void carry_to_linux(struct talk talk, size_t len);
void carry_from_linux(struct talk talk, size_t len);

#endif
