/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/spares.h"

#include <arpa/inet.h>
#include <criterion/criterion.h>

/* They are one device's, so that no topology is loaded. A speed of 0 is a port that is down. */
Test(spares, of_too_many_ports_the_own_and_the_fastest_are_kept_in_their_order)
{
	static const uint64_t speeds[] = {
		0, 200, 200, 400, 400, 400, 800, 400, 400, 25, 100, 400
	};
	static const uint8_t kept[KEEL_MAX_RAILS] = { 2, 4, 5, 6, 7, 8, 9, 12 };
	static struct keel_port_addr item[12];
	struct keel_port_addrs port_addrs = { item, .count = 12 };
	struct keel_spares spares;

	for (size_t i = 0; i < port_addrs.count; i++) {
		item[i].port = i + 1;
		item[i].speed = speeds[i];
		item[i].port_attr.state = speeds[i] ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
		item[i].addr.in = (struct sockaddr_in){ AF_INET, .sin_addr = { htonl(i + 1) } };
	}
	cr_assert(!keel_spares_choose(&spares, &port_addrs, "", &item[11].addr,
				      &(struct keel_settings){ 0 }));
	cr_assert_eq(spares.count, KEEL_MAX_RAILS);
	for (size_t i = 0; i < KEEL_MAX_RAILS; i++)
		cr_assert_eq(spares.rail[i]->port, kept[i]);
}
