/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/framed.h"

#include <stdlib.h>

#include "core/calls.h"
#include "core/ep.h"
#include "core/ep_control.h"
#include "core/exit.h"
#include "core/hmem_calls.h"
#include "core/linger.h"
#include "core/unsupported.h"
#include "msg/cm_data.h"
#include "msg/connection.h"
#include "msg/listener.h"
#include "nic/cause.h"
#include "proto/atomic.h"
#include "proto/caps.h"
#include "proto/closing.h"
#include "proto/keepalive.h"
#include "proto/recv.h"
#include "proto/rma.h"
#include "proto/send.h"
#include "proto/srx.h"
#include "proto/submit.h"
#include "util/lines.h"

/* The bytes of the connection parameters. */
enum {
	PARAM_CREDITS,
	PARAM_FLAGS,
};

enum {
	FLAG_COUNTS_RMA = 1 << 0,
	FLAG_TRANSLATES_KEYS = 1 << 1,
	FLAG_HAS_HMEM = 1 << 2,
};

struct framed {
	struct keel_ep ep;
	struct keel_engine engine;
	struct keel_remote remote;
	struct keel_source source;
	struct keel_connection connection;
	struct keel_conn_params params; /* the peer's */
	struct keel_exit_hook exit_hook;
	struct keel_hmem_guard guard;
	struct keel_keepalive keepalive;
	struct keel_timer keepalive_timer; /* runs while anything may wait for the peer */
	bool heard;			   /* a packet has come before the link was up */
	bool peer_closed;		   /* it has sent CLOSE */
};

static struct framed *framed_of(struct keel_ep *ep)
{
	return keel_container_of(ep, struct framed, ep);
}

static struct framed *framed_of_link(struct keel_link *link)
{
	return keel_container_of(link, struct framed, remote.link);
}

static void describe(struct fi_info *offer, const struct keel_port_addr *site)
{
	keel_proto_describe(offer);
	offer->domain_attr->max_err_data = KEEL_PRIVATE_DATA_SIZE - KEEL_FRAMED_PARAMS_SIZE;
}

static void handle_early_packet(struct keel_link *link)
{
	struct framed *framed = framed_of_link(link);

	framed->heard = true;
	if (keel_connection_is_up(&framed->connection))
		keel_remote_start(&framed->remote, &framed->params);
	else if (framed->connection.cm_id)
		keel_cm_id_note_data(framed->connection.cm_id);
}

static void handle_failed(struct keel_link *link, int cause)
{
	struct framed *framed = framed_of_link(link);

	keel_connection_fail(&framed->connection,
			     framed->peer_closed ? KEEL_CAUSE_DISCONNECTED : cause);
}

/* A peer that has sent CLOSE disconnects when it knows that all has arrived. */
static void handle_ended(struct keel_link *link, int cause)
{
	if (cause == KEEL_CAUSE_PEER_CLOSED) {
		framed_of_link(link)->peer_closed = true;
		return;
	}
	keel_link_stop_rx(link);
	keel_connection_fail(&framed_of_link(link)->connection, cause);
}

/* No other connection is made, so the session ends with this one. */
static void handle_disconnected(struct keel_link *link)
{
	struct framed *framed = framed_of_link(link);

	/* To a closing endpoint the cause decides what counts as a loss. */
	keel_remote_reset(&framed->remote,
			  framed->peer_closed && keel_ep_is_closing(&framed->ep)
				  ? KEEL_CAUSE_PEER_CLOSED
				  : KEEL_CAUSE_FLUSHED,
			  false);
	if (!framed->ep.shared_rx || framed->ep.worker->nic.failed)
		keel_recv_shut_down(framed->engine.queue, KEEL_CAUSE_FLUSHED);
}

static void write_params(struct keel_ep *ep, uint8_t *bytes)
{
	const struct keel_conn_params params = keel_remote_own_params(&framed_of(ep)->remote);

	bytes[PARAM_CREDITS] = params.link.credits;
	bytes[PARAM_FLAGS] = (params.counts_rma ? FLAG_COUNTS_RMA : 0) |
			     (params.has_hmem ? FLAG_HAS_HMEM : 0) |
			     (params.translates_keys ? FLAG_TRANSLATES_KEYS : 0);
}

static int start(struct keel_ep *ep, const uint8_t *bytes)
{
	struct framed *framed = framed_of(ep);

	framed->params =
		(struct keel_conn_params){ .link.credits = bytes[PARAM_CREDITS],
					   .counts_rma = bytes[PARAM_FLAGS] & FLAG_COUNTS_RMA,
					   .has_hmem = bytes[PARAM_FLAGS] & FLAG_HAS_HMEM,
					   .translates_keys =
						   bytes[PARAM_FLAGS] & FLAG_TRANSLATES_KEYS };
	if (!keel_conn_params_are_valid(&framed->params))
		return KEEL_CAUSE_PROTOCOL;
	if ((framed->remote.link.primary.caps & KEEL_CHANNEL_ACTIVE_SENDS_FIRST) &&
	    framed->connection.cm_id->accepted && !framed->heard)
		return KEEL_CAUSE_NONE;
	return keel_remote_start(&framed->remote, &framed->params);
}

