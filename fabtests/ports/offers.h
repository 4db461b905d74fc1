/* SPDX-License-Identifier: BSD-2-Clause */
/* Comparing fi_getinfo's list with the source addresses that it should have, between spaces. */
#ifndef FABTESTS_OFFERS_H
#define FABTESTS_OFFERS_H

#include "../common/fixture.h"

#define SIM0_GID "fe80::42:ff:fe00:1"
#define SIM1_GID "fe80::42:ff:fe00:101"
#define SIM2_GID "fe80::42:ff:fe00:201"

struct fi_info *rdm_hints(void);
struct fi_info *entry_at(const char *host, enum fi_ep_type type);

/* "" stands for -FI_ENODATA. With a node or flags, there is a service too. */
#define require_offer(hints, hosts) require_offer_for(NULL, 0, hints, hosts)
#define require_offer_for(...) require_offer_at(__FILE__, __LINE__, __VA_ARGS__)
void require_offer_at(const char *file, int line, const char *node, uint64_t flags,
		      const struct fi_info *hints, const char *hosts);

#endif
