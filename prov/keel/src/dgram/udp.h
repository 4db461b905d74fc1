/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Ordinary UDP over IPv4, on a raw-packet QP. A socket reserves the UDP port, a flow rule steers
 * its frames to the QP, and the kernel's routing and neighbour tables give the next hop.
 */
#ifndef KEEL_DGRAM_UDP_H
#define KEEL_DGRAM_UDP_H

#include "core/kind.h"

extern const struct keel_kind keel_udp_kind;

#endif
