/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of shared memory share. They run on the simulator, each in a world of its own. */
#ifndef FABTESTS_LOCAL_H
#define FABTESTS_LOCAL_H

#define TEST_TIMEOUT_S 300

#include "../common/access.h"
#include "../common/fixture.h"
#include "../common/log.h"
#include "../common/process.h"
#include "../loss/worker.h"
#include "../sim/sim.h"

#define ONE_SIDED (FI_RMA | FI_ATOMIC | FI_FENCE)
#define TAG 1

/* A message of each length that takes another way, from each side to the other. */
void exchange_each_size(struct pair pair);
/* The same between workers, one way. Some are expected, and some are not. */
void pass_each_size(struct worker *from, struct worker *to);

/* Gives the node a new endpoint, which has a name and is not enabled. */
void reopen_disabled(struct node *node);

/* The node's peers that are in shared memory. */
step count_local_peers;
/* No connection has been asked for on the adapter. */
void require_adapter_unused(void);

/* keel's memfds that a process has mapped. Calls visit() for each mapping, unless it is NULL. */
size_t count_mappings(pid_t pid, void (*visit)(unsigned long inode, size_t end));

#endif
