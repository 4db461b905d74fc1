/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/send.h"

#include "core/trigger.h"
#include "proto/rndv_send.h"
#include "proto/stall.h"
#include "util/clock.h"

/* What may be held for one peer beyond what was held when it last stood still. */
#define HELD_STEP (16 * KEEL_MIB)
/* A peer that has taken nothing for so long may be waiting for a later message. */
#define STANDSTILL KEEL_SECOND

KEEL_INLINE void finish_eager(struct keel_packet *packet, int cause)
{
	struct keel_engine *engine = keel_remote_of(keel_link_of(packet->tx.wr.channel))->engine;

	keel_pool_put(&engine->links.packets, packet);
	keel_ep_finish_tx(engine->ep, packet->context, packet->op_flags | FI_SEND, cause);
}

static KEEL_NOINLINE void complete_any_eager(struct keel_packet *packet, int cause)
{
	keel_packet_free_storage(packet);
	finish_eager(packet, cause);
}

static void complete_eager(struct keel_tx *tx, int cause)
{
	struct keel_packet *packet = keel_packet_of(tx);

	if (unlikely(cause || keel_packet_has_storage(packet))) {
		if (cause || tx->wr.storage != KEEL_WR_IN_BOUNCE) {
			complete_any_eager(packet, cause);
			return;
		}
		keel_buffers_put(tx->wr.bounce->owner, tx->wr.bounce);
	}
	finish_eager(packet, KEEL_CAUSE_NONE);
}

/* With no counter, an awaited send is one that has FI_COMPLETION. */
static struct keel_tx *complete_eager_run(struct keel_tx *first, const struct keel_tx *end)
{
	struct keel_engine *engine = keel_remote_of(keel_link_of(first->wr.channel))->engine;
	struct keel_cq *cq = engine->ep->tx.cq;
	struct keel_tx *tx = first, *last = NULL;
	struct keel_cq_cursor cursor;

	if (!cq || engine->ep->send_cntr)
		return first;
	for (cursor = keel_cq_begin_run(cq);
	     tx != end && cursor.room && tx->ops == &keel_eager_ops &&
	     tx->flags == (KEEL_TX_MESSAGE | KEEL_TX_SIGNALED);
	     last = tx, tx = keel_tx_of(tx->wr.node.next)) {
		const struct keel_packet *packet = keel_packet_of(tx);

		if (unlikely(keel_packet_has_storage(packet))) {
			if (tx->wr.storage != KEEL_WR_IN_BOUNCE)
				break;
			keel_buffers_put(tx->wr.bounce->owner, tx->wr.bounce);
		}
		keel_cq_write_run(&cursor, &(struct fi_cq_tagged_entry){
						   packet->context, .flags = packet->op_flags &
									     KEEL_TX_ENTRY_FLAGS });
	}
	keel_cq_end_run(cq, cursor);
	if (last)
		keel_pool_put_chain(&engine->links.packets, first, last);
	return tx;
}

const struct keel_tx_ops keel_eager_ops = { .complete = complete_eager,
					    .complete_run = complete_eager_run };

static void complete_deferred_work(struct keel_tx *tx, int cause)
{
	struct keel_packet *packet = keel_packet_of(tx);
	const struct keel_report report = { .entry.op_context = packet->context,
					    .op_flags = packet->op_flags,
					    .cause = cause };
	struct keel_ep *ep = keel_remote_of(keel_link_of(tx->wr.channel))->engine->ep;

	keel_packet_free(packet);
	keel_deferred_report(ep, &report);
}

static size_t cost_of_holding(const struct keel_packet *packet)
{
	return sizeof(*packet) + KEEL_OP_SIZE + packet->tx.wr.len;
}

static bool is_awaited(const struct keel_packet *packet)
{
	return packet->tx.flags & KEEL_TX_SIGNALED;
}

static void complete_held(struct keel_packet *packet, int cause)
{
	struct keel_link *link = keel_link_of(packet->tx.wr.channel);
	struct keel_held *held = &keel_remote_of(link)->held;

	held->awaited -= is_awaited(packet);
	if (link->pending_count)
		keel_link_wake(link);
	held->bytes -= cost_of_holding(packet);
	held->limit = keel_min(held->limit, held->bytes + HELD_STEP);
	held->taken++;
	packet->tx.ops->complete(&packet->tx, cause);
}

bool keel_send_hold(struct keel_link *link, struct keel_packet *packet)
{
	struct keel_remote *remote = keel_remote_of(link);

	if (!keel_packet_release_bounce(packet) ||
	    !keel_rndv_send_packet(remote, packet, complete_held))
		return keel_link_end(link, KEEL_CAUSE_NO_MEMORY);
	remote->held.bytes += cost_of_holding(packet);
	remote->held.awaited += is_awaited(packet);
	return true;
}

/*
 * A receiver that is only slow holds its sender back, which bounds the memory here. One that has
 * stood still does not, because what it waits for may be the very next message.
 */
