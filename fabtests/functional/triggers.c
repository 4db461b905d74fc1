/* SPDX-License-Identifier: BSD-2-Clause */
/* Triggered operations, and the domain's deferred work queue. */
#include <rdma/fi_trigger.h>

#include "../common/access.h"
#include "../common/fixture.h"

static struct pair open_triggering_pair(void)
{
	return open_pair(.type = FI_EP_RDM,
			 .caps = one_sided_caps(FI_EP_RDM) | FI_TRIGGER | FI_RMA_EVENT,
			 .counters = true);
}

static struct fi_triggered_context *at(struct fid_cntr *counter, size_t threshold)
{
	struct fi_triggered_context *context = scratch(sizeof(*context));

	context->event_type = FI_TRIGGER_THRESHOLD;
	context->trigger.threshold = (struct fi_trigger_threshold){ counter, threshold };
	return context;
}

TEST(rdm_triggers, sends_start_in_the_order_of_their_thresholds_and_read_their_buffers_then)
{
	static const size_t thresholds[] = { 3, 1, 3, 2 }, arrivals[] = { 1, 3, 0, 2 };
	struct pair pair = open_triggering_pair();
	struct fid_cntr *counter = counter_open(pair.a);
	struct buffer out[ARRAY_SIZE(thresholds)], in[ARRAY_SIZE(thresholds)];

	for (size_t i = 0; i < ARRAY_SIZE(out); i++) {
		out[i] = new_buffer(pair.a, .len = EAGER_LEN);
		in[i] = new_buffer(pair.b, .len = EAGER_LEN);
		start_recv(pair.b, .buf = in[i]);
		start_send(pair.a, .buf = out[i], .flags = FI_TRIGGER,
			   .context = at(counter, thresholds[i]));
		out[i] = fill(out[i], i + 1);
	}
	require_quiet(pair.b->rx_cq);
	must(fi_cntr_add(counter, 3));
	for (size_t i = 0; i < ARRAY_SIZE(out); i++)
		await_received(pair.b, in[i], out[arrivals[i]]);
	await_successes(pair.a->tx_cq, ARRAY_SIZE(out));
	require_eq(fi_cntr_read(pair.a->counter[COUNT_SEND]), ARRAY_SIZE(out));
}

TEST(rdm_triggers, each_access_and_a_receive_wait_and_a_threshold_that_is_met_does_not)
{
	struct pair pair = open_triggering_pair();
	struct fid_cntr *counter = counter_open(pair.a);
	struct buffer in = new_buffer(pair.a, .len = RENDEZVOUS_LEN);
	struct buffer out = new_buffer(pair.b, .len = RENDEZVOUS_LEN, .seed = 1);
	struct fi_triggered_context *context;
	size_t threshold = 0;

	for_each_access(access, pair.a) {
		struct buffer local = with_word(new_buffer(pair.a, .len = WORD), 5);
		struct buffer target = with_word(new_region(pair.b, .len = WORD), 100);

		in_case("%s", access->name);
		context = at(counter, ++threshold);
		op_post(access->call, pair.a,
			&(struct op){ .buf = local,
				      .remote = target,
				      .context = context,
				      .flags = FI_TRIGGER | FI_DELIVERY_COMPLETE });
		require_quiet(pair.a->tx_cq);
		require(word_in(local) == 5 && word_in(target) == 100);
		must(fi_cntr_set(counter, threshold));
		await_success(pair.a->tx_cq, context);
		require(word_in(local) != 5 || word_in(target) != 100);
	}

	start_send(pair.b, .buf = out, .tag = 1);
	context = at(counter, threshold + 1);
	start_recv(pair.a, .buf = in, .tag = 1, .context = context, .flags = FI_TRIGGER);
	require_quiet(pair.a->rx_cq);
	must(fi_cntr_add(counter, 1));
	await_success(pair.a->rx_cq, context);
	require(holds(in, out.seed));

	context = at(counter, 1);
	start_send(pair.a, .context = context, .flags = FI_TRIGGER);
	await_success(pair.a->tx_cq, context);
}

