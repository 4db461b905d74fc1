/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/arrival.h"

#include <limits.h>

#include "nic/cause.h"
#include "proto/atomic.h"
#include "proto/fetch.h"
#include "proto/keys.h"
#include "proto/offer.h"
#include "proto/target.h"

static struct keel_recv *find_recv(struct keel_match *match, const struct keel_link *link,
				   const struct keel_header *header)
{
	return keel_recv_of(keel_match_find_posted(match, le64toh(header->tag), link->origin));
}

/* The handlers return an enum keel_cause that ends the session. */
KEEL_INLINE int take_eager(struct keel_engine *engine, struct keel_link *link,
			   const struct keel_header *header, size_t len)
{
	struct keel_match *match = keel_recv_match(engine, header->flags & KEEL_HEADER_TAGGED);
	struct keel_recv *recv = find_recv(match, link, header);
	struct keel_envelope envelope;
	struct fi_cq_tagged_entry entry;

	if (unlikely(!recv || (recv->slot.flags & FI_MULTI_RECV) ||
		     len > recv->slot.iov[0].iov_len))
		return keel_recv_deliver(link, header, recv, header + 1, len, false)
			       ? KEEL_CAUSE_NONE
			       : KEEL_CAUSE_NO_MEMORY;

	keel_match_unpost(match, &recv->posted);
	keel_copy(recv->slot.iov[0].iov_base, header + 1, len);
	keel_engine_count_copy(engine, len);
	envelope = keel_envelope_of(link, header, len);
	entry = keel_slot_entry(&recv->slot, &envelope);
	keel_ep_finish_rx(engine->ep, &entry, link->origin->addr, recv->slot.flags);
	keel_pool_put(&engine->recv_queue.receives, recv);
	return KEEL_CAUSE_NONE;
}

static int take_announcement(struct keel_link *link, const struct keel_header *header,
			     const struct keel_rendezvous *body)
{
	struct keel_match *match =
		keel_recv_match(link->engine, header->flags & KEEL_HEADER_TAGGED);
	const struct keel_announcement announcement = { *body, link, link->generation,
							link->windows_ended };

	if (body->position > SSIZE_MAX)
		return KEEL_CAUSE_PROTOCOL;
	if (!keel_recv_deliver(link, header, find_recv(match, link, header), &announcement,
			       body->position, true))
		return KEEL_CAUSE_NO_MEMORY;
	return KEEL_CAUSE_NONE;
}

static int take_rendezvous(struct keel_link *link, const struct keel_header *header)
{
	const struct keel_rendezvous body = keel_rendezvous_swap((const void *)(header + 1));
	bool valid = false;

	if (header->op == KEEL_OP_ANNOUNCE)
		return take_announcement(link, header, &body);
	if (header->op == KEEL_OP_REQUEST)
		valid = keel_offer_handle_request(link, &body);
	else if (header->op == KEEL_OP_WINDOW)
		valid = keel_fetch_handle_window(link, &body);
	else if (header->op == KEEL_OP_DONE)
		valid = keel_offer_handle_done(link, &body);
	return valid ? KEEL_CAUSE_NONE : KEEL_CAUSE_PROTOCOL;
}

static KEEL_NOINLINE int take_control(struct keel_link *link, const struct keel_header *header,
				      size_t len)
{
	bool valid;

	switch (header->op) {
	case KEEL_OP_ACK:
		valid = !len;
		break;
	case KEEL_OP_GOODBYE:
		return len ? KEEL_CAUSE_PROTOCOL : KEEL_CAUSE_PEER_CLOSED;
	case KEEL_OP_WRITTEN:
	case KEEL_OP_WAS_READ:
		valid = keel_target_handle_notice(link, header, len);
		break;
	case KEEL_OP_ATOMIC:
		valid = keel_target_handle_atomic(link, header, len);
		break;
	case KEEL_OP_RESULT:
		valid = keel_atomic_handle_result(link, header, len);
		break;
	case KEEL_OP_RAILS:
		valid = link->ops->told_rails(link, header + 1, len);
		break;
	case KEEL_OP_ASK_KEY:
		valid = !len;
		if (valid)
			keel_keys_handle_question(link, header);
		break;
	case KEEL_OP_KEY:
		valid = !len && keel_keys_handle_answer(link, header);
		break;
	default:
		return len == sizeof(struct keel_rendezvous) ? take_rendezvous(link, header)
							     : KEEL_CAUSE_PROTOCOL;
	}
	return valid ? KEEL_CAUSE_NONE : KEEL_CAUSE_PROTOCOL;
}

KEEL_INLINE int take_message(struct keel_engine *engine, struct keel_link *link,
			     const struct keel_header *header, size_t size)
{
	size_t len = size - sizeof(*header);

	if (unlikely(size < sizeof(*header)))
		return KEEL_CAUSE_PROTOCOL;
	link->received++;
	link->peer_received = le32toh(header->received);
	/* Whatever that causes to be sent leaves after the poll, when the message is in place. */
	if (unlikely(link->attentive || (header->flags & KEEL_HEADER_WANTS_ACK)))
		keel_link_attend(link, header->flags);
	if (likely(header->op == KEEL_OP_EAGER))
		return take_eager(engine, link, header, len);
	return take_control(link, header, len);
}

void keel_arrival_handle(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_buffer *buffer = keel_container_of(work, struct keel_buffer, work);
	struct keel_lane *lane = buffer->owner;
	struct keel_hash_node *node = keel_hash_find(&lane->links, wc->qp_num);
	struct keel_link *link = node ? keel_container_of(node, struct keel_link, by_qp_num) : NULL;

	if (likely(link && wc->status == IBV_WC_SUCCESS)) {
		int cause =
			take_message(lane->engine, link, keel_buffer_data(buffer), wc->byte_len);

		if (unlikely(cause))
			link->ops->ended(link, cause);
	} else if (link) {
		link->ops->failed(link, (int)wc->status);
	}
	if (likely(lane->inbox.srq))
		keel_inbox_recycle(&lane->inbox, buffer);
	else if (link && wc->status == IBV_WC_SUCCESS && !link->qp.retiring &&
		 keel_inbox_repost(link->qp.verbs, buffer))
		link->ops->failed(link, KEEL_CAUSE_DEVICE);
}
