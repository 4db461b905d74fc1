/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_KEEL_TRAFFIC_CLASS, as it shows in the packets on the first rail. */
#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "scenarios.h"

#define TRAFFIC_CLASS 104
#define ROCE_PORT 4791
#define LAST_RC_OPCODE 0x1f
#define LAB_MTU 1024

struct roce_packet {
	struct iphdr ip;
	struct udphdr udp;
	uint8_t opcode;
};

/* Only a socket for every protocol also sees what leaves. */
static int start_capture(void)
{
	struct sockaddr_ll rail = { .sll_family = AF_PACKET,
				    .sll_protocol = htons(ETH_P_ALL),
				    .sll_ifindex = (int)if_nametoindex("r0") };
	int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK, 0), room = 4 * MIB;

	require(fd >= 0 && rail.sll_ifindex);
	must(setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)));
	must(bind(fd, (struct sockaddr *)&rail, sizeof(rail)));
	return fd;
}

static bool is_rc(const struct sockaddr_ll *from, const struct roce_packet *packet)
{
	return from->sll_protocol == htons(ETH_P_IP) && packet->ip.protocol == IPPROTO_UDP &&
	       packet->udp.dest == htons(ROCE_PORT) && packet->opcode <= LAST_RC_OPCODE;
}

static void check_capture(int fd)
{
	struct sockaddr_ll from = { 0 };
	socklen_t from_len = sizeof(from);
	size_t sent = 0, received = 0;
	struct roce_packet packet;
	ssize_t len;

	while ((len = recvfrom(fd, &packet, sizeof(packet), 0, (struct sockaddr *)&from,
			       &from_len)) >= 0) {
		bool outgoing = from.sll_pkttype == PACKET_OUTGOING;

		if (len != sizeof(packet) || !is_rc(&from, &packet))
			continue;
		in_case("%s, opcode %#x", outgoing ? "sent" : "received", packet.opcode);
		require_eq(packet.ip.tos, TRAFFIC_CLASS);
		sent += outgoing;
		received += !outgoing;
	}
	printf("%zu RC packets sent and %zu received, all with TOS %d\n", sent, received,
	       TRAFFIC_CLASS);
	require(sent >= RENDEZVOUS_LEN / LAB_MTU && received >= RENDEZVOUS_LEN / LAB_MTU);
}

static void packets_carry_the_traffic_class(enum fi_ep_type type)
{
	int capture = start_capture();
	char setting[4];

	snprintf(setting, sizeof(setting), "%d", TRAFFIC_CLASS);
	must(setenv("FI_KEEL_TRAFFIC_CLASS", setting, 1));
	trade_messages(meet(type, 0), RENDEZVOUS_LEN);
	keep_step("end");
	check_capture(capture);
	close(capture);
}

void rdm_packets_carry_the_traffic_class(void)
{
	packets_carry_the_traffic_class(FI_EP_RDM);
}

void msg_packets_carry_the_traffic_class(void)
{
	packets_carry_the_traffic_class(FI_EP_MSG);
}
