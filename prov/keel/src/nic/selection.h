/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The settings that choose among interfaces. Such a list holds shell patterns, between commas or
 * spaces, for the interface, device or port of a port address: eth2, mlx5_1 and mlx5_1:2.
 */
#ifndef KEEL_NIC_SELECTION_H
#define KEEL_NIC_SELECTION_H

#include "nic/port_addr.h"

/* False for "auto", and for a list with no pattern. Either leaves the choice to keel. */
bool keel_selection_is_given(const char *list);

/* Whether the list names the entry, or is not given. */
bool keel_selection_admits(const char *list, const struct keel_port_addr *port_addr);

/* Warns of each pattern that matches no entry. True if there was such a pattern. */
bool keel_selection_warn_of_misses(const char *list, const char *variable,
				   const struct keel_port_addrs *port_addrs);

#endif
