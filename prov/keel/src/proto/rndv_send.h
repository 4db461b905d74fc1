/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The sender's side of a rendezvous. It sends RTS, and lets the receiver read its buffer one
 * segment at a time, so that a message of any size fits any locked-memory limit. What cannot be
 * registered it sends in packets.
 */
#ifndef KEEL_PROTO_RNDV_SEND_H
#define KEEL_PROTO_RNDV_SEND_H

#include "proto/op.h"

int keel_rndv_send_start(struct keel_remote *remote, const struct fi_msg_tagged *msg, size_t len,
			 uint64_t flags);
/*
 * Sends a queued eager packet by rendezvous, in its place. `done` then gets the packet back, with
 * an enum keel_cause. False without memory.
 */
bool keel_rndv_send_packet(struct keel_remote *remote, struct keel_packet *packet,
			   void (*done)(struct keel_packet *packet, int cause));

keel_packet_handler_fn keel_rndv_handle_seg_req;
keel_packet_handler_fn keel_rndv_handle_fin;
keel_packet_handler_fn keel_rndv_handle_lane_seg_req;
keel_packet_handler_fn keel_rndv_handle_lane_fin;

#endif
