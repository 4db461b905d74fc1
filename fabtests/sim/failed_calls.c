/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each verbs call fails in turn, from fi_getinfo to closing. The steps here return false when the
 * provider reports an error, where those in ../common would fail the test.
 */

#include "../common/fixture.h"
#include "../common/process.h"
#include "sim.h"

/* The longest message is a rendezvous on RDM. */
static const size_t lens[] = { TINY_LEN, EAGER_LEN, RENDEZVOUS_LEN };

static bool worked(ssize_t status)
{
	require(status <= 0 && status > -FI_ERRNO_MAX);
	return !status;
}

/* Owns the object that the call makes, if it makes one. */
#define opened(call, object) (worked(call) && (own(&(object)->fid), true))

static bool open_fabric(struct node *node, enum fi_ep_type type)
{
	struct fi_info *hints = hints_for(&(struct config){ .type = type });

	return worked(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &node->info)) &&
	       opened(fi_fabric(own_info(node->info)->fabric_attr, &node->fabric, NULL),
		      node->fabric);
}

static bool open_eq(struct node *node)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_UNSPEC };

	return opened(fi_eq_open(node->fabric, &attr, &node->eq, NULL), node->eq);
}

static bool bind_eq_or_av(struct node *node)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE };

	if (node->info->ep_attr->type == FI_EP_MSG)
		return open_eq(node) && worked(fi_ep_bind(node->ep, &node->eq->fid, 0));
	return opened(fi_av_open(node->domain, &attr, &node->av, NULL), node->av) &&
	       worked(fi_ep_bind(node->ep, &node->av->fid, 0));
}

static bool bind_cq(struct node *node, struct fid_cq **cq, uint64_t direction)
{
	struct fi_cq_attr attr = { .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD };

	return opened(fi_cq_open(node->domain, &attr, cq, node), *cq) &&
	       worked(fi_ep_bind(node->ep, &(*cq)->fid, direction));
}

static bool open_endpoint(struct node *node)
{
	return opened(fi_domain(node->fabric, node->info, &node->domain, NULL), node->domain) &&
	       opened(fi_endpoint(node->domain, node->info, &node->ep, NULL), node->ep) &&
	       bind_eq_or_av(node) && bind_cq(node, &node->tx_cq, FI_TRANSMIT) &&
	       bind_cq(node, &node->rx_cq, FI_RECV) && worked(fi_enable(node->ep));
}

/* Whether there is an error entry or a shutdown event. It is left in the queue. */
static bool has_failure(struct node *node)
{
	uint64_t entry[64];
	uint32_t type;
	ssize_t len = node->eq ? fi_eq_read(node->eq, &type, entry, sizeof(entry), FI_PEEK) : 0;

	return len == -FI_EAVAIL || (len > 0 && type == FI_SHUTDOWN);
}

static bool has_event(struct node *node)
{
	uint64_t entry[64];
	uint32_t type;

	return fi_eq_read(node->eq, &type, entry, sizeof(entry), FI_PEEK) != -FI_EAGAIN;
}

/* A failure may be reported to either side, but it must be reported. */
static bool got_event(struct node *node, struct node *other, uint32_t type, struct event *event)
{
	wait_until(has_event(node) || has_failure(other));
	if (!has_event(node))
		return false;
	*event = next_event(node->eq);
	if (event->err || event->type == FI_SHUTDOWN)
		return false;
	require_eq(event->type, type);
	return true;
}

static bool connect_msg(struct node *client, struct node *server)
{
	struct node *host = scratch(sizeof(*host));
	struct fid_pep *pep;
	struct event event;
	struct name name;

	if (!open_fabric(host, FI_EP_MSG) || !open_eq(host) ||
	    !opened(fi_passive_ep(host->fabric, host->info, &pep, NULL), pep) ||
	    !worked(fi_pep_bind(pep, &host->eq->fid, 0)) || !worked(fi_listen(pep)))
		return false;
	name = name_of(&pep->fid);
	if (!open_fabric(client, FI_EP_MSG) || !open_endpoint(client))
		return false;

	/* A call that failed in fi_getinfo may have left the two with different families. */
	if (!worked(fi_connect(client->ep, &name.addr, NULL, 0)) ||
	    !got_event(host, client, FI_CONNREQ, &event))
		return false;
	server->fabric = host->fabric;
	server->info = event.info;
	return open_endpoint(server) && worked(fi_accept(server->ep, NULL, 0)) &&
	       got_event(client, server, FI_CONNECTED, &event) &&
	       got_event(server, client, FI_CONNECTED, &event);
}

