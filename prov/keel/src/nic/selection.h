/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The settings that choose among interfaces. Such a list holds shell patterns, between commas or
 * spaces, for the names that a site goes by: eth2, mlx5_1 and mlx5_1:2.
 */
#ifndef KEEL_NIC_SELECTION_H
#define KEEL_NIC_SELECTION_H

#include "nic/port_addr.h"

/* Keeps the sites that the list names, in their order. With no pattern, as when blank, all stay. */
void keel_selection_apply(const char *list, const char *variable,
			  struct keel_port_addrs *port_addrs);

/* Warns of each pattern that fits none of the sites. True if there was one. */
bool keel_selection_warn_of_misses(const char *list, const char *variable,
				   const struct keel_port_addrs *port_addrs);

#endif
