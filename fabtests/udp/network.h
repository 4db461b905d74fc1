/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The network that suites/lib/udp.sh builds, in namespaces of its own, and Linux at its far end:
 *
 *	NEAR_HOST, `near` -- sim0:1 -- `wire`, FAR_HOST, in the namespace that FABTESTS_FAR names
 *
 * Tests share it one at a time, and put back what they change.
 */
#ifndef FABTESTS_UDP_NETWORK_H
#define FABTESTS_UDP_NETWORK_H

#include <net/ethernet.h>
#include <netinet/in.h>

#include "../common/buffer.h"

#define NEAR_HOST "192.0.2.1"
#define FAR_HOST "192.0.2.2"
#define NEAR_MAC "02:42:00:00:00:01"
#define FAR_MAC "02:42:00:00:ff:02" /* no simulated port has it */

enum side {
	NEAR,
	FAR
};

struct far_socket {
	int fd;
	struct name name;
};

struct name name_at(const char *host, uint16_t port);
struct sockaddr_in inet_of(struct name name);

/* Runs ip(8) with these words. */
void ip(enum side side, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A figure of the far kernel's, such as "Udp", "InCsumErrors". */
long far_count(const char *protocol, const char *name);

struct far_socket far_open(const char *host);
/* The buffer has one piece. */
void far_send(struct far_socket far, struct name to, struct buffer message);
bool far_has_mail(struct far_socket far, int wait_ms);
/* The next datagram is that message, from that name. keel is driven meanwhile. */
void far_await(struct far_socket far, struct name from, struct buffer message);

/* A packet socket on the wire's far end. It sends whole frames, and sees those that hold IPv4. */
int wire_open(void);
/* The start of the next frame. Linux gives a frame to a UDP socket first, so this has to wait. */
void wire_await(int wire, uint8_t frame[ETH_ZLEN]);

#endif
