/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/session.h"

#include "nic/cause.h"
#include "proto/atomic.h"
#include "proto/bulk.h"
#include "proto/detach.h"
#include "proto/fetch.h"
#include "proto/offer.h"
#include "proto/unexpected.h"

enum {
	STRIKES_FOR_REFUSAL = 3
};

static struct keel_link *link_of(struct keel_qp *qp)
{
	return keel_container_of(qp, struct keel_link, qp);
}

static size_t own_cq_entries(const struct keel_link *link)
{
	return KEEL_LINK_DEPTH + 1 + link->lane->inbox.ring_size;
}

/* Until the peer has said more, only what every peer takes. */
static void limit_eager_size(struct keel_link *link, size_t peer_buffer_size)
{
	link->eager_size = keel_min(link->engine->eager_size, peer_buffer_size);
}

void keel_session_init(struct keel_link *link, struct keel_engine *engine,
		       const struct keel_link_ops *ops)
{
	*link = (struct keel_link){ .engine = engine,
				    .lane = &engine->home,
				    .origin = link,
				    .addr = FI_ADDR_NOTAVAIL,
				    .ops = ops };
	keel_list_init(&link->posted);
	keel_list_init(&link->queued);
	keel_list_init(&link->held);
	keel_list_init(&link->parked);
	keel_list_init(&link->offers);
	keel_list_init(&link->fetches);
	keel_list_init(&link->rmas);
	keel_list_init(&link->atomics);
	keel_list_init(&link->fenced);
	keel_list_init(&link->holding);
	keel_task_init(&link->pump, keel_link_pump);
	limit_eager_size(link, KEEL_INJECT_SIZE);
}

struct keel_terms keel_session_terms(const struct keel_link *link)
{
	uint32_t ring_size = link->lane->inbox.ring_size;

	return (struct keel_terms){
		.received = (uint32_t)link->received,
		/* A count may leave before its last message's buffer is posted again. */
		.window = ring_size ? ring_size - 1 : 0,
		.buffer_size = link->engine->buffer_size,
		.counts_rma = link->engine->ep->caps & FI_RMA_EVENT,
		.moves = true,
		.holds = true,
		.on_spare_adapter = link->lane != &link->engine->home,
	};
}

void keel_session_deafen(struct keel_link *link)
{
	if (link->listening) {
		keel_hash_remove(&link->lane->links, &link->by_qp_num);
		keel_shortcuts_forget(&link->lane->shortcuts, link->by_qp_num.key);
	}
	link->listening = false;
}

static void change_lane(struct keel_link *link, struct keel_lane *lane)
{
	link->lane->users -= link->lane != &link->engine->home;
	lane->users += lane != &link->engine->home;
	link->lane = lane;
}

static void leave_lane(struct keel_link *link)
{
	keel_session_deafen(link);
	keel_inbox_detach(&link->lane->inbox, &link->ring);
	if (link->hw_cq)
		keel_poller_release(link->hw_cq, own_cq_entries(link));
	link->hw_cq = NULL;
	link->lane->bounce_lingering -= link->bounce_lingering;
	link->bounce_lingering = 0;
	change_lane(link, &link->engine->home);
}

/* The QP is gone. What it did not finish waits in `posted` for the peer's count. */
static void detach(struct keel_link *link)
{
	struct keel_engine *engine = link->engine;
	bool all_arrived = link->qp.flushed && !link->fault_seen;
	struct keel_tx *tx, *next;
	struct keel_list refused;

	leave_lane(link);
	keel_list_init(&refused);
	keel_list_for_each_safe(tx, next, &link->posted, node) {
		/* A QP that was never started says nothing about the work of the one before. */
		if (all_arrived && link->in_flight)
			keel_tx_note_arrival(tx);
		if ((tx->traits & KEEL_TX_PART) && tx->part.bulk->cause) {
			link->withdrawn += keel_tx_is_message(tx);
			keel_list_move(&refused, &tx->node);
		}
	}
	engine->in_flight -= link->in_flight;
	link->in_flight = 0;
	keel_tx_finish_all(&refused, KEEL_CAUSE_CANCELED);
	keel_detach_work(link);
	keel_engine_relieve(engine);
}

