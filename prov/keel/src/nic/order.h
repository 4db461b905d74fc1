/* SPDX-License-Identifier: BSD-2-Clause */
/* The order in which port addresses are offered, which spreads a host's ranks over equal ports. */
#ifndef KEEL_NIC_ORDER_H
#define KEEL_NIC_ORDER_H

#include "nic/port_addr.h"

/* The speed by which a port is classed. */
uint64_t keel_order_speed(const struct keel_port_addr *port_addr);

/* A class is a speed and a kind of link. Negative if that of `a` is the better one. */
int keel_order_compare_classes(const struct keel_port_addr *a, const struct keel_port_addr *b);

/* By class, then those of this keel_addr_rank(), then by distance. Ties rotate by local rank. */
void keel_order_sort(struct keel_port_addr **port_addr, size_t count, int rank);

/* Which of the `ties` nearest ports a local rank takes, on a host with `ports` of that class. */
size_t keel_order_turn(size_t local_rank, size_t ties, size_t ports);

#endif