TEST(rdm_triggers, a_write_sets_off_an_answer_at_a_target_that_makes_no_call)
{
	struct pair pair = open_triggering_pair();
	struct buffer question = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1);
	struct buffer relay = new_region(pair.b, .len = EAGER_LEN);
	struct buffer answer = new_region(pair.a, .len = EAGER_LEN);

	start_write(pair.b, .buf = relay, .remote = answer, .flags = FI_TRIGGER,
		    .context = at(pair.b->remote_writes, 1));
	start_write(pair.a, .buf = question, .remote = relay);
	must(fi_cntr_wait(pair.a->remote_writes, 1, PATIENCE_MS));
	require(holds(answer, question.seed));
}

TEST(rdm_triggers, more_than_the_queue_holds_start_together_and_none_is_lost)
{
	const size_t count = 200;
	struct pair pair = open_pair(.type = FI_EP_RDM, .caps = FI_TRIGGER, .queue_size = 4);
	struct fid_cntr *counter = counter_open(pair.a);

	for (size_t i = 0; i < count; i++) {
		start_send(pair.a, .tag = i + 1, .flags = FI_TRIGGER, .context = at(counter, 1));
		start_recv(pair.b, .tag = 1, .ignore = UINT64_MAX, .context = pair.b);
	}
	must(fi_cntr_add(counter, 1));
	for (size_t i = 0; i < count; i++)
		require_eq(await_success(pair.b->rx_cq, pair.b).tag, i + 1);
	await_successes(pair.a->tx_cq, count);
}

TEST(rdm_triggers, one_that_waits_can_be_canceled_holds_its_counter_and_goes_with_its_endpoint)
{
	struct pair pair = open_triggering_pair();
	struct fid_cntr *counter = counter_open(pair.a);
	struct fi_triggered_context *canceled = at(counter, 1);

	start_recv(pair.b, .context = pair.b);
	start_send(pair.a, .flags = FI_TRIGGER, .context = canceled);
	start_send(pair.a, .flags = FI_TRIGGER, .context = at(counter, 2));
	must(fi_cancel(&pair.a->ep->fid, canceled));
	await_error(pair.a->tx_cq, canceled, FI_ECANCELED);
	must(fi_cntr_add(counter, 1));
	require_eq(fi_close(&counter->fid), -FI_EBUSY);
	release(&pair.a->ep->fid);
	must(fi_cntr_add(counter, 1));
	require_quiet(pair.b->rx_cq);
	release(&counter->fid);
}

TEST(rdm_triggers, an_alias_makes_the_flag_a_default)
{
	struct pair pair = open_triggering_pair();
	struct fi_triggered_context *context = at(counter_open(pair.a), 1);
	struct node alias = *pair.a;

	must(fi_ep_alias(pair.a->ep, &alias.ep, FI_TRANSMIT | FI_TRIGGER));
	own(&alias.ep->fid);
	start_send(&alias, .call = CALL_PLAIN, .context = context);
	require_quiet(pair.a->tx_cq);
	require_eq(fi_close(&pair.a->ep->fid), -FI_EBUSY);
	must(fi_cntr_add(context->trigger.threshold.cntr, 1));
	await_success(pair.a->tx_cq, context);
}