static void handle_broken(struct keel_qp *qp, int cause)
{
	link_of(qp)->ops->failed(link_of(qp), cause);
}

static void handle_retired(struct keel_qp *qp)
{
	struct keel_link *link = link_of(qp);

	detach(link);
	link->ops->stopped(link);
	keel_poller_run_tasks(link->engine->poller);
}

static int create_qp(struct keel_link *link, uint8_t port)
{
	static const struct keel_qp_ops qp_ops = { handle_broken, handle_retired };
	struct keel_lane *lane = link->lane;
	struct keel_nic *nic = lane->reg_ctx->nic;
	struct keel_qp_attr attr = {
		.type = IBV_QPT_RC,
		.srq = lane->inbox.srq,
		.send_depth = KEEL_LINK_DEPTH,
		.recv_depth = lane->inbox.ring_size,
		.max_sge = 1,
		.inline_size = nic->settings->inline_size,
		.port = port,
	};
	int ret = 0;

	if (!lane->hw_cq)
		ret = keel_poller_reserve(link->engine->poller, nic, own_cq_entries(link),
					  &link->hw_cq);
	attr.cq = lane->hw_cq ? lane->hw_cq : link->hw_cq;
	return ret ? ret : keel_qp_create(&link->qp, &attr, &qp_ops);
}

int keel_session_attach(struct keel_link *link, const struct keel_rail *rail)
{
	struct keel_lane *lane;
	int ret = keel_engine_get_lane(link->engine, rail->reg_ctx, &lane);

	if (ret)
		return ret;
	/* Until the peer's terms are known, windows outlive a QP, but not a change of adapter. */
	if (lane != link->lane) {
		keel_detach_windows(link);
		link->windows_lapse = true;
	}
	change_lane(link, lane);
	ret = create_qp(link, rail->port);
	if (ret) {
		leave_lane(link);
		return ret;
	}
	link->fault_seen = false;
	link->until_signal = KEEL_SIGNAL_INTERVAL;
	link->told = link->received; /* the handshake tells it */
	link->listening = true;
	link->attentive = true;
	keel_hash_insert(&lane->links, &link->by_qp_num, link->qp.verbs->qp_num);
	return keel_inbox_attach(&lane->inbox, link->qp.verbs, &link->ring);
}

void keel_session_agree(struct keel_link *link, const struct keel_terms *terms)
{
	link->windows_lapse = terms->moves;
	link->peer_can_hold = terms->holds;
	link->translates_keys = terms->on_spare_adapter;
}

/* RC executes in order, so a write is done if a later message came. A read's answer may not be. */
static bool is_covered(const struct keel_tx *tx, uint64_t peer_received)
{
	return tx->serial && tx->serial <= peer_received && !(tx->traits & KEEL_TX_READ);
}

/* Makes `posted` all that the peer may lack, and finishes what its count covers. */
static void settle(struct keel_link *link, uint64_t peer_received)
{
	struct keel_tx *tx, *next;
	struct keel_list covered;

	keel_list_init(&covered);
	keel_list_splice(link->posted.next, &link->held);
	keel_list_for_each_safe(tx, next, &link->posted, node) {
		if (is_covered(tx, peer_received)) {
			keel_list_move(&covered, &tx->node);
			link->headway += keel_tx_is_headway(tx);
		}
	}
	keel_tx_finish_all(&covered, KEEL_CAUSE_NONE);
}

static bool can_replay_from(struct keel_link *link, uint64_t peer_received)
{
	struct keel_list *lists[] = { &link->held, &link->posted };
	uint64_t missing = link->withdrawn;
	struct keel_tx *tx;

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(lists); i++) {
		keel_list_for_each(tx, lists[i], node)
			missing += keel_tx_is_message(tx) && tx->serial > peer_received;
	}
	return peer_received <= link->sent && link->sent - peer_received == missing;
}

/*
 * On iWARP a target refuses access by ending the connection, and no completion says why. A write
 * or read that was first in line on several connections, with nothing else done, is the reason.
 * Work that can pass a read must not follow it, or its arrival or its refusal would be mistaken.
 */
