/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A link is one reliable, ordered stream of packets to a peer, which outlives the connections that
 * carry it. It has the sequence numbers, acks, credits and replay, and knows no operation. This
 * header is for sending; link/fast.h passes the pending queue, and link/session.h starts and stops
 * it. Callers hold the worker's lock.
 */
#ifndef KEEL_LINK_LINK_H
#define KEEL_LINK_LINK_H

#include "core/domain.h"
#include "link/packet.h"
#include "nic/cause.h"
#include "transport/rc/post.h"
#include "transport/shm/send.h"
#include "util/pool.h"

struct keel_link;

/* Upcalls to the protocol. */
struct keel_link_ops {
	/* A packet whose type is not the link's. `size` is at least that of the header's struct. */
	void (*recv)(struct keel_link *link, const struct keel_header *header, size_t size);
	/* The same from shared memory, where the peer can still change the body. */
	void (*recv_parts)(struct keel_link *link, const struct keel_header *header,
			   const void *body, size_t len);
	/* The channel has closed. The next may be on another adapter. */
	void (*disconnected)(struct keel_link *link);
	/* Only the envelope of this queued message can be sent. Returns as `progress` does. */
	bool (*hold)(struct keel_link *link, struct keel_packet *packet);
};

/* Upcalls to the connection manager. */
struct keel_link_cm_ops {
	/* Work is pending, and the link is not up. May be NULL. */
	void (*needs_connection)(struct keel_link *link);
	/* A packet has come, and the link is not up. */
	void (*early_packet)(struct keel_link *link);
	/* The channel has failed. The answer is keel_link_disconnect(). */
	void (*failed)(struct keel_link *link, int cause);
	/* The session must end: the peer has closed or broken the protocol, or memory is out. */
	void (*ended)(struct keel_link *link, int cause);
	/* The channel has closed, so `rx_seq` is final. */
	void (*disconnected)(struct keel_link *link);
	/*
	 * RAILS, with its body's length. False if it is malformed. NULL if the peer must send none.
	 */
	bool (*rails)(struct keel_link *link, const struct keel_header *header, size_t len);
	/* Ends keel_link_quiesce() or keel_link_park(). NULL if the peer must send neither. */
	void (*quiesced)(struct keel_link *link);
	/* These two are called only if `quiesced` is set. */
	bool (*may_park)(struct keel_link *link);
	void (*park_called_off)(struct keel_link *link);
};

/* What all links of one endpoint share. */
struct keel_link_group {
	struct keel_pool packets;
	struct fi_keel_domain_totals *totals;
	size_t max_fast_payload;
	bool repeats_writes;	  /* FI_KEEL_REPEAT_WRITES */
	uint64_t replayed;	  /* work requests that were posted again */
	struct keel_list waiters; /* tasks that lack a bounce buffer, a slot or locked memory */
	struct keel_timer retry;  /* wakes the waiters */
	bool urgent;		  /* while that timer runs */
	struct keel_rc rc;
	struct keel_shm_iface *shm; /* NULL until there is a local peer */
};

/* What the link has to post by itself. None of it waits in the pending queue. */
enum keel_link_due {
	KEEL_DUE_ACK = 1 << 0,
	KEEL_DUE_ACK_REQ = 1 << 1, /* behind a write that only a later packet's ack can cover */
	KEEL_DUE_KEEPALIVE = 1 << 2,
	KEEL_DUE_FLUSH = 1 << 3, /* a read, behind writes with KEEL_TX_NEEDS_FLUSH */
	KEEL_DUE_IDLE = 1 << 4,	 /* a completion of all that is in flight; the queue waits for it */
};

enum keel_pause {
	KEEL_PAUSE_NONE,
	KEEL_PAUSE_PAYLOADS,
	KEEL_PAUSE_ALL,
};

/*
 * What a link's connections have taken from the peer. All three wrap, and no session resets them.
 */
struct keel_rx_totals {
	uint32_t wire_packets; /* on the connections that could count them */
	uint16_t uncounted;    /* connections that could not */
	uint8_t undrained;     /* connections that may have taken a send and not passed it up */
};

/* What each side's link says in the handshake. */
struct keel_link_params {
	uint32_t ack;
	uint32_t credits; /* 0 for no limit */
	struct keel_rx_totals rx_totals;
	bool repeats_writes; /* that may have landed; it takes both sides */
};

