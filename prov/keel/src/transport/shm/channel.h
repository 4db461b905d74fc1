/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A channel in shared memory: a ring for each direction. The connection manager opens it and has it
 * greet the peer. The link does the rest, through transport/transport.h and the fast path in
 * transport/shm/send.h.
 *
 * A side writes only when it knows that the peer has mapped its ring, and reads until the peer has
 * closed. So a packet is never lost with a connection, and none is kept for replay.
 */
#ifndef KEEL_TRANSPORT_SHM_CHANNEL_H
#define KEEL_TRANSPORT_SHM_CHANNEL_H

#include "transport/shm/state.h"

struct keel_shm_channel_attr {
	struct keel_shm_iface *iface;
	size_t max_packet; /* that it takes */
	uint64_t *bytes;   /* the total that it adds to */
};

/* Takes the connection, and makes the channel CONNECTING. */
void keel_shm_channel_init(struct keel_shm_channel *channel, struct keel_shm_conn *conn,
			   const struct keel_shm_channel_attr *attr,
			   const struct keel_channel_upcalls *upcalls);

/*
 * These return 0 or a negative errno, after which the channel is to be closed. `answered` gets 0
 * when the response is in `conn->greeting`, or an error of keel_shm_conn_take_greeting(). The side
 * that accepts may start when it has received.
 */
int keel_shm_channel_request(struct keel_shm_channel *channel, const struct keel_private_data *data,
			     void (*answered)(struct keel_channel *channel, int error));
int keel_shm_channel_accept(struct keel_shm_channel *channel, const struct keel_private_data *data);

#endif
