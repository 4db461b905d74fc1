/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/path_probe.h"

#include <stdlib.h>

#include "rdm/peer.h"
#include "util/clock.h"

/* A round is also how long its requests may take. With jitter they last up to half less. */
#define FIRST_ROUND (2 * KEEL_SECOND)
#define LONGEST_ROUND (5 * KEEL_SECOND)
#define POSTPONEMENT (500 * KEEL_MILLISECOND)

enum {
	REQUESTS_PER_ROUND = 4
};

struct probe_request {
	struct keel_list node;
	struct keel_peer *peer;
	struct keel_path path;
	struct keel_cm_id *cm_id;
	/* It is never used, but a request that named no real QP could end another's connection. */
	struct keel_qp qp;
	struct keel_hw_cq *hw_cq;
};

static void close_request(struct probe_request *request)
{
	keel_cm_id_close(request->cm_id);
	keel_qp_discard(&request->qp);
	if (request->hw_cq)
		keel_poller_release(request->hw_cq, 1);
	keel_list_remove(&request->node);
	keel_rdm_admission(request->peer->rdm)->probes--;
	free(request);
}

static void close_requests(struct keel_list *requests)
{
	while (!keel_list_empty(requests))
		close_request(
			keel_container_of(keel_list_pop(requests), struct probe_request, node));
}

static void handle_rejection(void *owner, struct keel_cm_id *cm_id, int cause)
{
	struct probe_request *request = owner;
	struct keel_peer *peer = request->peer;
	const struct keel_path path = request->path;

	if (cause == KEEL_CAUSE_NO_LISTENER && !path.remote.port)
		keel_reconnect_note_stopped(peer);
	if (cause != KEEL_CAUSE_REJECTED || !cm_id->data.len ||
	    *cm_id->data.bytes != KEEL_REJECT_HERE) {
		close_request(request);
		return;
	}
	close_requests(&peer->path_probe.requests);
	peer->path_probe.found(peer, &path);
	keel_rdm_run_tasks(peer->rdm);
}

/* No endpoint of keel's accepts a probe request. */
static void handle_acceptance(void *owner, struct keel_cm_id *cm_id)
{
	close_request(owner);
}

static void ignore_failure(struct keel_qp *qp, int cause)
{
}

static int create_qp(struct probe_request *request)
{
	static const struct keel_qp_ops qp_ops = { .broken = ignore_failure };
	const struct keel_rail *rail = &request->path.listener->rail;
	struct keel_qp_attr attr = {
		.type = IBV_QPT_RC, .recv_depth = 1, .max_sge = 1, .port = rail->port
	};
	int ret = keel_nic_open(keel_rail_nic(rail));

	if (!ret)
		ret = keel_poller_reserve(&request->peer->rdm->ep.worker->poller,
					  keel_rail_nic(rail), 1, &request->hw_cq);
	attr.cq = request->hw_cq;
	return ret ? ret : keel_qp_create(&request->qp, &attr, &qp_ops);
}

static void send_request(struct keel_peer *peer, const struct keel_path *path,
			 struct keel_list *requests)
{
	static const struct keel_cm_id_ops cm_id_ops = { .established = handle_acceptance,
							 .ended = handle_rejection };
	const struct keel_private_data data =
		keel_probe_req_encode(&(struct keel_probe_req){ peer->rdm->name, peer->name });
	const union keel_addr dest = keel_path_dest(path);
	struct probe_request *request = calloc(1, sizeof(*request));

	if (!request)
		return;
	request->peer = peer;
	request->path = *path;
	keel_list_append(requests, &request->node);
	keel_rdm_admission(peer->rdm)->probes++;
	if (keel_path_open(path, &request->cm_id) || create_qp(request) ||
	    keel_cm_id_connect(request->cm_id, &request->qp, &dest, data.bytes, data.len))
		close_request(request);
	else
		keel_cm_id_own(request->cm_id, &cm_id_ops, request);
}

/* Each path has one at most, so that those to a silent host do not pile up. */
static void probe_host_if_unanswered(struct keel_peer *peer, const struct keel_cm_id *cm_id,
				     struct keel_path path)
{
	struct keel_list *requests = &peer->path_probe.host_requests;
	struct probe_request *request, *next;