/* link/writes.c owns it. Packets here are those on the wire. */
struct keel_psn {
	uint32_t offset;      /* of the next PSN from `tx_seq` */
	uint32_t mtu;	      /* of the connection that was last started */
	uint32_t unconfirmed; /* packets that it had posted and not completed when it closed */
	struct keel_rx_totals own, peer_at_start;
};

struct keel_flow {
	uint32_t credits;  /* packets that the peer lets be unacknowledged; 0 for any number */
	uint8_t pause;	   /* by the peer; enum keel_pause */
	uint8_t due;	   /* enum keel_link_due */
	bool flush_out;	   /* the read for KEEL_DUE_FLUSH is posted */
	bool quiescing;	   /* QUIESCE is sent */
	bool park_asked;   /* and not yet answered */
	bool park_agreed;  /* so the end of the connection is no loss */
	bool holds_writes; /* for one of those: no more are posted on this connection */
	uint32_t pauses_repeated; /* by the peer, as it works through its backlog */
	uint64_t last_ack_sent;	  /* kept up only on a channel with an `rx_depth` */
};

enum keel_link_close_state {
	KEEL_LINK_OPEN,
	KEEL_LINK_CLOSE_QUEUED,
	KEEL_LINK_CLOSE_SENT,
};

struct keel_link {
	union {
		struct keel_channel
			primary;	   /* carries every packet; its state is the connection's */
		struct keel_rc_channel rc; /* also while it is closed */
		struct keel_shm_channel shm;
	};
	size_t fast_limit; /* a shorter payload may take the fast path; 0 if none may */
	uint64_t tx_seq;   /* of the newest packet that was posted */
	uint64_t rx_seq;   /* of the newest packet that was received */
	/* All that was posted after it is a fast-path inject, which is freed in bulk. */
	uint64_t last_callback_seq;
	uint32_t peer_ack;     /* from the peer's newest header */
	uint16_t rx_slow_mask; /* bits of a header's type and flags that need more work */
	const struct keel_link_ops *ops;
	struct keel_link_group *group;

	struct keel_list pending[KEEL_PENDING_CLASSES];
	unsigned int pending_count;
	unsigned int submitted_count; /* those of them that keel_link_submit() has queued */
	struct keel_task task;	      /* runs keel_link_progress() */
	/* Work that waits for the peer's ack, and between connections all unfinished work. */
	struct keel_list unacked;
	struct keel_flow flow;
	struct keel_psn psn;

	uint64_t fence_exempt_seq;  /* up to here, all unacknowledged packets are auxiliary */
	uint64_t progress_count;    /* grows whenever work gets done */
	uint64_t keepalives;	    /* the part of that which keepalives account for */
	uint64_t progress_at_start; /* of the present connection */
	/* Connections in a row that ended with a fragment first in line, and nothing done. */
	unsigned int failures_at_head;
	unsigned int discarded; /* the newest packets, which were freed as the link was parked */
	bool keepalive_out;	/* due or posted */
	bool urgent;		/* it is up, and has work that could not be posted */
	bool fast_path_held;
	bool aborting; /* so the connection manager is not called */
	enum keel_link_close_state close_state;
	const struct keel_link_cm_ops *cm_ops;
};

/* For packets whose completion concerns nobody. */
extern const struct keel_tx_ops keel_packet_unreported;
void keel_packet_complete_unreported(struct keel_tx *tx, int cause);

void keel_packet_free_storage(struct keel_packet *packet);
/* Gives up its bounce buffer, because it may now wait for long. False without memory. */
bool keel_packet_release_bounce(struct keel_packet *packet);
/* These two are for keel_packet_create(). The second returns false without memory. */
bool keel_packet_progress(struct keel_pending *pending, enum keel_pending_class class);
bool keel_packet_find_storage(struct keel_packet *packet);
/* NULL if the entry is an operation's. */
struct keel_packet *keel_pending_as_packet(struct keel_pending *pending);

/*
 * These put an entry at the back or the front of a class, even if it is queued already. It is
 * posted by a task at the end of the poll, or by keel_link_progress().
 */
void keel_link_queue(struct keel_link *link, struct keel_pending *pending,
		     enum keel_pending_class class);
void keel_link_queue_first(struct keel_link *link, struct keel_pending *pending,
			   enum keel_pending_class class);
/*
 * Queues a transmit operation of the application's in the ordered class. It is posted at once,
 * unless `more` is to share the doorbell.
 */
