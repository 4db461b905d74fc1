/* SPDX-License-Identifier: BSD-2-Clause */
/* What an adapter sees of IPv4 in a datagram or a frame, and its sums. Nothing needs the lock. */
#ifndef KEEL_SIM_CORE_PACKET_H
#define KEEL_SIM_CORE_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The offsets of fields in an IPv4 header. */
enum {
	SIM_IP_PROTOCOL = 9,
	SIM_IP_SOURCE = 12,
	SIM_IP_DEST = 16,
};

struct sim_packet {
	uint8_t *ip;	  /* NULL if there is no whole IPv4 header */
	uint8_t *segment; /* TCP's or UDP's header; NULL if it is not all here */
	size_t room;	  /* from `ip` to the end of what was given */
};

/* After an Ethernet header, and after IPoIB's four bytes. */
struct sim_packet sim_packet_in_frame(uint8_t *bytes, size_t len);
struct sim_packet sim_packet_in_datagram(uint8_t *bytes, size_t len);

/* False for what is not IPv4. Whatever the fields held is overwritten. */
bool sim_packet_fill_sums(struct sim_packet packet);
/* True only if both layers could be checked, and are right. */
bool sim_packet_verify(struct sim_packet packet);

#endif
