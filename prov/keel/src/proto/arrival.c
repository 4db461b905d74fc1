/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/arrival.h"

#include <limits.h>

#include "nic/cause.h"
#include "proto/atomic.h"
#include "proto/fetch.h"
#include "proto/keys.h"
#include "proto/offer.h"
#include "proto/target.h"
#include "proto/unexpected.h"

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
	keel_pool_put(&engine->queue->receives, recv);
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
	case KEEL_OP_HOLD:
		valid = !len;
		if (valid)
			keel_unexpected_handle_hold(link, header);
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

KEEL_INLINE void count_message(struct keel_link *link, const struct keel_header *header)
{
	link->received++;
	link->peer_received = le32toh(header->received);
}

KEEL_INLINE int take_message(struct keel_engine *engine, struct keel_link *link,
			     const struct keel_header *header, size_t size)
{
	size_t len = size - sizeof(*header);

	if (unlikely(size < sizeof(*header)))
		return KEEL_CAUSE_PROTOCOL;
	count_message(link, header);
	/* Whatever that causes to be sent leaves after the poll, when the message is in place. */
	if (unlikely(link->attentive || (header->flags & KEEL_HEADER_WANTS_ACK)))
		keel_link_attend(link, header->flags);
	if (likely(header->op == KEEL_OP_EAGER))
		return take_eager(engine, link, header, len);
	return take_control(link, header, len);
}

static KEEL_NOINLINE void handle_any(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_buffer *buffer = keel_container_of(work, struct keel_buffer, work);
	struct keel_lane *lane = buffer->owner;
	struct keel_hash_node *node = keel_hash_find(&lane->links, wc->qp_num);
	struct keel_link *link = node ? keel_container_of(node, struct keel_link, by_qp_num) : NULL;

	if (likely(link && wc->status == IBV_WC_SUCCESS)) {
		int cause;

		if (lane->inbox.srq)
			keel_shortcuts_put(&lane->shortcuts, wc->qp_num, link);
		cause = take_message(lane->engine, link, keel_buffer_data(buffer), wc->byte_len);
		if (unlikely(cause))
			link->ops->ended(link, cause);
	} else if (link) {
		link->ops->failed(link, (int)wc->status);
	}
	if (likely(lane->inbox.srq))
		keel_inbox_recycle(&lane->inbox, buffer);
	else if (link && wc->status == IBV_WC_SUCCESS && !link->qp.retiring &&
		 keel_inbox_repost(link->qp.verbs, buffer))
		link->ops->failed(link, keel_qp_refuses_late_work(&link->qp) ? IBV_WC_WR_FLUSH_ERR
									     : KEEL_CAUSE_DEVICE);
}

/*
 * The rest is the express way: an eager message on a link that needs no attention, for a posted
 * receive, while a reader waits with tagged entries. It changes nothing until all that is known,
 * so any step can hand over to handle_any(). Its only calls are tail calls.
 */
struct express {
	struct keel_buffer *buffer;
	struct keel_lane *lane;
	struct keel_engine *engine;
	const struct keel_header *header;
	struct keel_link *link;
	struct keel_cq *cq;
	size_t len;
};

KEEL_INLINE struct express express_of(struct keel_work *work)
{
	struct keel_buffer *buffer = keel_container_of(work, struct keel_buffer, work);
	struct keel_lane *lane = buffer->owner;

	return (struct express){ buffer, lane, lane->engine, .header = keel_buffer_data(buffer) };
}

/* Fills in the rest. False if the link, the length or the reader rules the express way out. */
KEEL_INLINE bool admit(struct express *express, const struct ibv_wc *wc)
{
	const struct keel_shortcuts *shortcuts = &express->lane->shortcuts;

	if (!keel_shortcuts_have(shortcuts, wc->qp_num))
		return false;
	express->link = keel_shortcuts_get(shortcuts, wc->qp_num);
	express->cq = express->engine->ep->direct_cq;
	return !express->link->attentive && keel_cq_has_direct_tagged(express->cq) &&
	       !__builtin_sub_overflow((size_t)wc->byte_len, sizeof(struct keel_header),
				       &express->len);
}

