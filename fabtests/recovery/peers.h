/* SPDX-License-Identifier: BSD-2-Clause */
/* RDM nodes on chosen ports of the world, and what keel says about their peers. */
#ifndef FABTESTS_PEERS_H
#define FABTESTS_PEERS_H

#include "../common/log.h"
#include "../common/peer_entry.h"
#include "recovery.h"

/* Ports count from 1, through the whole world. The node has subscribed to every peer entry. */
struct node *open_on_port(unsigned int port);
/* The pair has exchanged messages, and each side has had time to send its list of spare ports. */
struct pair open_pair_on_ports(unsigned int a, unsigned int b);
struct pair join(struct node *a, struct node *b);

/* sim1:1 or sim0:2. Call it before any fault. */
const char *second_port(void);
bool is_address_of_port(struct fi_keel_address address, unsigned int port);

/* Counts the captured log lines that report this event, such as "has failed", for the peer. */
int lines_about_peer(struct node *node, const char *event);

#endif