static void suspect_first_work(struct keel_link *link)
{
	struct keel_tx *first =
		keel_list_empty(&link->posted) ? NULL : keel_tx_first(&link->posted);

	link->next_read_goes_alone = first && (first->traits & KEEL_TX_READ);
	if (!first || !(first->traits & KEEL_TX_RDMA) || link->headway != link->headway_at_start)
		link->strikes = 0;
	else if (++link->strikes == STRIKES_FOR_REFUSAL && !first->part.bulk->cause)
		first->part.bulk->cause = IBV_WC_REM_ACCESS_ERR;
	if (link->strikes == STRIKES_FOR_REFUSAL) {
		link->strikes = 0;
		link->headway++;
	}
	link->headway_at_start = link->headway;
}

int keel_session_start(struct keel_link *link, const struct keel_terms *terms)
{
	uint64_t peer_received = keel_widen_count(terms->received, link->sent);
	struct keel_tx *tx;

	if (!can_replay_from(link, peer_received))
		return peer_received < link->sent ? KEEL_CAUSE_MESSAGES_LOST : KEEL_CAUSE_PROTOCOL;
	settle(link, peer_received);
	if (keel_link_holds_all_work(link))
		suspect_first_work(link);
	keel_list_for_each(tx, &link->posted, node) {
		tx->traits &= ~(KEEL_TX_ARRIVED | KEEL_TX_OVERTOOK);
		/* It will get another number; this one only says that it was posted once. */
		tx->serial = UINT64_MAX;
		link->engine->replayed++;
		link->queued_count++;
	}
	keel_list_splice(link->queued.next, &link->posted);
	link->sent = peer_received;
	link->moot_through = 0;
	link->peer_received = terms->received;
	link->withdrawn = 0;
	link->window = terms->window;
	link->peer_counts_rma = terms->counts_rma;
	link->attentive = link->window || link->ring;
	limit_eager_size(link, terms->buffer_size);
	/* On iWARP the accepting side waits to hear the other first. */
	link->ack_due |= link->engine->poller->nic->caps.iwarp;
	link->up = true;
	link->depth = KEEL_LINK_DEPTH;
	keel_link_wake(link);
	return KEEL_CAUSE_NONE;
}

static void go_down(struct keel_link *link)
{
	link->up = false;
	link->depth = 0;
	link->express_below = 0;
	limit_eager_size(link, KEEL_INJECT_SIZE);
}

bool keel_session_stop(struct keel_link *link)
{
	go_down(link);
	if (link->qp.verbs)
		keel_qp_retire(&link->qp);
	return link->qp.verbs;
}

/* The next session's peer may take no more than the least. */
static bool suits_any_session(const struct keel_tx *tx)
{
	if (tx->serial || (tx->traits & (KEEL_TX_INTERNAL | KEEL_TX_FENCE)) == KEEL_TX_INTERNAL)
		return false;
	if (tx->traits & KEEL_TX_PART)
		return tx->part.bulk->ordered;
	return tx->len <= sizeof(struct keel_header) + KEEL_INJECT_SIZE;
}

/* Moves the unposted work that cannot stay to `doomed`, and returns how much that was. */
static size_t sift_unsent(struct keel_link *link, struct keel_list *list, bool spare,
			  struct keel_list *doomed)
{
	struct keel_tx *tx, *next;
	size_t moved = 0;

	keel_list_for_each_safe(tx, next, list, node) {
		if (!spare || !suits_any_session(tx)) {
			keel_list_move(doomed, &tx->node);
			moved++;
		} else if (tx->traits & KEEL_TX_ANNOUNCEMENT) {
			keel_offer_carry_over(link, keel_tx_header(tx));
		} else if (tx->traits & KEEL_TX_ATOMIC) {
			keel_atomic_carry_over(link, keel_tx_header(tx));
		}
	}
	return moved;
}

