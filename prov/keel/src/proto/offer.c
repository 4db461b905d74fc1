/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/offer.h"

#include "nic/cause.h"
#include "proto/fence.h"

/* Each further window costs a round trip, and pinning a larger one would stall the caller. */
#define WINDOW_SIZE (64 * KEEL_MIB)

static struct keel_offer *find(struct keel_link *link, uint64_t id)
{
	struct keel_hash_node *node = keel_hash_find(&link->engine->offers_by_id, id);
	struct keel_offer *offer = node ? keel_container_of(node, struct keel_offer, by_id) : NULL;

	return offer && offer->link == link ? offer : NULL;
}

static void close_window(struct keel_offer *offer)
{
	keel_reg_put(&offer->window);
	keel_engine_relieve(offer->link->engine);
}

void keel_offer_close_windows(struct keel_link *link)
{
	struct keel_offer *offer;

	keel_list_for_each(offer, &link->offers, node)
		close_window(offer);
}

static void finish(struct keel_offer *offer, int cause)
{
	struct keel_engine *engine = offer->link->engine;

	keel_task_cancel(&offer->answer);
	close_window(offer);
	keel_hash_remove(&engine->offers_by_id, &offer->by_id);
	keel_list_remove(&offer->node);
	keel_engine_count_zero_copy(engine, cause ? 0 : offer->len);
	keel_fence_note_done(offer->link);
	keel_ep_finish_tx(engine->ep, offer->context, offer->flags, cause);
	keel_pool_put(&engine->offers, offer);
}

/* Between two QPs it is not known where a window would be needed. */
static bool can_open_window(const struct keel_link *link)
{
	return (link->qp.verbs || !link->windows_lapse) && !link->lane->reg_ctx->nic->failed;
}

/* It is only ever read, so a read-only buffer will do. */
static int open_window(struct keel_offer *offer, enum keel_reg_use use,
		       struct keel_rendezvous *body)
{
	struct iovec piece = keel_iov_at(offer->iov, offer->iov_count, offer->position);
	int ret = keel_reg_get(offer->link->lane->reg_ctx, &offer->window, use, piece.iov_base,
			       keel_min(piece.iov_len, WINDOW_SIZE), IBV_ACCESS_REMOTE_READ);

	if (!ret) {
		body->window_addr = (uintptr_t)piece.iov_base;
		body->window_len = offer->window.len;
		body->window_key = offer->window.mr->rkey;
	}
	return ret;
}

static void answer_request(struct keel_task *task)
{
	struct keel_offer *offer = keel_container_of(task, struct keel_offer, answer);
	struct keel_rendezvous body = { .offer_id = offer->by_id.key,
					.fetch_id = offer->fetch_id,
					.position = offer->position };
	int ret = can_open_window(offer->link) ? open_window(offer, KEEL_REG_REQUESTED, &body) : 0;

	if (ret == -FI_EAGAIN) {
		keel_engine_starve(offer->link->engine, task);
		return;
	}
	if (ret) {
		offer->cause = keel_reg_cause(ret);
		body.failed = 1;
	}
	keel_link_send_control(offer->link, KEEL_OP_WINDOW, &body);
}

static int announce(struct keel_offer *offer, struct keel_header header, uint64_t id)
{
	struct keel_rendezvous body = { .offer_id = id, .position = offer->len };
	struct keel_tx *tx;
	int ret = offer->len && can_open_window(offer->link)
			  ? open_window(offer, KEEL_REG_ADVANCE, &body)
			  : 0;

	/* Without a window now, the receiver asks for one when it has matched the message. */
	if (ret && ret != -FI_EAGAIN)
		return ret;
	header.op = KEEL_OP_ANNOUNCE;
	tx = keel_tx_create_message(offer->link, KEEL_TX_ANNOUNCEMENT, &header, sizeof(body));
	if (!tx) {
		close_window(offer);
		return -FI_ENOMEM;
	}
	*(struct keel_rendezvous *)(keel_tx_header(tx) + 1) = keel_rendezvous_swap(&body);
	keel_link_submit(offer->link, tx);
	return 0;
}

int keel_offer_start(struct keel_link *link, const struct keel_header *header,
		     const struct fi_msg_tagged *msg, size_t len, uint64_t flags)
{
	struct keel_engine *engine = link->engine;
	struct keel_offer *offer = keel_pool_get(&engine->offers);
	uint64_t id = ++engine->next_id;
	int ret;

	if (!offer)
		return -FI_ENOMEM;
	*offer = (struct keel_offer){ .link = link,
				      .generation = link->generation,
				      .iov_count = msg->iov_count,
				      .len = len,
				      .context = msg->context,
				      .flags = flags };
	keel_iov_copy(offer->iov, msg->msg_iov, msg->iov_count);
	keel_task_init(&offer->answer, answer_request);
	ret = announce(offer, *header, id);
	if (ret) {
		keel_pool_put(&engine->offers, offer);
		return ret;
	}
	keel_hash_insert(&engine->offers_by_id, &offer->by_id, id);
	keel_list_append(&link->offers, &offer->node);
	return 0;
}

bool keel_offer_handle_request(struct keel_link *link, const struct keel_rendezvous *body)
{
	struct keel_offer *offer = find(link, body->offer_id);

	if (!offer || body->position >= offer->len)
		return false;
	close_window(offer);
	offer->fetch_id = body->fetch_id;
	offer->position = body->position;
	keel_task_schedule(&offer->answer, link->engine->poller);
	return true;
}

bool keel_offer_handle_done(struct keel_link *link, const struct keel_rendezvous *body)
{
	struct keel_offer *offer = find(link, body->offer_id);

	if (!offer)
		return false;
	if (!offer->cause && body->failed)
		offer->cause = KEEL_CAUSE_PEER_BUFFER;
	finish(offer, offer->cause);
	return true;
}

void keel_offer_carry_over(struct keel_link *link, const struct keel_header *message)
{
	const struct keel_rendezvous *body = (const void *)(message + 1);
	struct keel_offer *offer = find(link, le64toh(body->offer_id));

	if (offer)
		offer->generation = link->generation;
}

void keel_offer_end_session(struct keel_link *link, int cause)
{
	struct keel_offer *offer, *next;

	keel_list_for_each_safe(offer, next, &link->offers, node) {
		if (offer->generation != link->generation)
			finish(offer, cause);
	}
}
