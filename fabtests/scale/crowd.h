/* SPDX-License-Identifier: BSD-2-Clause */
/* Many RDM endpoints that share a domain, a pair of CQs and an AV, as one rank's or many. */
#ifndef FABTESTS_CROWD_H
#define FABTESTS_CROWD_H

#include "../common/remote.h"
#include "../recovery/peers.h"

#define ASKS_FOR_ECHO 1

struct crowd {
	size_t size;
	struct node **nodes;
};

struct crowd open_crowd(size_t size, struct config config);

/*
 * A crowd in a process of its own. It takes any message of TINY_LEN, and returns one whose tag is
 * ASKS_FOR_ECHO. Fork it before the test opens anything.
 */
struct far_crowd {
	struct remote remote;
	size_t size;
	fi_addr_t *handles; /* in the AV of the node that has met it */
};

struct far_crowd fork_crowd(size_t size);
void meet_crowd(struct far_crowd *crowd, struct node *node);
/* Has each of them return a message, all at once, and checks the bytes. */
void start_echoes(const struct far_crowd *crowd, struct node *node);
void await_echoes(const struct far_crowd *crowd, struct node *node);
/* They close, and the process exits. */
void end_crowd(struct far_crowd *crowd);

/* A node for such a test: directed receives, and an EQ for every entry about a peer. */
struct node *open_hub(void);
/* No peer of the node was ever suspended, moved or failed. */
void require_untroubled(struct node *node);

/* Of the process, with all its threads, in microseconds. */
int64_t cpu_time(void);

#endif
