/* SPDX-License-Identifier: BSD-2-Clause */
/* RDM nodes on chosen ports of the world, and what keel says about their peers. */
#ifndef FABTESTS_PEERS_H
#define FABTESTS_PEERS_H

#include "../common/log.h"
#include "recovery.h"

/* Ports count from 1, through the whole world. The node has subscribed to every peer entry. */
struct node *open_on_port(unsigned int port);
/* It has carried a message each way, and each side has had time to tell of its spare ports. */
struct pair open_pair_on_ports(unsigned int a, unsigned int b);
struct pair join(struct node *a, struct node *b);

/* sim1:1 or sim0:2. Call it before any fault. */
const char *second_port(void);
bool is_address_of_port(struct fi_keel_address address, unsigned int port);

/* The next entry is this event, about the node's peer. */
struct fi_keel_peer_entry await_peer_entry(struct node *node, uint32_t event);
/* The same, after any number of suspensions and resumptions. */
struct fi_keel_peer_entry await_move(struct node *node);
void require_no_peer_entry(struct node *node);

/* Lines in the captured log that say this of the node's peer, such as "has failed". */
int lines_about_peer(struct node *node, const char *news);

struct name name_of_peer(struct node *node);

#endif
