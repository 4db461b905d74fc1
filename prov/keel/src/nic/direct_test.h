/* SPDX-License-Identifier: BSD-2-Clause */
/* Tries the direct path on a loopback QP, before any connection depends on it. */
#ifndef KEEL_NIC_DIRECT_TEST_H
#define KEEL_NIC_DIRECT_TEST_H

#include "nic/nic.h"

/* `nic->dp` has its thread domain and its open `mlx5`. Returns NULL, or what has failed. */
const char *keel_direct_test_run(struct keel_nic *nic);

#endif
