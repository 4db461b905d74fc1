/* SPDX-License-Identifier: BSD-2-Clause */
/* Event queues with a descriptor: asynchronous events, completion channels, and rdma_cm's. */
#ifndef KEEL_SIM_CORE_CHANNEL_H
#define KEEL_SIM_CORE_CHANNEL_H

#include "core/world.h"

/* Creating and closing are for the owner. NULL, with errno, on failure. */
struct sim_channel *sim_channel_create(const struct sim_object *parent);
void sim_channel_close(struct sim_channel *channel);

/* Nothing happens if the channel is gone. */
void sim_channel_post(sim_ref ref, const struct sim_event *event);

/* For the launcher: makes up for posters that lacked a descriptor, or were killed. */
void sim_channel_ring_owed(void);

/* Takes the oldest event about an object, or about anything if `about` is 0. For the owner. */
bool sim_channel_take(sim_ref channel, enum sim_kind kind, sim_ref about, struct sim_event *event);

/*
 * Takes the oldest event, waiting without the lock unless the descriptor is non-blocking. Returns
 * a positive errno. The lock is held again in either case.
 */
int sim_channel_wait(sim_ref ref, struct sim_event *event);

/* An asynchronous event, for the context of a QP, CQ or SRQ. */
void sim_raise(enum sim_kind kind, const struct sim_object *object, enum ibv_event_type type);
/* One for every context of a device. */
void sim_raise_on_device(unsigned int device, unsigned int port, enum ibv_event_type type);

#endif
