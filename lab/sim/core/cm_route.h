/* SPDX-License-Identifier: BSD-2-Clause */
/* Where rdma_cm's ids are: their addresses and ports, and the paths between them. */
#ifndef KEEL_SIM_CORE_CM_ROUTE_H
#define KEEL_SIM_CORE_CM_ROUTE_H

#include "core/world.h"

/* Errors are positive. */
int sim_cm_bind(struct sim_id *id, const struct sim_address *address);
int sim_cm_listen(struct sim_id *id);
/* Puts the id on the port that has the address. */
int sim_cm_place(struct sim_id *id, const struct sim_address *address);

/* The id that holds this address and port, or NULL. */
struct sim_id *sim_cm_find_server(enum rdma_port_space space, const struct sim_address *address);
/* Whether a process without power listens on this address, at any port. */
bool sim_cm_host_is_off(const struct sim_address *address);
/* NULL unless the two still name each other. */
struct sim_id *sim_cm_peer_of(const struct sim_id *id);

/* Whether a message from this id would reach its destination now. Takes NULL. */
bool sim_cm_has_path(const struct sim_id *id);
/* The address vector for its QP. */
struct ibv_ah_attr sim_cm_path(const struct sim_id *id);
/* The source address that a connection to `dest` would get. False if there is none. */
bool sim_cm_choose_source(const struct sim_address *dest, struct sim_address *source);

#endif
