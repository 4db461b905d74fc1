/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Work that is posted at once, with a doorbell of its own. That takes a link that is up, has
 * nothing pending, and keeps no account of credits: keel_link_progress() says so in `fast_limit`.
 */
#ifndef KEEL_LINK_FAST_H
#define KEEL_LINK_FAST_H

#include "link/link.h"

/* Posts a control packet at once if it can, and otherwise queues it. */
void keel_link_post_control(struct keel_link *link, struct keel_packet *packet);

/*
 * These are for a caller that has seen keel_link_can_post_now(). Either may lack a bounce buffer,
 * and then returns false. The packet binds no window, and the write or read is not empty.
 */
bool keel_link_try_packet(struct keel_link *link, struct keel_packet *packet);
bool keel_link_try_rdma(struct keel_link *link, struct keel_tx *tx);
/* The same for an embedded packet that binds one, and whose completion nobody awaits. */
bool keel_link_try_binding_packet(struct keel_link *link, struct keel_packet *packet);

/* Whether the adapter can take work at once. */
static inline bool keel_link_can_post_now(const struct keel_link *link)
{
	return link->fast_limit && keel_rc_can_post_now(&link->rc);
}

/* A task may have work that FI_MORE has deferred, which only the general path lets out. */
static inline bool keel_link_group_has_tasks(const struct keel_link_group *group)
{
	return !keel_list_empty(&group->rc.poller->tasks);
}

/* For a call of the application's: whether `len` bytes behind the header's struct can go inline. */
static inline bool keel_link_can_send_fast(const struct keel_link_group *group,
					   const struct keel_link *link, size_t len)
{
	return len < link->fast_limit && keel_rc_can_post_now(&link->rc) && group->packets.free &&
	       !keel_link_group_has_tasks(group);
}

/* The same for shared memory, but for the room, which keel_shm_reserve() finds. */
static inline bool keel_link_can_send_in_place(const struct keel_link_group *group,
					       const struct keel_link *link, size_t len)
{
	return len < link->fast_limit && keel_link_is_shm(link) &&
	       !keel_link_group_has_tasks(group);
}

/* Sends a packet that the caller has written in place. It returns as keel_shm_commit() does. */
KEEL_INLINE bool keel_link_try_commit(struct keel_link *link, struct keel_shm_room room,
				      size_t size)
{
	((struct keel_header *)room.record->bytes)->ack = htole32((uint32_t)link->rx_seq);
	link->tx_seq++;
	return keel_shm_commit(&link->shm, size);
}

/* For a room from keel_shm_reserve(). */
KEEL_INLINE void keel_link_commit(struct keel_link *link, struct keel_shm_room room,
				  size_t header_len, size_t payload_len)
{
	keel_shm_describe(&link->shm, room, header_len, payload_len, 0);
	if (!keel_link_try_commit(link, room, header_len + payload_len))
		keel_shm_ring_peer(&link->shm, KEEL_SHM_WAKE_SLEEPER);
}

/*
 * Posts as keel_rc_post_now() does. `flags` has the packet's KEEL_TX_SIGNALED and KEEL_TX_URGENT.
 * One that is embedded and not signalled may be freed with no call of its `ops`.
 */
KEEL_INLINE int keel_link_post_fast(enum keel_dp_kind kind, struct keel_link *link,
				    struct keel_packet *packet, unsigned int flags, size_t size,
				    enum keel_wr_storage storage)
{
	bool is_embedded = storage == KEEL_WR_UNREGISTERED;
	struct keel_header *header = is_embedded ? &packet->header : keel_packet_header(packet);

	packet->tx.seq = ++link->tx_seq;
	header->ack = htole32((uint32_t)link->rx_seq);
	if (!is_embedded)
		link->psn.offset += keel_link_wire_packets(link, &packet->tx.wr) - 1;
	if (!is_embedded || (flags & KEEL_TX_SIGNALED))
		link->last_callback_seq = packet->tx.seq;
	return keel_rc_post_now(kind, &link->rc, &packet->tx.wr,
				&(struct keel_rc_post){ .opcode = KEEL_WR_SEND,
							.signal = flags & KEEL_TX_SIGNALED
									  ? KEEL_SIGNAL_SHARED
									  : KEEL_SIGNAL_RARELY,
							.flags = flags & KEEL_TX_URGENT,
							.storage = storage,
							.data = header,
							.len = size });
}

/* The same for any link. False, with nothing done, unless the packet can go inline at once. */
KEEL_INLINE bool keel_link_try_inline(struct keel_link *link, struct keel_packet *packet,
				      unsigned int flags)
{
	size_t size = packet->tx.wr.len;
	int error;

	if (size - sizeof(packet->header) >= link->fast_limit || !keel_rc_can_post_now(&link->rc))
		return false;
	error = keel_link_post_fast(link->rc.qp.kind, link, packet, flags, size,
				    KEEL_WR_UNREGISTERED);
	if (unlikely(error))
		keel_rc_handle_post_error(&link->rc, error);
	return true;
}

/*
 * The same for a write or a read, after keel_link_init_rdma(). No MTU is shorter than
 * KEEL_PACKET_EMBEDDED.
 */
KEEL_INLINE int keel_link_post_fast_rdma(enum keel_dp_kind kind, struct keel_link *link,
					 struct keel_tx *tx, const struct keel_rc_post *post)
{
	keel_link_number(link, tx, post->opcode,
			 post->len <= KEEL_PACKET_EMBEDDED ? 1
							   : keel_link_wire_packets(link, &tx->wr));
	link->last_callback_seq = tx->seq;
	keel_forget_loads();
	return keel_rc_post_now(kind, &link->rc, &tx->wr, post);
}

#endif