void keel_link_submit(struct keel_link *link, struct keel_pending *pending, bool more);
/* Queues a control packet, whose body the caller then fills in. NULL ends the session. */
struct keel_packet *keel_link_send_control(struct keel_link *link, struct keel_header header,
					   size_t body_len, unsigned int flags);

/* Posts what can be posted: now, or at the end of the poll. */
void keel_link_progress(struct keel_link *link);
void keel_link_wake(struct keel_link *link);

/* For a `progress` callback. False if the work must wait, and is still the caller's. */
bool keel_link_post_packet(struct keel_link *link, struct keel_packet *packet);
bool keel_link_post_rdma(struct keel_link *link, struct keel_tx *tx);
/* The same for a packet that can be made again. */
bool keel_link_post_or_free(struct keel_link *link, struct keel_packet *packet);
/* Has the connection manager replace the connection. */
void keel_link_fail(struct keel_link *link, int cause);
/* Has the connection manager end the session. Returns false, for a `progress` callback. */
bool keel_link_end(struct keel_link *link, int cause);
/* Whether there is room and a credit for a packet. */
bool keel_link_can_post(const struct keel_link *link);

/* Has the adapter check that the peer's is still there, unless `keepalive_out` is set. */
void keel_link_keepalive(struct keel_link *link);

/* Asks for an ack, unless a request is already due. */
void keel_link_request_ack(struct keel_link *link);
/*
 * Prepares to end a connection that works, with no write in doubt: both sides stop posting writes,
 * and send a packet behind the last. Does nothing if that is under way.
 */
void keel_link_quiesce(struct keel_link *link);

/* Runs the task when some resource has been released, in this endpoint or in any other. */
void keel_link_wait_for_resources(struct keel_link_group *group, struct keel_task *task);

void keel_link_wake_first_waiters(struct keel_link_group *group);

/* After a resource has been released. */
static inline void keel_link_wake_waiters(struct keel_link_group *group)
{
	if (unlikely(!keel_list_empty(&group->waiters)))
		keel_link_wake_first_waiters(group);
}

/* For a `progress` callback: moves its entry to the back of another class. */
static inline void keel_link_move(struct keel_link *link, struct keel_pending *pending,
				  enum keel_pending_class class)
{
	keel_list_move(&link->pending[class], &pending->node);
}

/* Does nothing if the entry is not queued. */
static inline void keel_link_dequeue(struct keel_link *link, struct keel_pending *pending)
{
	if (keel_list_empty(&pending->node))
		return;
	keel_list_detach(&pending->node);
	link->pending_count--;
	link->submitted_count -= pending->is_submitted;
}

static inline struct keel_link *keel_link_of(struct keel_channel *channel)
{
	return keel_container_of(channel, struct keel_link, primary);
}

static inline struct keel_auto_progress *keel_link_auto_progress(const struct keel_link *link)
{
	return keel_auto_progress_of(link->group->rc.poller);
}

/* Whether it holds a bounce buffer, or memory on the heap. */
static inline bool keel_packet_has_storage(const struct keel_packet *packet)
{
	return packet->tx.wr.storage || packet->tx.wr.data != packet->bytes;
}

static inline void keel_packet_free(struct keel_packet *packet)
{
	if (unlikely(keel_packet_has_storage(packet)))
		keel_packet_free_storage(packet);
	keel_pool_put(&keel_link_of(packet->tx.wr.channel)->group->packets, packet);
}

/* Registers memory on the adapter of the present connection. */
static inline struct keel_reg_ctx *keel_link_reg_ctx(const struct keel_link *link)
{
	return link->primary.iface->reg_ctx;
}

/* The packets on the wire that a work request takes. A read takes those of its response. */
static inline uint32_t keel_link_wire_packets(const struct keel_link *link,
					      const struct keel_wr *wr)
{
	return wr->len > link->psn.mtu ? (wr->len - 1) / link->psn.mtu + 1 : 1;
}

static inline uint32_t keel_link_next_psn(const struct keel_link *link)
{
	return (uint32_t)link->tx_seq + link->psn.offset;
}

static inline bool keel_link_is_up(const struct keel_link *link)
{
	return link->primary.state == KEEL_CHANNEL_READY;
}

/* The sequence number of the newest packet that the peer has acknowledged. */
static inline uint64_t keel_link_acked(const struct keel_link *link)
{
	uint64_t acked = keel_widen_ack(link->peer_ack, link->tx_seq);

	/* The fast path stores an ack unchecked. One for a packet never sent covers nothing. */
	return acked <= link->tx_seq ? acked : 0;
}

