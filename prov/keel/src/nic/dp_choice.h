/* SPDX-License-Identifier: BSD-2-Clause */
/* Which data path an open adapter's RC QPs take. Callers hold the worker's lock. */
#ifndef KEEL_NIC_DP_CHOICE_H
#define KEEL_NIC_DP_CHOICE_H

#include "nic/nic.h"

/* The first call fills in `nic->dp`, which then holds until the adapter is closed. */
enum keel_dp_kind keel_dp_choose(struct keel_nic *nic);

#endif
