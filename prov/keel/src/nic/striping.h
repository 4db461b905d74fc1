/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of a domain's rails its large transfers are striped over. */
#ifndef KEEL_NIC_STRIPING_H
#define KEEL_NIC_STRIPING_H

#include "nic/spares.h"

/* How the ranks of a host are laid out, as far as one of them can tell. */
struct keel_placement {
	size_t rank, ranks;
	size_t fit; /* ranks that the host has CPUs for, if each takes as many as this one */
};

/*
 * The domain's own rail, and the nearest of its class that no other local rank has as its own. None
 * if that leaves only its own. `striped` is in the order of `spares->rail`.
 */
void keel_striping_choose(const struct keel_spares *spares, const struct keel_settings *settings,
			  bool striped[KEEL_MAX_RAILS]);

/* A bit for each of the `ties` nearest ports that another rank may have, as keel_order_turn(). */
unsigned int keel_striping_taken(const struct keel_placement *placement, size_t ties, size_t ports);

#endif