static void watch_peer(struct framed *framed)
{
	struct keel_worker *worker = framed->ep.worker;

	if (unlikely(!keel_timer_running(&framed->keepalive_timer)))
		keel_timer_start_aligned(&framed->keepalive_timer, &worker->reactor,
					 keel_keepalive_interval(worker->domain));
}

static void check_alive(struct keel_timer *timer)
{
	struct framed *framed = keel_container_of(timer, struct framed, keepalive_timer);

	if (keel_link_is_up(&framed->remote.link))
		keel_keepalive_check(&framed->keepalive, &framed->remote, false);
	keel_engine_trim(&framed->engine);
	keel_poller_run_tasks(&framed->ep.worker->poller);
	if (keel_connection_is_up(&framed->connection) && keel_remote_awaits_peer(&framed->remote))
		watch_peer(framed);
}

/* A shutdown cancels what waits for a receive, and so has little patience with a peer that runs. */
static bool goes_on_waiting(struct framed *framed, bool is_done, uint64_t *progress)
{
	struct keel_worker *worker = framed->ep.worker;
	uint64_t patience = keel_ep_is_closing(&framed->ep) ? worker->domain->settings.peer_timeout
							    : KEEL_LINGER_LIMIT;

	/* A closing endpoint has left the domain's list, and is not told. */
	if (worker->nic.failed)
		keel_connection_lose_device(&framed->ep);
	if (is_done || !keel_connection_is_up(&framed->connection) || framed->peer_closed ||
	    keel_closing_gives_up(&framed->remote, patience))
		return false;
	watch_peer(framed);
	keel_poller_run_tasks(&worker->poller);
	*progress = keel_closing_progress(&framed->remote);
	return true;
}

static bool has_sends(struct keel_ep *ep, uint64_t *progress)
{
	struct keel_remote *remote = &framed_of(ep)->remote;

	return goes_on_waiting(framed_of(ep),
			       keel_link_is_up(&remote->link) && keel_closing_send_close(remote),
			       progress);
}

static bool has_sends_at_exit(struct keel_ep *ep, uint64_t *progress)
{
	return goes_on_waiting(framed_of(ep), !keel_closing_owes_copies(&framed_of(ep)->remote),
			       progress);
}

static bool has_given_up_on_copies(const struct framed *framed)
{
	return keel_connection_is_up(&framed->connection) && !framed->peer_closed &&
	       keel_closing_owes_copies(&framed->remote);
}

static bool linger(struct keel_ep *ep)
{
	keel_linger(ep, UINT64_MAX, has_sends);
	return !has_given_up_on_copies(framed_of(ep));
}

static bool peer_has_closed(struct keel_ep *ep)
{
	return framed_of(ep)->peer_closed;
}

static void stop_receiving(struct keel_ep *ep)
{
	keel_closing_begin(&framed_of(ep)->engine);
}

static void linger_at_exit(struct keel_ep *ep)
{
	keel_linger(ep, ep->domain->settings.peer_timeout, has_sends_at_exit);
	if (has_given_up_on_copies(framed_of(ep)))
		keel_linger_result(&ep->connection->local, KEEL_CAUSE_NOT_TAKEN);
}

static void stop(struct keel_ep *ep)
{
	struct keel_link *link = &framed_of(ep)->remote.link;

	if (link->primary.state != KEEL_CHANNEL_CLOSED)
		keel_link_disconnect(link);
}

static int enable(struct keel_ep *ep)
{
	struct framed *framed = framed_of(ep);
	int ret = keel_connection_check(&framed->connection);
	uint8_t port;

	if (ret)
		return ret;
	port = framed->connection.cm_id->port;
	ret = keel_engine_enable(&framed->engine, framed->connection.cm_id);
	if (!ret)
		ret = keel_rc_channel_open(&framed->remote.link.rc, &ep->worker->reg_ctx, port);
	if (ret) {
		keel_link_abort(&framed->remote.link);
		keel_engine_disable(&framed->engine);
	}
	return ret;
}

/* Takes the lock, and makes room. */
static int begin_call(struct framed *framed, uint64_t flags)
{
	struct keel_connection *connection = &framed->connection;
	int ret;

	keel_worker_lock(framed->ep.worker);
	watch_peer(framed);
	ret = keel_connection_is_up(connection) ? keel_submit_prepare(&framed->remote, flags) : 0;
	/* Making room may have shown that the connection has ended. */
	return keel_connection_is_up(connection) ? ret : keel_connection_error(connection);
}

static ssize_t send_message(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct framed *framed = framed_of(ep);
	ssize_t ret = begin_call(framed, flags);

	return keel_submit_finish(ep->worker,
				  ret ? ret : keel_send_start(&framed->remote, msg, flags), flags);
}

static ssize_t start_rma(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct framed *framed = framed_of(ep);
	ssize_t ret = begin_call(framed, flags);

	return keel_submit_finish(ep->worker,
				  ret ? ret : keel_rma_start(&framed->remote, msg, flags), flags);
}

