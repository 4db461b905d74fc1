/* SPDX-License-Identifier: BSD-2-Clause */
/* The entries about an RDM node's peer, on the EQ of a node that has subscribed to them. */
#ifndef FABTESTS_PEER_ENTRY_H
#define FABTESTS_PEER_ENTRY_H

#include <rdma/fi_ext_keel.h>

#include "node.h"

struct name name_of_peer(struct node *node);

/* The next entry is this event, about the node's peer. */
struct fi_keel_peer_entry await_peer_entry(struct node *node, uint32_t event);
/* The same, after any number of suspensions and resumptions. */
struct fi_keel_peer_entry await_peer_outcome(struct node *node, uint32_t outcome);
void require_no_peer_entry(struct node *node);

#endif