void keel_session_end(struct keel_link *link, int cause, bool spare_unsent)
{
	struct keel_list arrived, doomed;
	struct keel_tx *tx, *next;

	/* From here, fetches that finish know not to answer. */
	link->generation++;
	link->end_cause = cause;
	settle(link, keel_link_acknowledged(link));

	keel_list_init(&arrived);
	keel_list_init(&doomed);
	keel_list_for_each_safe(tx, next, &link->posted, node) {
		bool done = (tx->traits & (KEEL_TX_ARRIVED | KEEL_TX_HELD)) == KEEL_TX_ARRIVED;

		keel_list_move(done ? &arrived : &doomed, &tx->node);
	}
	keel_list_for_each(tx, &link->parked, node)
		tx->part.bulk->parked = NULL;
	keel_list_splice(&doomed, &link->parked);
	link->queued_count -= sift_unsent(link, &link->queued, spare_unsent, &doomed);
	link->fenced_count -= sift_unsent(link, &link->fenced, spare_unsent, &doomed);

	keel_tx_finish_all(&arrived, KEEL_CAUSE_NONE);
	keel_tx_finish_all(&doomed, cause);
	keel_offer_end_session(link, cause);
	keel_fetch_end_session(link, cause);
	keel_atomic_end_session(link, cause);
	keel_unexpected_forget_holds(link);

	link->sent = 0;
	link->moot_through = 0;
	link->received = 0;
	link->told = 0;
	link->peer_received = 0;
	link->withdrawn = 0;
	link->ack_due = false;
	link->leaving = false;
	keel_engine_relieve(link->engine);
}

void keel_session_destroy(struct keel_link *link)
{
	go_down(link);
	keel_session_deafen(link);
	keel_qp_destroy(&link->qp);
	detach(link);
	keel_session_end(link, KEEL_CAUSE_CANCELED, false);
	keel_task_cancel(&link->pump);
}

/* Whether an operation waits for the peer's answer, or behind a fence. */
static bool has_open_operations(const struct keel_link *link)
{
	return !keel_list_empty(&link->offers) || !keel_list_empty(&link->fetches) ||
	       link->atomic_count || link->fenced_count;
}

static bool is_goodbye(struct keel_tx *tx)
{
	return keel_tx_is_op(tx, KEEL_OP_GOODBYE);
}

/* A bare count is work too: a peer that waits for it may not know that the connection is lost. */
static bool needs_peer(struct keel_tx *tx)
{
	return (tx->traits & (KEEL_TX_ARRIVED | KEEL_TX_HELD)) != KEEL_TX_ARRIVED &&
	       !is_goodbye(tx);
}

bool keel_session_has_work(const struct keel_link *link)
{
	const struct keel_list *lists[] = { &link->held, &link->posted, &link->queued };
	struct keel_tx *tx;

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(lists); i++) {
		keel_list_for_each(tx, lists[i], node) {
			if (needs_peer(tx))
				return true;
		}
	}
	return link->ack_due || has_open_operations(link);
}

static bool holds_signaled_work(const struct keel_list *list)
{
	const struct keel_tx *tx;

	keel_list_for_each(tx, list, node) {
		if (tx->traits & KEEL_TX_SIGNALED)
			return true;
	}
	return false;
}

/* Posted work is for the adapter to give up on, unless it leaves that to TCP. */
bool keel_session_awaits_peer(const struct keel_link *link)
{
	return has_open_operations(link) || link->queued_count ||
	       holds_signaled_work(&link->held) ||
	       (keel_link_holds_all_work(link) && holds_signaled_work(&link->posted));
}

static bool holds_goodbye(struct keel_list *list)
{
	struct keel_tx *tx;

	keel_list_for_each(tx, list, node) {
		if (is_goodbye(tx))
			return true;
	}
	return false;
}

bool keel_session_has_said_goodbye(struct keel_link *link)
{
	return link->leaving && !holds_goodbye(&link->queued) && !holds_goodbye(&link->posted) &&
	       !holds_goodbye(&link->held);
}

bool keel_session_say_goodbye(struct keel_link *link)
{
	if (link->leaving)
		return keel_session_has_said_goodbye(link);
	/* The peer ends its side at the goodbye, so no read and no rendezvous may be under way. */
	if (link->queued_count || has_open_operations(link) || !keel_list_empty(&link->rmas))
		return false;
	link->leaving = true;
	keel_link_send_control(link, KEEL_OP_GOODBYE, NULL);
	return false;
}