static KEEL_NOINLINE bool must_wait_for_receiver(struct keel_remote *remote)
{
	struct keel_held *held = &remote->held;
	uint32_t progress = remote->link.flow.pauses_repeated + held->taken;
	uint64_t now;

	if (held->bytes < held->limit)
		return false;
	now = keel_now();
	if (progress != held->progress_seen) {
		held->progress_seen = progress;
		held->progress_seen_at = now;
	}
	if (held->bytes >= HELD_STEP && now - held->progress_seen_at < STANDSTILL)
		return true;
	held->limit = held->bytes + HELD_STEP;
	return false;
}

/* The caller copies the payload. NULL without memory. */
KEEL_INLINE struct keel_packet *create_eager(struct keel_remote *remote, size_t len, uint64_t tag,
					     uint64_t data, void *context, uint64_t flags,
					     unsigned int tx_flags)
{
	const struct keel_header header = { KEEL_PKT_EAGER, .arg = htole64(tag) };
	struct keel_packet *packet = keel_op_create_packet(
		remote, &keel_eager_ops, keel_eager_tx_flags(remote->engine->ep, flags) | tx_flags,
		header, flags, data, len);

	if (unlikely(!packet))
		return NULL;
	packet->context = context;
	packet->op_flags = flags;
	keel_engine_count_copy(remote->engine, len);
	return packet;
}

int keel_send_now(struct keel_remote *remote, const void *buf, size_t len, uint64_t tag,
		  uint64_t data, void *context, uint64_t flags)
{
	struct keel_packet *packet = create_eager(remote, len, tag, data, context, flags, 0);

	if (unlikely(!packet))
		return -FI_ENOMEM;
	keel_copy(keel_packet_body(packet), buf, len);
	if ((packet->tx.flags & KEEL_TX_NEEDS_ACK ||
	     !keel_link_try_inline(&remote->link, packet, packet->tx.flags & KEEL_TX_SIGNALED)) &&
	    unlikely(!keel_link_try_packet(&remote->link, packet)))
		keel_link_submit(&remote->link, &packet->pending, false);
	return 0;
}

static struct keel_described vector_of(const struct fi_msg_tagged *msg)
{
	return (struct keel_described){ msg->msg_iov, msg->desc, msg->iov_count };
}

static int send_eager(struct keel_remote *remote, const struct fi_msg_tagged *msg, size_t len,
		      uint64_t flags, unsigned int tx_flags)
{
	static const struct keel_tx_ops deferred_work_ops = { .complete = complete_deferred_work };
	struct keel_packet *packet = create_eager(remote, len, msg->tag, msg->data, msg->context,
						  flags & ~KEEL_ON_DEVICE, tx_flags);
	int ret = 0;

	if (!packet)
		return -FI_ENOMEM;
	if (flags & FI_TRIGGER)
		packet->tx.ops = &deferred_work_ops;
	if (likely(!(flags & KEEL_ON_DEVICE)))
		keel_iov_gather(keel_packet_body(packet), msg->msg_iov, msg->iov_count, 0, len);
	else
		ret = keel_stall_gather(remote->engine, keel_packet_body(packet), vector_of(msg),
					len);
	if (unlikely(ret)) {
		keel_packet_free(packet);
		return ret;
	}
	keel_link_submit(&remote->link, &packet->pending, flags & FI_MORE);
	return 0;
}

ssize_t keel_send_start(struct keel_remote *remote, const struct fi_msg_tagged *msg, uint64_t flags)
{
	ssize_t len = keel_iov_check(msg->msg_iov, msg->iov_count, KEEL_IOV_LIMIT);
	size_t eager_size = remote->eager_size;

	if (len < 0)
		return len;
	if (keel_names_device(remote->engine->ep->worker, msg->desc, msg->iov_count) &&
	    keel_hmem_check(remote->engine->ep->worker, vector_of(msg), &flags))
		return -FI_EINVAL;
	/* A peer that is away may come back restarted, with a smaller limit. */
	if (unlikely(!keel_link_is_up(&remote->link)))
		eager_size = keel_min(eager_size, KEEL_INJECT_SIZE);
	if (flags & FI_INJECT) {
		/* To wait for the match, keel would have to keep the buffer. */
		if (flags & FI_MATCH_COMPLETE)
			return -FI_EBADFLAGS;
		if ((size_t)len > remote->engine->inject_size)
			return -FI_EMSGSIZE;
	} else if ((size_t)len > eager_size || (flags & (FI_MATCH_COMPLETE | KEEL_ON_DEVICE))) {
		return keel_rndv_send_start(remote, msg, len, flags);
	}
	if (unlikely(remote->link.flow.pause) && !(flags & KEEL_TRIGGERED) &&
	    must_wait_for_receiver(remote))
		return -FI_EAGAIN;
	return send_eager(remote, msg, len, flags,
			  (size_t)len > keel_max(eager_size, KEEL_INJECT_SIZE) ? KEEL_TX_OVERSIZED
									       : 0);
}
