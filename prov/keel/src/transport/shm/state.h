/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The private state of the shared-memory transport. Each part belongs to the module that its
 * comment names. A domain has one iface, which its endpoints share, so that a poll reads one
 * doorbell.
 */
#ifndef KEEL_TRANSPORT_SHM_STATE_H
#define KEEL_TRANSPORT_SHM_STATE_H

#include "transport/shm/conn.h"
#include "transport/transport.h"

/* The rings that a poll reads directly. A stencil in three dimensions has six neighbours. */
#define KEEL_SHM_MAX_POLLED 8

struct keel_shm_channel;

struct keel_shm_block {
	struct keel_list node; /* in the free list, or its channel's */
	/* Whose peer may still read it, or NULL. The channel is NULL once it has closed. */
	struct keel_shm_conn *conn;
	struct keel_shm_channel *channel;
	uint32_t end; /* the position behind its last record */
};

/* pool.c */
struct keel_shm_pool {
	char *bytes;
	struct keel_list free;
	size_t free_count;
	struct keel_list orphans; /* connections of closed channels, which still have blocks */
	struct keel_shm_block block[KEEL_SHM_BLOCKS];
};

struct keel_shm_iface {
	struct keel_poll_source source;
	/* iface.c */
	size_t polled_count;
	struct keel_shm_channel *polled[KEEL_SHM_MAX_POLLED];
	/* After an empty poll it is 1: a lone message is not kept for a look at the next slot. */
	int batch;
	unsigned int polls; /* since those were last looked over */
	unsigned int visits_since_sleep;
	struct keel_timer cooling;
	struct keel_shm_channel *channels[KEEL_SHM_MAX_CHANNELS]; /* by doorbell index */
	size_t users;
	struct keel_private_fd memfd;
	struct keel_iface base;
	struct keel_poller *poller;
	struct keel_shm_doorbell *doorbell;
	/* notify.c */
	uint32_t wake_request;
	int event_fd;
	bool is_signaled;

	struct keel_list reading; /* cma.c: channels that have reads */
	struct keel_shm_pool pool;
};

/* send.c */
struct keel_shm_tx {
	uint32_t position;
	uint32_t limit; /* that the position may reach, by the peer's head when it was last read */
	bool has_false_stamps; /* so each record clears the next slot, which costs a cache miss */
	/* Work that has not been written, or not all of it. Nothing is posted behind it. */
	struct keel_wr *stalled;
	uint32_t written;
	uint32_t room_requests;
};

/* pool.c */
struct keel_shm_share {
	struct keel_list blocks; /* oldest first */
	uint32_t count;
	uint32_t offset, left; /* what is unused of the newest */
};

/* recv.c */
struct keel_shm_rx {
	const struct keel_shm_record *next; /* one that is never stamped, unless it receives */
	uint32_t position, published;
	uint32_t room_requests_answered;
	uint32_t tx_lap; /* in which keel_shm_receive_each_lap() last looked */
	size_t max_packet;
	char *pieces; /* of a packet, or NULL */
	size_t pieces_len;
};

/* iface.c */
struct keel_shm_polling {
	uint32_t index; /* of its bit in the doorbell */
	uint32_t visits;
	uint32_t position_then; /* when the polled channels were last looked over */
	bool is_polled;
	uint64_t cooling_since; /* when the peer was told to ring again; or 0 */
};

/* cma.c */
struct keel_shm_cma {
	uint64_t peer_token; /* 0 unless this side may read the peer */
	struct keel_list reads, node;
	uint64_t last_ticket;
	size_t lent;		   /* bytes of the first read that the peer is writing */
	bool failed;		   /* in this side's part of that read */
	struct keel_list segments; /* that the peer may ask this side to write */
};

struct keel_shm_channel {
	struct keel_channel base;
	struct keel_shm_ring *ring;	 /* this side's own */
	struct keel_shm_ring *peer_ring; /* as in `conn` */
	struct keel_shm_tx tx;
	struct keel_shm_rx rx;
	struct keel_shm_share share;
	struct keel_shm_polling polling;
	struct keel_shm_cma cma;
	uint32_t wake_request_answered; /* notify.c */
	/* channel.c */
	struct keel_shm_conn *conn;
	struct keel_private_fd memfd; /* of the ring, until the greeting is sent */
	struct keel_timer closing;
	void (*answered)(struct keel_channel *channel, int error);
	bool accepted, hung_up;
};

/*
 * Two endpoints of one process map a ring at two addresses, so ThreadSanitizer cannot see that a
 * stamp orders their threads. Both sides call this beside the stamp.
 */
static inline void keel_shm_show_order_to_tsan(void)
{
	extern atomic_uint keel_shm_order_for_tsan;

	if (KEEL_UNDER_TSAN)
		keel_shm_order_for_tsan++;
}

static inline struct keel_shm_iface *keel_shm_iface_of(const struct keel_shm_channel *channel)
{
	return keel_container_of(channel->base.iface, struct keel_shm_iface, base);
}

#endif
