/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel does for rdma_cm: the handshake, and its events. Errors are positive. */
#ifndef KEEL_SIM_CORE_CM_H
#define KEEL_SIM_CORE_CM_H

#include "core/cm_route.h"

/* The outcome of these is an event. */
int sim_cm_resolve_addr(struct sim_id *id, const struct sim_address *dest);
int sim_cm_resolve_route(struct sim_id *id);
/* The same from a path record of the caller's. */
int sim_cm_set_route(struct sim_id *id, uint16_t dlid, enum ibv_mtu mtu);
/* Tells the ids on an address that a bond has moved it. */
void sim_cm_announce_move(const union ibv_gid *address);

int sim_cm_connect(struct sim_id *id, const struct sim_conn_param *params);
int sim_cm_accept(struct sim_id *id, const struct sim_conn_param *params);
int sim_cm_reject(struct sim_id *id, const struct sim_conn_param *params);
/* The connecting side's last message. */
int sim_cm_establish(struct sim_id *id);
/* The accepting side has seen data, and need not wait for that message. */
int sim_cm_notify(struct sim_id *id);
int sim_cm_disconnect(struct sim_id *id);
/* Tells the peer, once, if there is a path, and frees the id. */
/* Whether destroying it has to wait, for the answer to its request or for a time-out. */
bool sim_cm_is_tied_to_request(const struct sim_id *id);
void sim_cm_destroy(struct sim_id *id);

/* Tries again to deliver messages that found no path, and times handshakes out. */
void sim_cm_retry(void);

void sim_cm_post(const struct sim_id *id, enum rdma_cm_event_type type, int status);

#endif
