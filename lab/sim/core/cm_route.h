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

/* Gives its port number back. */
void sim_cm_unbind(struct sim_id *id);
/* As ip_local_port_range does; 0 for the usual. Returns 0 or -EINVAL. */
int sim_cm_set_port_range(long count);

/* Of the port that has its destination at present. The LID is 0 except on InfiniBand. */
uint16_t sim_cm_remote_lid(const struct sim_id *id);
union ibv_gid sim_cm_remote_gid(const struct sim_id *id);
enum ibv_mtu sim_cm_path_mtu(const struct sim_id *id);
/* Whether its address has moved to another port, whose requests it does not get. */
bool sim_cm_is_left_behind(const struct sim_id *listener);

#endif
