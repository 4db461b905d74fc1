/* SPDX-License-Identifier: BSD-2-Clause */
/* Scalable endpoints: one name, and contexts that work as endpoints of their own. */
#include <pthread.h>

#include "../common/access.h"
#include "../common/fixture.h"
#include "../common/traffic.h"

#define CONTEXTS 4

#define open_scalable_pair(...) open_pair(.type = FI_EP_RDM, .contexts = CONTEXTS, __VA_ARGS__)

static void open_all(struct node *first, struct node *nodes[CONTEXTS])
{
	nodes[0] = first;
	for (int i = 1; i < CONTEXTS; i++)
		nodes[i] = node_open_context(first, i);
}

TEST(rdm_scalable, each_transmit_context_reaches_each_receive_context_and_no_other)
{
	struct pair pair = open_scalable_pair(.caps = FI_SOURCE);
	const fi_addr_t base = pair.a->peer;
	struct node *a[CONTEXTS], *b[CONTEXTS];

	open_all(pair.a, a);
	open_all(pair.b, b);
	for (int to = 0; to < CONTEXTS; to++) {
		require(same_name(name_of(&b[to]->rx_ep->fid), name_of(&pair.b->scalable->fid)));
		for (int from = 0; from < CONTEXTS; from++) {
			in_case("from %d to %d", from, to);
			a[from]->peer = fi_rx_addr(base, to, CONTEXT_BITS);
			require_eq(exchange(a[from], b[to], from % 2 ? RENDEZVOUS_LEN : TINY_LEN)
					   .source,
				   pair.b->peer);
		}
	}
	for (int i = 0; i < CONTEXTS; i++) {
		start_recv(b[i], .context = b[i]);
		require_quiet(b[i]->rx_cq);
	}
}

TEST(rdm_scalable, contexts_of_one_endpoint_reach_each_other_and_a_plain_endpoint)
{
	struct node *first = node_open(&(struct config){ .type = FI_EP_RDM, .contexts = CONTEXTS });
	struct node *third = node_open_context(first, 2);
	fi_addr_t self = node_learn(first, name_of(&first->scalable->fid));
	struct pair mixed;

	third->peer = self;
	first->peer = fi_rx_addr(self, 2, CONTEXT_BITS);
	pair_warm((struct pair){ first, third });
	third->peer = first->peer;
	exchange(third, third, RENDEZVOUS_LEN);

	mixed = pair_introduce(third, node_open(&(struct config){ .type = FI_EP_RDM }));
	exchange(third, mixed.b, RENDEZVOUS_LEN);
	exchange(mixed.b, first, RENDEZVOUS_LEN);
}

TEST(rdm_scalable, further_contexts_carry_every_kind_of_operation)
{
	for (int counting = 0; counting < 2; counting++) {
		struct pair first = open_scalable_pair(.caps = one_sided_caps(FI_EP_RDM) |
							       (counting ? FI_RMA_EVENT : 0),
						       .chosen_keys = counting);

		traffic_finish(start_traffic(pair_of_contexts(first, 1, 3),
					     .kinds = TRAFFIC_EVERYTHING, .count = 60,
					     .both_ways = true));
	}
}

TEST(rdm_scalable, a_receive_for_one_source_takes_from_any_of_its_contexts)
{
	struct pair pair = open_scalable_pair(.caps = FI_DIRECTED_RECV);
	struct node *other = node_open_context(pair.a, 1);
	struct buffer out = new_buffer(other, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	other->peer = pair.a->peer;
	start_recv(pair.b, .buf = in, .peer = &pair.b->peer, .tag = 1);
	start_send(other, .buf = out, .tag = 1);
	await_received(pair.b, in, out);
}

TEST(rdm_scalable, a_message_waits_for_a_context_that_is_opened_later)
{
	struct pair pair = open_scalable_pair();
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1), in;
	struct node *late;

	pair.a->peer = fi_rx_addr(pair.a->peer, 2, CONTEXT_BITS);
	start_send(pair.a, .buf = out);
	require_quiet(pair.b->rx_cq);
	late = node_open_context(pair.b, 2);
	in = new_buffer(late, .len = TINY_LEN);
	start_recv(late, .buf = in);
	await_received(late, in, out);
	await_sent(pair.a, out);
}