	if (!cm_id || !cm_id->requested || keel_peer_is_up(peer) ||
	    keel_turn_is_waiting(&peer->cm.turn))
		return;
	keel_list_for_each_safe(request, next, requests, node) {
		if (keel_path_equal(&request->path, &path))
			close_request(request);
	}
	path.remote.port = 0;
	send_request(peer, &path, requests);
}

static void probe_host_of_attempt(struct keel_timer *timer)
{
	struct keel_peer *peer = keel_container_of(timer, struct keel_peer, path_probe.host_timer);

	probe_host_if_unanswered(peer, peer->cm.cm_id, peer->cm.path);
}

/* The peer may be stopped while the path of the attempts is down. */
static void end_round(struct keel_peer *peer)
{
	struct keel_list *requests = &peer->path_probe.requests;

	if (!keel_list_empty(requests)) {
		const struct probe_request *likeliest =
			keel_container_of(requests->next, struct probe_request, node);

		probe_host_if_unanswered(peer, likeliest->cm_id, likeliest->path);
	}
	close_requests(requests);
}

static size_t choose_paths(const struct keel_peer *peer, struct keel_path *paths)
{
	size_t listed = keel_path_list(peer, paths), count = 0;

	for (size_t i = 0; i < listed; i++) {
		if (keel_peer_is_up(peer) ? keel_path_is_first(peer, &paths[i])
					  : !keel_path_equal(&paths[i], &peer->cm.path))
			paths[count++] = paths[i];
	}
	return count;
}

/* At the start of a job an attempt may be slow only because so many others are being answered. */
static bool must_wait(const struct keel_peer *peer)
{
	const struct keel_admission *admission = keel_rdm_admission(peer->rdm);

	return admission->probes >= admission->limit ||
	       (!keel_session_has_heard(peer->session) && admission->requests.running_count > 1 &&
		keel_turn_queue_is_flowing(&admission->requests));
}

static void schedule_round(struct keel_peer *peer, uint64_t delay)
{
	keel_timer_start(&peer->path_probe.timer, &peer->rdm->ep.worker->reactor,
			 keel_rdm_jitter(peer->rdm, delay));
}

static void run_round(struct keel_timer *timer)
{
	struct keel_peer *peer = keel_container_of(timer, struct keel_peer, path_probe.timer);
	struct keel_path paths[KEEL_MAX_PATHS];
	struct keel_path_probe *probe = &peer->path_probe;
	/* An endpoint that is not listening yet is no reason to open another adapter. */
	size_t count = peer->reconnect.refused_since && !peer->session->peer_id
			       ? 0
			       : choose_paths(peer, paths);

	end_round(peer);
	if (count && must_wait(peer)) {
		schedule_round(peer, POSTPONEMENT);
		return;
	}
	/* The likeliest is in every round, and the rest take turns. */
	if (count)
		send_request(peer, paths, &probe->requests);
	for (size_t i = 1; i < keel_min(count, REQUESTS_PER_ROUND); i++)
		send_request(peer, &paths[1 + probe->next_path++ % (count - 1)], &probe->requests);
	schedule_round(peer, keel_min(FIRST_ROUND + probe->rounds++ * KEEL_SECOND, LONGEST_ROUND));
}

void keel_path_probe_init(struct keel_path_probe *probe, keel_path_found_fn *found)
{
	probe->found = found;
	keel_timer_init(&probe->timer, run_round);
	keel_list_init(&probe->requests);
	keel_timer_init(&probe->host_timer, probe_host_of_attempt);
	keel_list_init(&probe->host_requests);
}

void keel_path_probe_start(struct keel_peer *peer, uint64_t delay)
{
	if (peer->rdm->ep.domain->settings.failover && !keel_timer_running(&peer->path_probe.timer))
		schedule_round(peer, delay);
}

void keel_path_probe_host_after(struct keel_peer *peer, uint64_t delay)
{
	keel_timer_start(&peer->path_probe.host_timer, &peer->rdm->ep.worker->reactor, delay);
}

void keel_path_probe_forget_host(struct keel_path_probe *probe)
{
	keel_timer_stop(&probe->host_timer);
	close_requests(&probe->host_requests);
}

void keel_path_probe_stop(struct keel_path_probe *probe)
{
	keel_timer_stop(&probe->timer);
	close_requests(&probe->requests);
	keel_path_probe_forget_host(probe);
	probe->rounds = 0;
	probe->next_path = 0;
}
