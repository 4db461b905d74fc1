/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the tests of loss share. Each has a world of its own, and may leave it broken.
 * FABTESTS_DEFAULTS=1 leaves keel's timeouts as they are, and the tests then outlast those.
 */
#ifndef FABTESTS_LOSS_H
#define FABTESTS_LOSS_H

#define TEST_TIMEOUT_S 500

#include <rdma/fi_ext_keel.h>

#include "../common/atomic.h"
#include "../common/fixture.h"
#include "../sim/sim.h"
#include "worker.h"

#define ONE_SIDED (FI_RMA | FI_ATOMIC | FI_FENCE)
#define TAG 1
#define LATER_TAG 2

/* Slack for noticing a fault, for the last attempt to end, and for a loaded machine. */
#define LATENESS_MS 8000
/* keel fails a peer that it has heard from when its host has refused connections for so long. */
#define REFUSALS_MS 4000
/* More messages than a stopped receiver has buffers for. */
#define BACKLOG 3000

/* Settings are for the workers that are forked afterwards. */
#define set_keel(name, value) must(setenv("FI_KEEL_" name, value, 1))

/* Sets FI_KEEL_PEER_TIMEOUT, and makes a QP notice a dead path quickly. */
void use_timeout(int ms);
#define use_short_timeout() use_timeout(1500)
int timeout_ms(void);
void outlast_timeout(void);
/* The time since `start` must be from `least` to a little more than `most`. */
void require_took(int64_t start, int least_ms, int most_ms);

void cut_path(void);
void restore_path(void);

/* Stops the receiver, and injects until messages wait at the sender. Returns how many it took. */
size_t inject_backlog(struct workers both);

#endif