TEST(rdm_scalable, cq_data_waits_for_a_receive_context_whose_transmit_context_came_first)
{
	struct pair pair = open_scalable_pair(.caps = FI_RMA);
	struct buffer out = new_buffer(pair.a, .len = WORD, .seed = 1);
	struct buffer region = new_region(pair.b, .len = WORD);
	struct fid_ep *context;

	must(fi_tx_context(pair.b->scalable, 1, NULL, &context, NULL));
	own(&context->fid);
	must(fi_ep_bind(context, &pair.b->tx_cq->fid, FI_TRANSMIT));
	must(fi_enable(context));
	pair.a->peer = fi_rx_addr(pair.a->peer, 1, CONTEXT_BITS);
	start_write(pair.a, .buf = out, .remote = region, .data = 7,
		    .flags = FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE);
	await_sent(pair.a, out);

	must(fi_rx_context(pair.b->scalable, 1, NULL, &context, NULL));
	own(&context->fid);
	must(fi_ep_bind(context, &pair.b->rx_cq->fid, FI_RECV));
	must(fi_enable(context));
	require_eq(await_success(pair.b->rx_cq, NULL).data, 7);
}

TEST(rdm_scalable, a_send_to_a_context_that_does_not_exist_fails)
{
	struct pair pair = open_scalable_pair();
	fi_addr_t beyond = fi_rx_addr(pair.a->peer, CONTEXTS, CONTEXT_BITS);

	start_send(pair.a, .peer = &beyond, .context = &beyond, .flags = FI_TRANSMIT_COMPLETE);
	require(next_completion(pair.a->tx_cq).err);
	beyond = fi_rx_addr(pair.a->peer, 200, CONTEXT_BITS);
	require_eq(try_send(pair.a, .peer = &beyond), -FI_EINVAL);
	pair_warm(pair);
}

TEST(rdm_scalable, one_cq_and_one_counter_serve_several_contexts)
{
	struct pair pair = open_scalable_pair(.cq_wait = FI_WAIT_UNSPEC);
	struct fid_cntr *received = counter_open(pair.b);
	const fi_addr_t base = pair.a->peer;

	for (int i = 1; i < CONTEXTS; i++) {
		struct node node = *pair.b;
		struct fi_cq_tagged_entry entry;

		must(fi_rx_context(node.scalable, i, NULL, &node.rx_ep, NULL));
		own(&node.rx_ep->fid);
		must(fi_ep_bind(node.rx_ep, &node.rx_cq->fid, FI_RECV));
		must(fi_ep_bind(node.rx_ep, &received->fid, FI_RECV));
		must(fi_enable(node.rx_ep));
		start_recv(&node, .context = node.rx_ep);
		pair.a->peer = fi_rx_addr(base, i, CONTEXT_BITS);
		start_send(pair.a, .call = CALL_INJECT);
		must(fi_cntr_wait(received, i, PATIENCE_MS));
		require_eq(fi_cq_sread(node.rx_cq, &entry, 1, NULL, PATIENCE_MS), 1);
		require(entry.op_context == node.rx_ep);
	}
	require_eq(fi_cntr_read(received), CONTEXTS - 1);
}

TEST(rdm_scalable, a_transmit_context_delivers_its_injects_as_it_closes_and_can_be_opened_again)
{
	struct pair first = open_scalable_pair(), pair = pair_of_contexts(first, 1, 1);
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = EAGER_LEN);

	start_send(pair.a, .call = CALL_INJECT, .buf = out);
	release(&pair.a->ep->fid);
	release(&pair.a->tx_cq->fid);
	start_recv(pair.b, .buf = in);
	await_received(pair.b, in, out);
	exchange(pair.b, pair.a, RENDEZVOUS_LEN);

	pair.a->tx_cq = first.a->tx_cq;
	must(fi_tx_context(pair.a->scalable, 1, NULL, &pair.a->ep, NULL));
	own(&pair.a->ep->fid);
	must(fi_ep_bind(pair.a->ep, &pair.a->tx_cq->fid, FI_TRANSMIT));
	must(fi_enable(pair.a->ep));
	exchange(pair.a, pair.b, RENDEZVOUS_LEN);
}

TEST(rdm_scalable, a_closed_receive_context_leaves_its_buffers_alone)
{
	struct pair pair = pair_warm(pair_of_contexts(open_scalable_pair(), 1, 1));
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	start_recv(pair.b, .buf = in);
	release(&pair.b->rx_ep->fid);
	start_send(pair.a, .buf = new_buffer(pair.a, .len = TINY_LEN, .seed = 1),
		   .flags = FI_TRANSMIT_COMPLETE);
	await_successes(pair.a->tx_cq, 1);
	require_quiet(pair.b->rx_cq);
	require(holds(in, 0));
	exchange(pair.b, pair.a, RENDEZVOUS_LEN);
}