static bool learn(struct node *node, struct node *other)
{
	struct name name = name_of(&other->ep->fid);

	return fi_av_insert(node->av, &name.addr, 1, &node->peer, 0, NULL) == 1;
}

static bool introduce(struct node *a, struct node *b, enum fi_ep_type type)
{
	return open_fabric(a, type) && open_endpoint(a) && open_fabric(b, type) &&
	       open_endpoint(b) && learn(a, b) && learn(b, a);
}

static bool make_buffer(struct node *node, struct buffer *buf, size_t len, unsigned int seed)
{
	*buf = fill((struct buffer){ .data = scratch(len), .len = len }, seed);
	if (!(node->info->domain_attr->mr_mode & FI_MR_LOCAL))
		return true;
	if (!opened(fi_mr_reg(node->domain, buf->data, len, FI_SEND | FI_RECV, 0, 0, 0, &buf->mr,
			      NULL),
		    buf->mr))
		return false;
	buf->desc = fi_mr_desc(buf->mr);
	return true;
}

static bool posted(op_call *call, struct node *node, struct buffer buf)
{
	ssize_t posting;

	wait_until((posting = call(node, &(struct op){ .buf = buf })) != -FI_EAGAIN);
	return worked(posting);
}

/* True once both have completed, or either has failed. */
static bool settled(struct node *from, struct completion *sent, struct node *to,
		    struct completion *received)
{
	if (!sent->context)
		poll_completion(from->tx_cq, sent);
	if (!received->context)
		poll_completion(to->rx_cq, received);
	return sent->err || received->err || (sent->context && received->context);
}

static bool transfer(struct node *from, struct node *to, size_t len, unsigned int seed)
{
	struct completion sent = { 0 }, received = { 0 };
	struct buffer out, in;

	if (!make_buffer(from, &out, len, seed) || !make_buffer(to, &in, len, 0) ||
	    !posted(op_recv, to, in) || !posted(op_send, from, out))
		return false;
	wait_until(settled(from, &sent, to, &received));
	if (sent.err || received.err)
		return false;
	require(sent.context == out.data && received.context == in.data);
	require_eq(received.len, len);
	require(holds(in, seed));
	return true;
}

static bool run_round(enum fi_ep_type type)
{
	struct node *a = scratch(sizeof(*a)), *b = scratch(sizeof(*b));
	bool good = type == FI_EP_MSG ? connect_msg(a, b) : introduce(a, b, type);

	for (size_t i = 0; good && i < ARRAY_SIZE(lens); i++) {
		size_t len = MIN(lens[i], MIN(max_payload(a), max_payload(b)));

		good = transfer(a, b, len, 2 * i + 1) && transfer(b, a, len, 2 * i + 2);
	}
	release_all();
	return good;
}

static void fail_each_call(enum fi_ep_type type)
{
	size_t descriptors, errors = 0;
	long objects;

	must(setenv("FI_KEEL_PEER_TIMEOUT", "2", 1));

	/* libfabric and rdma_cm keep what they open on first use. */
	require(run_round(type));
	objects = sim("count objects");
	descriptors = count_descriptors();

	for (unsigned int nth = 1;; nth++) {
		long failed = sim("count failed-calls");
		bool good;

		in_case("fail-call %u", nth);
		sim("fail-call %u", nth);
		good = run_round(type);
		sim("fail-call 0");
		require_eq(sim("count objects"), objects);
		require_eq(count_descriptors(), descriptors);
		if (sim("count failed-calls") == failed) {
			require(good);
			break;
		}
		errors += !good;
	}
	require(errors > 0);
}

TEST_MSG_AND_RDM(failed_call, each_gives_an_error_or_is_survived_and_nothing_leaks)
{
	fail_each_call(type);
}

TEST(dgram_failed_call, each_gives_an_error_or_is_survived_and_nothing_leaks)
{
	fail_each_call(FI_EP_DGRAM);
}
