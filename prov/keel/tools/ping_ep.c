/* SPDX-License-Identifier: BSD-2-Clause */
#include "ping_ep.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "ping_socket.h"
#include "util.h"

enum {
	/* A system call between any two polls would show in the latency. */
	POLLS_FOR_EACH_LOOK = 256,
	/* Beyond its step, the peer may be opening or closing an adapter. */
	GRACE_MS = 20000,
};

static bool swap(struct ping_ep *ep, const void *own, void *peers, size_t size)
{
	struct ping_session *session = ep->session;

	session->is_lost = session->is_lost ||
			   !ping_socket_swap(session->socket, own, peers, size,
					     now_ms() + session->step_ms + GRACE_MS, &ep->failure);
	return !session->is_lost;
}

bool ping_ep_agree(struct ping_ep *ep, bool passed)
{
	struct failure own = { 0 }, peers;

	/* What has only noticed the peer's failure is no cause. */
	if (!passed && !ep->is_peers_failure)
		own = ep->failure;
	if (!swap(ep, &own, &peers, sizeof(own)))
		return false;
	ping_clean_text(peers.text, sizeof(peers.text));
	/* A timeout says least, and is what the other side of any fault sees. */
	ep->is_peers_failure =
		peers.error &&
		(!own.error || (own.error == FI_ETIMEDOUT && peers.error != own.error));
	if (ep->is_peers_failure)
		ep->failure = peers;
	return passed && !peers.error;
}

static bool open_own(struct ping_ep *ep, const struct ping_rail *rail, struct ping_ep_name *own)
{
	struct failure *failure = &ep->failure;

	ep->outgoing = calloc(1, PING_BUFFER_SIZE);
	ep->incoming = calloc(1, PING_BUFFER_SIZE);
	ep->region = calloc(1, PING_REGION_SIZE);
	if (!ep->outgoing || !ep->incoming || !ep->region)
		return fail(failure, "calloc", FI_ENOMEM, fi_strerror(FI_ENOMEM));
	if (!resources_open(&ep->resources, rail ? rail->port.device : NULL,
			    rail ? &rail->address : NULL, failure) ||
	    !resources_open_ep(&ep->resources, false, &ep->ep, failure) ||
	    !succeeds(failure, "fi_mr_reg",
		      fi_mr_reg(ep->resources.domain, ep->region, PING_REGION_SIZE,
				FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0, &ep->mr, NULL)))
		return false;
	own->region_addr = (uintptr_t)ep->region;
	own->region_key = fi_mr_key(ep->mr);
	return succeeds(failure, "fi_getname",
			fi_getname(&ep->ep->fid, &own->name, &(size_t){ sizeof(own->name) }));
}

static bool insert_peer(struct ping_ep *ep)
{
	return fi_av_insert(ep->resources.av, &ep->peer.name, 1, &ep->peer_addr, 0, NULL) == 1 ||
	       fail(&ep->failure, "fi_av_insert", FI_EINVAL,
		    "the two hosts have addresses of different families");
}

bool ping_ep_open(struct ping_ep *ep, const struct ping_rail *rail)
{
	struct ping_ep_name own = { 0 };

	return ping_ep_agree(ep, open_own(ep, rail, &own)) &&
	       swap(ep, &own, &ep->peer, sizeof(own)) && ping_ep_agree(ep, insert_peer(ep));
}

void ping_ep_close(struct ping_ep *ep)
{
	if (ep->ep)
		fi_close(&ep->ep->fid);
	if (ep->mr)
		fi_close(&ep->mr->fid);
	resources_close(&ep->resources);
	free(ep->region);
	free(ep->incoming);
	free(ep->outgoing);
}

bool ping_ep_posted(struct ping_ep *ep, const char *call, ssize_t ret)
{
	ep->outstanding += !ret;
	return succeeds(&ep->failure, call, ret);
}

/* The peer's verdict on the step may be there already. If it is good, this side goes on. */
static bool has_peer_failed(const struct ping_ep *ep)
{
	int32_t error = 0;
	ssize_t ret = recv(ep->session->socket, &error, sizeof(error), MSG_PEEK | MSG_DONTWAIT);

	return !ret || error;
}

static bool may_go_on(struct ping_ep *ep, const char *what)
{
	ep->is_peers_failure = has_peer_failed(ep);
	if (ep->is_peers_failure)
		return fail(&ep->failure, what, FI_ECANCELED, "the peer has given up");
	if (now_ms() >= ep->deadline)
		return fail(&ep->failure, what, FI_ETIMEDOUT, "it did not complete in time");
	sched_yield();
	return true;
}

static bool is_expected_error(struct ping_ep *ep, const char *what)
{
	bool was_expected = ep->expects_refusal;

	fail_with_cq_error(&ep->failure, what, ep->resources.cq);
	ep->expects_refusal = false;
	return was_expected && ep->failure.error == FI_EACCES;
}

bool ping_ep_complete(struct ping_ep *ep, const char *what)
{
	for (unsigned int polls = 1; ep->outstanding; polls++) {
		struct fi_cq_msg_entry entry;
		ssize_t ret = fi_cq_read(ep->resources.cq, &entry, 1);

		if (ret == -FI_EAGAIN) {
			if (!(polls % POLLS_FOR_EACH_LOOK) && !may_go_on(ep, what))
				return false;
			continue;
		}
		if (ret == -FI_EAVAIL ? !is_expected_error(ep, what)
				      : !succeeds(&ep->failure, "fi_cq_read", ret))
			return false;
		if (ret > 0 && (entry.flags & FI_RECV))
			ep->received = entry.len;
		ep->outstanding--;
	}
	return true;
}