TEST(rdm_scalable, misuse_is_refused)
{
	struct node *node = node_open(&(struct config){ .type = FI_EP_RDM, .contexts = 2 });
	struct fi_info *info = own_info(fi_dupinfo(node->info));
	struct fid_ep *ep;

	node_learn(node, name_of(&node->scalable->fid));
	require_eq(fi_tx_context(node->scalable, 2, NULL, &ep, NULL), -FI_EINVAL);
	require_eq(fi_rx_context(node->scalable, -1, NULL, &ep, NULL), -FI_EINVAL);
	require_eq(fi_tx_context(node->scalable, 0, NULL, &ep, NULL), -FI_EBUSY);
	require_eq(fi_tx_context(node->scalable, 1, &(struct fi_tx_attr){ .caps = FI_TRIGGER }, &ep,
				 NULL),
		   -FI_EINVAL);
	require_eq(fi_close(&node->scalable->fid), -FI_EBUSY);
	require_eq(fi_scalable_ep_bind(node->scalable, &node->tx_cq->fid, FI_SEND), -FI_EINVAL);
	require_eq(fi_inject(node->scalable, NULL, 0, node->peer), -FI_EOPNOTSUPP);
	require_eq(fi_inject(node->rx_ep, NULL, 0, node->peer), -FI_EOPNOTSUPP);
	require_eq(fi_recv(node->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPNOTSUPP);

	must(fi_tx_context(node->scalable, 1, NULL, &ep, NULL));
	own(&ep->fid);
	require_eq(fi_inject(ep, NULL, 0, node->peer), -FI_EOPBADSTATE);
	require_eq(fi_ep_bind(ep, &node->tx_cq->fid, FI_RECV), -FI_EBADFLAGS);
	require_eq(fi_enable(ep), -FI_ENOCQ);

	require_eq(fi_endpoint(node->domain, info, &ep, NULL), -FI_ENOSYS);
	info->ep_attr->rx_ctx_cnt = info->domain_attr->max_ep_rx_ctx + 1;
	require_eq(fi_scalable_ep(node->domain, info, &ep, NULL), -FI_EINVAL);
	exchange(node, node, TINY_LEN);
}

struct talker {
	pthread_t thread;
	struct pair pair;
	struct buffer out, in;
};

/* It polls only its own CQs, which FI_THREAD_COMPLETION requires. */
static void *talk(void *argument)
{
	const struct talker *talker = argument;
	struct pair pair = talker->pair;
	struct completion done;

	for (unsigned int round = 1; round <= 40; round++) {
		size_t len = round % 4 ? TINY_LEN : talker->out.len;
		int left = 2;

		must(try_recv(pair.b, .buf = talker->in));
		must(try_send(pair.a, .buf = fill(slice(talker->out, 0, len), round)));
		spin_until(!(left -= poll_completion(pair.a->tx_cq, &done) +
				     poll_completion(pair.b->rx_cq, &done)));
		require(holds(slice(talker->in, 0, len), round));
	}
	return NULL;
}

TEST(rdm_threads, each_with_its_own_contexts_work_while_another_registers_and_inserts)
{
	struct pair first = open_scalable_pair(.caps = FI_RMA, .threading = FI_THREAD_SAFE);
	struct talker talkers[CONTEXTS];

	for (int i = 0; i < CONTEXTS; i++) {
		talkers[i].pair = i ? pair_of_contexts(first, i, i) : first;
		talkers[i].out = new_buffer(first.a, .len = RENDEZVOUS_LEN);
		talkers[i].in = new_buffer(first.b, .len = RENDEZVOUS_LEN);
	}
	for (int i = 0; i < CONTEXTS; i++)
		must(pthread_create(&talkers[i].thread, NULL, talk, &talkers[i]));
	for (int i = 0; i < 20; i++) {
		struct name name = name_of(&first.a->scalable->fid);
		fi_addr_t self;

		release(&new_region(first.a, .len = KIB).mr->fid);
		require_eq(fi_av_insert(first.a->av, &name.addr, 1, &self, 0, NULL), 1);
		must(fi_av_remove(first.a->av, &self, 1, 0));
	}
	for (int i = 0; i < CONTEXTS; i++)
		must(pthread_join(talkers[i].thread, NULL));
}

TEST_EACH_TYPE(shared_tx, an_endpoint_transmits_through_the_context_and_may_outlive_it)
{
	struct pair pair = open_pair(.type = type, .caps = FI_RMA, .shared_tx = true);
	struct fid_ep *unbound;

	pair_warm(pair);
	write_and_read(pair.a, pair.b, RENDEZVOUS_LEN);
	release(&pair.a->shared_tx->fid);
	exchange(pair.a, pair.b, TINY_LEN);

	must(fi_endpoint(pair.a->domain, pair.a->info, &unbound, NULL));
	own(&unbound->fid);
	require_eq(fi_ep_bind(unbound, &pair.b->shared_tx->fid, 0), -FI_EDOMAIN);
	require_eq(fi_enable(unbound), -FI_EOPBADSTATE);
}
