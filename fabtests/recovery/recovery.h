/* SPDX-License-Identifier: BSD-2-Clause */
/* What the recovery tests share. Each has a world of its own, and may leave it broken. */
#ifndef FABTESTS_RECOVERY_H
#define FABTESTS_RECOVERY_H

#ifndef TEST_TIMEOUT_S
#define TEST_TIMEOUT_S 400
#endif

#include <rdma/fi_ext_keel.h>

#include "../common/fixture.h"
#include "../common/traffic.h"
#include "../sim/sim.h"

#define ONE_SIDED (FI_RMA | FI_ATOMIC | FI_FENCE)

/* keel fails a peer whose host has refused connections for 4 s. */
#define PAST_REFUSALS_MS 6000

/* For the domains that are opened afterwards. */
#define set_keel(name, value) must(setenv("FI_KEEL_" name, value, 1))

/* Makes a QP time out on a dead path in 34 ms. On iWARP, TCP's timeouts apply. */
void notice_faults_quickly(void);

/* Waits for the control messages after the handshake, so that the next post is the caller's. */
struct pair settle(struct pair pair);

struct fi_keel_peer_totals peer_totals(struct node *node);

/* QPs that the simulator has broken so far, at a work request or in a handshake. */
long breaks_so_far(void);
void disarm_breaks(void);

/* Closes a's endpoint while b polls, as another process would. */
void close_beside_peer(struct pair pair);

/* Closes everything, after which no verbs object may be left. */
void close_and_count_objects(void);

/* Drives every CQ for so long. */
void poll_for(int ms);

#endif
