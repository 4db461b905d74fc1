/* SPDX-License-Identifier: BSD-2-Clause */
/* Which ports may take over from a domain's own. */
#ifndef KEEL_NIC_SPARES_H
#define KEEL_NIC_SPARES_H

#include "nic/port_addr.h"

#define KEEL_MAX_RAILS 8

struct keel_spares {
	/* One address on each port, the domain's own among them, in the order of the survey. */
	struct keel_port_addr *rail[KEEL_MAX_RAILS];
	size_t count;
	const struct keel_port_addr *own;
	uint64_t min_speed; /* for those that are down, whose speed is not known yet */
};

/* For a domain at `addr` on that device. If more ports suit than there is room for, the best do. */
int keel_spares_choose(struct keel_spares *spares, struct keel_port_addrs *port_addrs,
		       const char *device, const union keel_addr *addr,
		       const struct keel_settings *settings);

#endif