KEEL_INLINE void report(const struct express *express, void *context, void *buf)
{
	static const uint64_t entry_flags[] = {
		[0] = FI_RECV | FI_MSG,
		[KEEL_HEADER_DATA] = FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA,
		[KEEL_HEADER_TAGGED] = FI_RECV | FI_TAGGED,
		[KEEL_HEADER_TAGGED | KEEL_HEADER_DATA] = FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA,
	};
	struct fi_cq_tagged_entry *entry = keel_cq_take_direct_tagged(express->cq);

	entry->op_context = context;
	entry->buf = buf;
	entry->flags = entry_flags[express->header->flags];
	entry->len = express->len;
	entry->data = le64toh(express->header->data);
	entry->tag = le64toh(express->header->tag);
}

static KEEL_NOINLINE void copy_and_post_spent(void *to, const void *from, size_t len,
					      struct keel_inbox *inbox)
{
	keel_copy(to, from, len);
	keel_inbox_post_spent(inbox);
}

KEEL_INLINE void deliver(const struct express *express, void *context, void *buf)
{
	struct keel_inbox *inbox = &express->lane->inbox;

	count_message(express->link, express->header);
	report(express, context, buf);
	keel_engine_count_copy(express->engine, express->len);
	if (unlikely(keel_inbox_spend(inbox, express->buffer)))
		copy_and_post_spent(buf, express->header + 1, express->len, inbox);
	else
		keel_copy(buf, express->header + 1, express->len);
}

/* The receive that the hash table has for the message, if that is all there is to matching. */
KEEL_INLINE struct keel_recv *find_plain_recv(const struct keel_match *match,
					      const struct express *express)
{
	struct keel_recv *recv;

	if (!keel_list_empty(&match->wildcards))
		return NULL;
	recv = keel_recv_of(keel_match_find_hashed(match, le64toh(express->header->tag),
						   express->link->origin));
	if (!recv || (recv->slot.flags & (FI_COMPLETION | FI_MULTI_RECV)) != FI_COMPLETION ||
	    express->len > recv->slot.iov[0].iov_len)
		return NULL;
	return recv;
}

/* For a tagged message, when the lone receive is not a tagged one. */
static KEEL_NOINLINE void handle_tagged(struct keel_work *work, const struct ibv_wc *wc)
{
	struct express express = express_of(work);
	struct keel_recv_queue *queue = &express.engine->recv_queue;
	struct keel_match *match = &queue->match[true];
	struct keel_recv *recv = admit(&express, wc) ? find_plain_recv(match, &express) : NULL;
	void *context, *buf;

	if (unlikely(!recv)) {
		handle_any(work, wc);
		return;
	}
	keel_forget_loads();
	keel_match_unpost(match, &recv->posted);
	context = recv->slot.context;
	buf = recv->slot.iov[0].iov_base;
	keel_pool_put(&queue->receives, recv);
	deliver(&express, context, buf);
}

KEEL_INLINE bool fits_lone(const struct keel_lone_recv *lone, const struct express *express)
{
	return express->len <= lone->len &&
	       keel_pattern_fits(&lone->pattern, le64toh(express->header->tag),
				 express->link->origin);
}

void keel_arrival_handle(struct keel_work *work, const struct ibv_wc *wc)
{
	struct express express = express_of(work);
	struct keel_lone_recv *lone = &express.engine->recv_queue.lone;

	if (likely(wc->status == IBV_WC_SUCCESS)) {
		uint16_t kind = keel_header_kind(express.header);

		if (kind == lone->takes) {
			if (likely(admit(&express, wc) && fits_lone(lone, &express))) {
				keel_forget_loads();
				lone->takes = 0;
				deliver(&express, lone->context, lone->buf);
				return;
			}
		} else if (kind == keel_eager_kind(true)) {
			handle_tagged(work, wc);
			return;
		}
	}
	handle_any(work, wc);
}
