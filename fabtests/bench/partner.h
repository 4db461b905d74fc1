/* SPDX-License-Identifier: BSD-2-Clause */
/* The second process of a measure: a child, or a keel_bench on another host. */
#ifndef BENCH_PARTNER_H
#define BENCH_PARTNER_H

#include "port.h"

/* Returns in both processes: true in the one that leads and reports. Call it before any stack. */
bool partner_start(void);
/* Each gives its bytes, and gets the other's in their place. */
void partner_swap(void *bytes, size_t size);
/* Waits for the other. Meanwhile it polls the port, unless that is NULL. */
void partner_meet(struct port *port);
/* Gives both the leader's number. */
uint64_t partner_agree(uint64_t number);
struct port *partner_open_port(size_t size);
/* The last call of both. */
void partner_finish(struct port *port);

#endif