/* Whether the peer has acknowledged every packet that a fence would have to wait for. */
static inline bool keel_link_is_acked(const struct keel_link *link)
{
	return keel_link_acked(link) == link->tx_seq || link->fence_exempt_seq == link->tx_seq;
}

static inline bool keel_link_is_shm(const struct keel_link *link)
{
	return keel_channel_is_shm(&link->primary);
}

/* While it is held, every send takes the general path. */
static inline void keel_link_hold_fast_path(struct keel_link *link, bool held)
{
	link->fast_path_held = held;
	if (held)
		link->fast_limit = 0;
}

/* For work that a packet from the peer has finished. */
static inline void keel_link_note_progress(struct keel_link *link)
{
	link->progress_count++;
}

KEEL_INLINE void keel_packet_init(struct keel_packet *packet, struct keel_link *link,
				  const struct keel_tx_ops *ops, unsigned int flags, size_t size)
{
	struct keel_wr *wr = &packet->tx.wr;

	wr->channel = &link->primary;
	wr->data = packet->bytes;
	wr->len = size;
	wr->opcode = KEEL_WR_SEND;
	wr->storage = KEEL_WR_UNREGISTERED;
	wr->flags = flags & (KEEL_WR_SIGNALED | KEEL_WR_SOLICITED);
	packet->tx.ops = ops;
	packet->tx.flags = flags;
}

/* The fast path leaves this out, so it comes before such a packet is queued. */
static inline void keel_packet_init_pending(struct keel_packet *packet)
{
	keel_list_init(&packet->pending.node);
	packet->pending.progress = keel_packet_progress;
}

/* A packet of `size` bytes that begins with `header`. NULL without memory. */
static inline struct keel_packet *keel_packet_create(struct keel_link *link,
						     const struct keel_tx_ops *ops,
						     unsigned int flags, struct keel_header header,
						     size_t size)
{
	struct keel_packet *packet = keel_pool_get(&link->group->packets);

	if (unlikely(!packet))
		return NULL;
	keel_packet_init(packet, link, ops, flags, size);
	packet->tx.seq = 0;
	keel_packet_init_pending(packet);
	if (size > KEEL_PACKET_EMBEDDED && !keel_packet_find_storage(packet)) {
		keel_packet_free(packet);
		return NULL;
	}
	*keel_packet_header(packet) = header;
	return packet;
}

/* A control packet, whose body the caller fills in before it is queued. NULL ends the session. */
static inline struct keel_packet *keel_link_create_control(struct keel_link *link,
							   struct keel_header header,
							   size_t body_len, unsigned int flags)
{
	struct keel_packet *packet =
		keel_packet_create(link, &keel_packet_unreported, flags | KEEL_TX_CONTROL, header,
				   sizeof(header) + body_len);

	if (unlikely(!packet))
		keel_link_end(link, KEEL_CAUSE_NO_MEMORY);
	return packet;
}

/* Gives work that is posted its sequence number, and its `packets` on the wire their PSNs. */
KEEL_INLINE void keel_link_number(struct keel_link *link, struct keel_tx *tx,
				  enum keel_wr_opcode opcode, uint32_t packets)
{
	tx->seq = link->tx_seq + 1;
	tx->psn = keel_link_next_psn(link);
	/* A packet's first PSN is counted by `tx_seq`, which is all that its fast path needs. */
	link->psn.offset += packets - (opcode == KEEL_WR_SEND);
}

KEEL_INLINE void keel_link_init_rdma(struct keel_link *link, struct keel_tx *tx)
{
	tx->wr.channel = &link->primary;
	tx->wr.flags = KEEL_WR_SIGNALED;
	tx->refusal = KEEL_CAUSE_NONE;
	tx->landed = 0;
}

/* For a write that is posted, whose completion does not show that the peer's CPU can see it. */
static inline void keel_link_await_delivery(struct keel_link *link, struct keel_tx *tx)
{
	tx->flags |= KEEL_TX_NEEDS_ACK;
	link->flow.due |=
		link->primary.caps & KEEL_CHANNEL_READ_FLUSHES ? KEEL_DUE_FLUSH : KEEL_DUE_ACK_REQ;
}

/* For a packet that has been copied once more. */
static inline void keel_link_count_copy(const struct keel_link *link,
					const struct keel_packet *packet)
{
	if (packet->tx.flags & KEEL_TX_MESSAGE)
		link->group->totals->bytes_copied += keel_packet_payload_len(packet);
}

#endif
