/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/rc/completion.h"

enum {
	/* All that was in flight, and the packets that go before it on the next connection. */
	LONE_POSTS = 2 * KEEL_RC_DEPTH,
};

/* Work completes in order, so the completion of `last` stands for all that was posted before. */
static void complete_through(struct keel_channel *base, struct keel_wr *last)
{
	struct keel_wr *first = keel_wr_of(base->posted.next);

	base->in_flight -= last->slots;
	base->iface->in_flight -= last->slots;
	keel_list_remove_through(&base->posted, &last->node);
	base->upcalls->sent(base, first, last);
}

void keel_rc_mark_arrived(struct keel_rc_channel *channel, const struct keel_list *end)
{
	for (struct keel_list *node = channel->base.posted.next; node != end; node = node->next) {
		if (keel_wr_of(node)->opcode != KEEL_WR_READ)
			keel_wr_of(node)->flags |= KEEL_WR_ARRIVED;
	}
}

static bool can_cause(const struct keel_wr *wr, enum ibv_wc_status status)
{
	if (status != IBV_WC_REM_ACCESS_ERR)
		return true;
	return wr->opcode != KEEL_WR_SEND && wr->len;
}

/* The only work from `oldest` on that can have been refused so, or NULL if there is a choice. */
static struct keel_wr *find_only_suspect(struct keel_wr *oldest, enum ibv_wc_status status)
{
	struct keel_list *end = &oldest->channel->posted;
	struct keel_wr *suspect = NULL;

	for (struct keel_list *node = &oldest->node; node != end; node = node->next) {
		if (!can_cause(keel_wr_of(node), status))
			continue;
		if (suspect)
			return NULL;
		suspect = keel_wr_of(node);
	}
	return suspect;
}

static KEEL_NOINLINE void handle_error(struct keel_wr *wr, enum ibv_wc_status status)
{
	struct keel_rc_channel *channel = keel_rc_channel_of(wr->channel);
	bool refused = status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
		       status == IBV_WC_LOC_PROT_ERR;

	if (refused && keel_nic_has_quirk(channel->qp.nic, KEEL_QUIRK_BLAMES_OLDEST)) {
		struct keel_wr *suspect = find_only_suspect(wr, status);

		channel->lone_posts = suspect ? 0 : LONE_POSTS;
		refused = suspect;
		wr = suspect ? suspect : wr;
	}
	refused &= wr->opcode != KEEL_WR_SEND;
	/* Work that fails always has a completion, so what came before the first has succeeded. */
	if (!channel->failed)
		keel_rc_mark_arrived(channel, &wr->node);
	channel->failed = true;
	channel->base.upcalls->failed(&channel->base, (int)status, refused ? wr : NULL);
}

void keel_rc_handle_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_wr *wr = keel_container_of(work, struct keel_wr, work);

	if (unlikely(wc->status))
		handle_error(wr, wc->status);
	else
		complete_through(wr->channel, wr);
}

/* The newest work that has completed and has no read before it, or NULL. */
static struct keel_wr *find_overtaker(struct keel_channel *base, unsigned int *slots)
{
	struct keel_wr *wr, *newest = NULL;
	unsigned int sum = 0;

	keel_list_for_each(wr, &base->posted, node) {
		if (wr->opcode == KEEL_WR_READ && !(wr->flags & KEEL_WR_DONE))
			break;
		sum += wr->slots;
		if (wr->flags & KEEL_WR_DONE) {
			newest = wr;
			*slots = sum;
		}
	}
	return newest;
}

void keel_rc_handle_unordered_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_wr *wr = keel_container_of(work, struct keel_wr, work);
	struct keel_channel *base = wr->channel;
	unsigned int slots = 0;

	if (wc->status) {
		handle_error(wr, wc->status);
		return;
	}
	if (wr->opcode == KEEL_WR_READ && base->state == KEEL_CHANNEL_READY)
		base->depth = KEEL_RC_DEPTH;
	wr->flags |= KEEL_WR_DONE;
	wr = find_overtaker(base, &slots);
	if (wr) {
		wr->slots = slots;
		complete_through(base, wr);
	}
}

void keel_rc_handle_lone_completion(struct keel_work *work, const struct ibv_wc *wc)
{
	struct keel_rc_channel *channel =
		keel_rc_channel_of(keel_container_of(work, struct keel_wr, work)->channel);

	if (!wc->status && channel->base.state == KEEL_CHANNEL_READY) {
		channel->lone_posts--;
		keel_rc_set_depth(channel);
	}
	keel_rc_handle_completion(work, wc);
}

void keel_rc_handle_post_error(struct keel_rc_channel *channel, int error)
{
	channel->failed = true;
	channel->base.upcalls->failed(&channel->base, keel_qp_explain_refusal(&channel->qp, error),
				      NULL);
}