TEST(rdm_triggers, misuse_is_refused_and_a_late_failure_is_reported)
{
	struct pair pair = open_triggering_pair();
	struct node *plain = node_open(&(struct config){ .type = FI_EP_RDM });
	struct fid_cntr *counter = counter_open(pair.a);
	struct fi_triggered_context *context = at(counter, 1);
	struct buffer wrong = new_region(pair.b, .len = WORD);

	require_eq(try_send(plain, .flags = FI_TRIGGER, .context = context), -FI_EBADFLAGS);
	require_eq(try_send(pair.a, .flags = FI_TRIGGER), -FI_EINVAL);
	require_eq(try_send(pair.a, .flags = FI_TRIGGER, .context = at(NULL, 1)), -FI_EINVAL);
	require_eq(try_send(pair.a, .flags = FI_TRIGGER, .context = at(counter_open(pair.b), 1)),
		   -FI_EINVAL);
	require_eq(try_send(pair.a, .flags = FI_TRIGGER | FI_INJECT, .context = context),
		   -FI_EBADFLAGS);
	require_eq(try_send(pair.a, .flags = FI_TRIGGER, .context = context,
			    .peer = &(fi_addr_t){ 99 }),
		   -FI_EINVAL);

	wrong.key ^= 1;
	start_write(pair.a, .buf = new_buffer(pair.a, .len = WORD), .remote = wrong,
		    .flags = FI_TRIGGER, .context = context);
	must(fi_cntr_add(counter, 1));
	await_refusal(pair.a, context);
}

static int control_work(struct node *node, int command, struct fi_deferred_work *work)
{
	return fi_control(&node->domain->fid, command, work);
}

TEST(rdm_triggers, a_deferred_receive_that_has_been_posted_can_be_canceled)
{
	struct pair pair = open_triggering_pair();
	struct fid_cntr *start = counter_open(pair.a), *done = counter_open(pair.a);
	struct fi_op_msg recv = { pair.a->ep, { .addr = FI_ADDR_UNSPEC, .context = &pair }, 0 };
	struct fi_deferred_work work = { .threshold = 0, start, done, FI_OP_RECV, .op.msg = &recv };

	must(control_work(pair.a, FI_QUEUE_WORK, &work));
	require_eq(control_work(pair.a, FI_CANCEL_WORK, &work), -FI_ENOENT);
	must(fi_cancel(&pair.a->ep->fid, &pair));
	wait_until(fi_cntr_readerr(done));
	release(&done->fid);
}

TEST(rdm_triggers, deferred_work_is_chained_by_its_counters_and_reports_to_nothing_else)
{
	struct pair pair = open_triggering_pair();
	struct fid_cntr *start = counter_open(pair.a), *sent = counter_open(pair.a);
	struct fid_cntr *end = counter_open(pair.a);
	struct buffer out = new_buffer(pair.a, .len = RENDEZVOUS_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = RENDEZVOUS_LEN);
	struct fi_op_msg send = { pair.a->ep,
				  { &(struct iovec){ out.data, out.len }, .iov_count = 1,
				    .addr = pair.a->peer },
				  0 };
	struct fi_op_cntr add = { end, 10 };
	struct fi_deferred_work works[] = {
		{ .threshold = 1, start, sent, FI_OP_SEND, .op.msg = &send },
		{ .threshold = 1, sent, NULL, FI_OP_CNTR_ADD, .op.cntr = &add },
		{ .threshold = 1, start, NULL, FI_OP_CNTR_ADD, .op.cntr = &add },
		{ .threshold = 1, end, NULL, FI_OP_CNTR_ADD, .op.cntr = &add },
	};

	for (size_t i = 0; i < ARRAY_SIZE(works); i++)
		must(control_work(pair.a, FI_QUEUE_WORK, &works[i]));
	must(control_work(pair.a, FI_CANCEL_WORK, &works[2]));
	require_eq(control_work(pair.a, FI_CANCEL_WORK, &works[2]), -FI_ENOENT);
	must(control_work(pair.a, FI_FLUSH_WORK, &works[3]));

	start_recv(pair.b, .buf = in);
	must(fi_cntr_add(start, 1));
	await_received(pair.b, in, out);
	wait_until(fi_cntr_read(end));
	require_quiet(pair.a->tx_cq);
	require_eq(fi_cntr_read(end), 10);
	require_eq(fi_cntr_read(sent), 1);
	require_eq(fi_cntr_read(pair.a->counter[COUNT_SEND]), 0);
}
