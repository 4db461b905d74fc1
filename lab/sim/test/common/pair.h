/* SPDX-License-Identifier: BSD-2-Clause */
/* Two ends that are connected to each other: by hand, or on iWARP through rdma_cm. */
#ifndef SIM_TEST_PAIR_H
#define SIM_TEST_PAIR_H

#include "cm.h"

void pair_connect(struct end *a, struct end *b);
void pair_open(struct end *a, struct end *b, struct shape shape);

#endif