static ssize_t start_atomic(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags)
{
	struct framed *framed = framed_of(ep);
	ssize_t ret = begin_call(framed, flags);

	return keel_submit_finish(
		ep->worker, ret ? ret : keel_atomic_start(&framed->remote, call, flags), flags);
}

static ssize_t recv_message(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return ep->enabled ? keel_recv_call(ep, msg, flags) : -FI_EOPBADSTATE;
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	return name == FI_OPT_CM_DATA_SIZE
		       ? keel_connection_get_option(fid, level, name, value, len)
		       : keel_recv_queue_get_option(fid, level, name, value, len);
}

/* Beyond injects, it reports any send or write that fails while it closes. */
static int hang_up_for_close(struct framed *framed)
{
	struct keel_connection *connection = &framed->connection;
	bool was_up = keel_connection_is_up(connection);
	int cause = keel_connection_hang_up(connection);

	if (was_up && !cause) {
		if (keel_closing_owes_peer(&framed->remote))
			keel_connection_await_drain(connection);
		cause = framed->ep.loss;
	}
	return keel_linger_result(&connection->local, cause);
}

static int close_ep(struct fid *fid)
{
	struct framed *framed = framed_of(keel_ep_of_fid(fid));
	struct keel_worker *worker = framed->ep.worker;
	int ret;

	if (atomic_load(&framed->ep.sharers))
		return -FI_EBUSY;
	keel_exit_remove(&framed->exit_hook);
	keel_worker_lock_slow(worker);
	stop_receiving(&framed->ep);
	ret = hang_up_for_close(framed);
	keel_timer_stop(&framed->keepalive_timer);
	keel_remote_destroy(&framed->remote);
	keel_engine_destroy(&framed->engine);
	keel_worker_unlock_slow(worker);

	keel_ep_destroy(&framed->ep);
	free(framed);
	return ret;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_ep, keel_ep_bind, keel_ep_control);
static struct fi_ops_ep ep_ops =
	KEEL_EP_OPS(keel_recv_cancel, get_option, keel_recv_queue_set_option);

static const struct keel_ep_class class = {
	.send = send_message,
	.recv = recv_message,
	.rma = start_rma,
	.atomic_count = keel_atomic_count,
	.atomic = start_atomic,
	.enable = enable,
	.lose_device = keel_connection_lose_device,
	.shared_rx = &keel_srx_class,
};

static const struct keel_connection_ops connection_ops = {
	KEEL_SERVICE_FRAMED, write_params, start, linger, peer_has_closed, stop
};
static const struct keel_link_cm_ops link_ops = {
	.early_packet = handle_early_packet,
	.failed = handle_failed,
	.ended = handle_ended,
	.disconnected = handle_disconnected,
};

static int open_ep(struct keel_domain *domain, const struct fi_info *info, struct fid_ep **fid,
		   void *context)
{
	struct framed *framed = keel_calloc_lines(sizeof(*framed));
	int ret;

	if (!framed)
		return -FI_ENOMEM;
	keel_proto_set_flags(&framed->ep);
	ret = keel_ep_init(&framed->ep, domain, info, &class, &fid_ops, context);
	if (ret) {
		free(framed);
		return ret;
	}
	keel_timer_init(&framed->keepalive_timer, check_alive);
	framed->ep.fid.ops = &ep_ops;
	framed->ep.fid.msg = &keel_msg_ops;
	framed->ep.fid.tagged = &keel_tagged_ops;
	if (domain->has_hmem)
		keel_hmem_guard_calls(&framed->guard, &framed->ep.fid);
	keel_connection_init(&framed->connection, &framed->ep, &framed->remote.link.rc.qp,
			     &connection_ops);
	ret = keel_engine_init(&framed->engine, &framed->ep, info, true);
	keel_source_init(&framed->source, &framed->engine);
	keel_remote_init(&framed->remote, &framed->engine, &link_ops, &framed->source);
	if (!ret)
		ret = keel_connection_find(&framed->connection, info);
	if (ret) {
		close_ep(&framed->ep.fid.fid);
		return ret;
	}
	keel_exit_add(&framed->exit_hook, &framed->ep, stop_receiving, linger_at_exit);
	*fid = &framed->ep.fid;
	return 0;
}

static int open_pep(struct keel_fabric *fabric, const struct fi_info *info, struct fid_pep **pep,
		    void *context)
{
	return keel_listener_open(fabric, KEEL_SERVICE_FRAMED, info, pep, context);
}

const struct keel_kind keel_framed_kind = {
	.type = FI_EP_MSG,
	.only_for_caps = FI_TAGGED | FI_MULTI_RECV | FI_HMEM,
	.protocol = KEEL_PROTOCOL_ID,
	.takes_hmem = true,
	.orders_without_atomics = KEEL_ORDERS_WITHOUT_ATOMICS,
	.default_inject_size = KEEL_INJECT_SIZE,
	.default_tx_size = KEEL_DEFAULT_TX_SIZE,
	.default_rx_size = KEEL_DEFAULT_RX_SIZE,
	.describe = describe,
	.atomic_count = keel_atomic_count,
	.open_ep = open_ep,
	.open_pep = open_pep,
	.open_srx = keel_srx_open,
};
