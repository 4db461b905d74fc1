/* SPDX-License-Identifier: BSD-2-Clause */
/* A hub is one domain with several endpoints. Each of them has a peer in a domain of its own. */
#ifndef FABTESTS_HUB_H
#define FABTESTS_HUB_H

#include "../common/pair.h"

/* In each pair, b is the hub's. Only those share what the config says. */
#define open_hub(count, ...) hub_open(count, (struct config){ __VA_ARGS__ })
struct pair *hub_open(size_t count, struct config config);

/* A stand-in for the node, whose receives are posted on its shared context. */
struct node *context_of(const struct node *node);

#endif
