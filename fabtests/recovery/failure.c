/* SPDX-License-Identifier: BSD-2-Clause */
/* Which faults make keel declare a peer failed, and how soon. The world has two ports. */
#include "../common/access.h"
#include "../common/remote.h"
#include "peers.h"

#define TIMEOUT "3"
#define TIMEOUT_MS 3000
/* Slack for noticing a fault, for the last attempt to end, and for a loaded machine. */
#define LATENESS_MS 7000

static void use_short_timeouts(void)
{
	set_keel("FAILOVER", "0");
	set_keel("PEER_TIMEOUT", TIMEOUT);
	notice_faults_quickly();
}

#define KINDS 7

static void start_one_of_each(struct pair pair, bool ended[KINDS])
{
	struct buffer large = new_buffer(pair.a, .len = RENDEZVOUS_LEN),
		      word = slot(large, 0, WORD);
	struct buffer target = new_region(pair.b, .len = large.len);
	struct buffer target_word = slot(target, 0, WORD);

	start_send(pair.a, .buf = word, .context = ended++, .flags = FI_TRANSMIT_COMPLETE);
	start_send(pair.a, .buf = word, .context = ended++, .flags = FI_DELIVERY_COMPLETE);
	start_send(pair.a, .buf = large, .context = ended++);
	start_write(pair.a, .buf = large, .remote = target, .context = ended++);
	start_read(pair.a, .buf = large, .remote = target, .context = ended++);
	op_post(op_fetch_add, pair.a,
		&(struct op){ .buf = word, .remote = target_word, .context = ended++ });
	start_write(pair.a, .buf = word, .remote = target_word, .context = ended,
		    .flags = FI_FENCE);
}

static void start_directed_receives(struct node *node, bool ended[2])
{
	start_recv(node, .peer = &node->peer, .context = &ended[0]);
	start_recv(node, .peer = &node->peer, .context = &ended[1], .tag = 1);
}

/* Returns the entry. */
static struct fi_keel_peer_entry require_told_of_failure(struct node *node)
{
	struct fi_keel_peer_entry entry;
	struct fi_keel_peer_totals totals;

	await_peer_entry(node, FI_KEEL_PEER_SUSPENDED);
	entry = await_peer_entry(node, FI_KEEL_PEER_FAILED);
	require_no_peer_entry(node);
	require(strlen(fi_eq_strerror(node->eq, entry.prov_errno, NULL, NULL, 0)) > 10);
	totals = peer_totals(node);
	require(totals.suspended == 1 && totals.failed == 1 && !totals.resumed);
	require_eq(lines_about_peer(node, "is suspended"), 1);
	require_eq(lines_about_peer(node, "has failed"), 1);
	return entry;
}

static void require_prompt_failures(struct node *node)
{
	int64_t start = now_ms();
	bool ended[3] = { false };

	must(try_send(node, .context = &ended[2], .flags = FI_DELIVERY_COMPLETE));
	start_directed_receives(node, ended);
	require_eq(await_each_ending(node->tx_cq, &ended[2], 1), 1);
	require_eq(await_each_ending(node->rx_cq, ended, 2), 2);
	require(now_ms() - start < LATENESS_MS);
}

TEST(failure, the_timeout_ends_each_operation_once_and_other_peers_do_not_notice)
{
	bool sends[KINDS] = { false }, receives[2] = { false }, anyones;
	struct pair lost, other;
	fi_addr_t others_handle;
	int64_t start;

	log_capture();
	use_short_timeouts();
	other = open_pair_on_ports(1, 1);
	others_handle = other.a->peer;
	lost = join(other.a, open_on_port(2));
	sim("path sim0:1 %s down", second_port());
	start = now_ms();
	start_one_of_each(lost, sends);
	start_directed_receives(lost.a, receives);
	start_recv(lost.a, .tag = 2, .context = &anyones);
	start_recv(lost.a, .tag = 3, .context = &others_handle, .peer = &others_handle);
	await_arrival(other.b, other.a);

	require_eq(await_each_ending(lost.a->tx_cq, sends, KINDS), KINDS);
	require_eq(await_each_ending(lost.a->rx_cq, receives, 2), 2);
	require(now_ms() - start >= TIMEOUT_MS && now_ms() - start < TIMEOUT_MS + LATENESS_MS);
	require(require_told_of_failure(lost.a).outage >= TIMEOUT_MS * 1000000ULL);

	in_case("new operations");
	require_prompt_failures(lost.a);
	require_no_peer_entry(lost.a);

	in_case("the other peer");
	start_send(other.b, .call = CALL_INJECT, .tag = 2);
	start_send(other.b, .call = CALL_INJECT, .tag = 3);
	await_success(other.a->rx_cq, &anyones);
	await_success(other.a->rx_cq, &others_handle);
	require_no_peer_entry(other.b);

	in_case("the path is back");
	sim("path sim0:1 %s up", second_port());
	pair_warm(lost);
}

TEST(failure, attempts_back_off_and_still_find_the_path_soon_after_it_returns)
{
	const int outage_ms = 6000;
	struct traffic *traffic;
	uint64_t attempts;
	struct pair pair;
	int64_t start;

	set_keel("FAILOVER", "0");
	repeat_writes_unless_resumed();
	notice_faults_quickly();
	pair = open_pair_on_ports(1, 1);
	attempts = peer_totals(pair.a).attempts;
	traffic = start_traffic(pair, .kinds = TRAFFIC_EVERYTHING, .count = 100);
	traffic_run_until(traffic, 10);
	sim("path sim0:1 sim0:1 down");
	spin_until(traffic_step(traffic) && peer_totals(pair.a).suspended);
	start = now_ms();
	poll_for(outage_ms);
	attempts = peer_totals(pair.a).attempts - attempts;

	/* After ten attempts the back-off is at its longest, half a second or more. */
	require(attempts >= 5 && attempts <= 12 + (uint64_t)(now_ms() - start) / 500);
	sim("path sim0:1 sim0:1 up");
	start = now_ms();
	traffic_finish(traffic);
	require(now_ms() - start < LATENESS_MS);
}

TEST(failure, an_idle_peer_that_timed_out_loses_nothing_when_the_path_is_back)
{
	struct buffer out, in;
	struct pair pair;

	log_capture();
	use_short_timeouts();
	pair = open_pair_on_ports(1, 1);
	out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1);
	in = new_buffer(pair.b, .len = out.len);
	start_send(pair.a, .buf = out, .tag = 1, .flags = FI_DELIVERY_COMPLETE);
	await_sent(pair.a, out);
	pair_warm(pair);
	poll_for(100);
	sim("address del sim0:1 127.42.1.1");
	require_told_of_failure(pair.a);
	require_told_of_failure(pair.b);

	sim("address add sim0:1 127.42.1.1");
	poll_for(2000);
	traffic_finish(start_traffic(pair, .kinds = TRAFFIC_ALL, .count = 50, .both_ways = true));
	start_recv(pair.b, .buf = in, .tag = 1);
	await_received(pair.b, in, out);
}

#define OLD_TAG 7
#define OLD_SEED 3

/* Leaves a message unexpected, and stops polling until it is signalled. Then it echoes one. */
static void be_peer(struct remote *parent)
{
	struct node *node = remote_meet(parent);
	struct buffer buf = new_buffer(node, .len = RENDEZVOUS_LEN, .seed = OLD_SEED);

	start_send(node, .buf = slice(buf, 0, EAGER_LEN), .tag = OLD_TAG,
		   .flags = FI_DELIVERY_COMPLETE);
	await_sent(node, buf);
	remote_notify(parent);
	remote_await(parent);
	start_recv(node, .buf = buf);
	await_success(node->rx_cq, buf.data);
	start_send(node, .buf = buf);
	await_sent(node, buf);
}

static struct node *meet(struct remote *child)
{
	struct node *node;

	log_capture();
	node = open_on_port(1);
	remote_introduce(child, node);
	remote_await(child);
	return node;
}

static void require_receives_fail_within(struct node *node, bool ended[2], int ms)
{
	int64_t start = now_ms();

	require_eq(await_each_ending(node->rx_cq, ended, 2), 2);
	require(now_ms() - start < ms);
}

TEST(failure, a_killed_peer_fails_its_directed_receives_long_before_the_timeout)
{
	struct remote child = remote_fork(be_peer);
	struct node *node = meet(&child);
	bool ended[2] = { false };

	start_directed_receives(node, ended);
	remote_kill(&child);
	require_receives_fail_within(node, ended, 4000 + LATENESS_MS);
	require_eq(require_told_of_failure(node).err, FI_ECONNREFUSED);
	require_prompt_failures(node);
}

TEST(failure, a_peer_that_was_heard_only_from_a_further_context_fails_each_directed_receive)
{
	struct pair pair;
	struct node *other;

	use_short_timeouts();
	pair = open_pair(.type = FI_EP_RDM, .caps = FI_DIRECTED_RECV, .contexts = 2);
	other = node_open_context(pair.b, 1);
	other->peer = pair.b->peer;
	await_arrival(other, pair.a);
	sim("path sim0:1 sim0:1 down");
	for (int round = 0; round < 2; round++) {
		bool ended[2] = { false };

		start_directed_receives(pair.a, ended);
		require_eq(await_each_ending(pair.a->rx_cq, ended, 2), 2);
	}
}

static struct buffer region_with_key(struct node *node, uint64_t key)
{
	struct buffer buf = new_buffer(node, .len = RENDEZVOUS_LEN);

	must(fi_mr_reg(node->domain, buf.data, buf.len, BOTH_RIGHTS, 0, key, 0, &buf.mr, NULL));
	own(&buf.mr->fid);
	buf.key = key;
	return buf;
}

TEST(failure, a_replayed_write_fails_if_its_key_has_gone_to_another_region)
{
	struct buffer region, out;
	bool ended[2] = { false };
	struct pair pair;

	set_keel("FAILOVER", "0");
	repeat_writes_unless_resumed();
	notice_faults_quickly();
	pair = open_pair(.type = FI_EP_RDM, .caps = FI_RMA, .chosen_keys = true);
	region = region_with_key(pair.b, 7);
	out = new_buffer(pair.a, .len = region.len, .seed = 1);
	start_write(pair.a, .buf = out, .remote = region);
	await_sent(pair.a, out);

	sim("path sim0:1 sim0:1 down");
	start_write(pair.a, .buf = slot(out, 0, WORD), .remote = slot(region, 0, WORD),
		    .context = &ended[0]);
	start_write(pair.a, .buf = out, .remote = region, .context = &ended[1]);
	release(&region.mr->fid);
	region = region_with_key(pair.b, 7);
	sim("path sim0:1 sim0:1 up");
	require_eq(await_each_ending(pair.a->tx_cq, ended, 2), 2);
	require(holds(region, 0));

	start_write(pair.a, .buf = out, .remote = region, .flags = FI_DELIVERY_COMPLETE);
	await_sent(pair.a, out);
	require(holds(region, 1));
}

TEST(failure, a_host_that_is_powered_off_fails_though_only_a_directed_receive_waits)
{
	struct remote child = remote_fork(be_peer);
	bool ended[2] = { false };
	struct node *node;

	use_short_timeouts();
	node = meet(&child);
	must(fi_set_val(&node->eq->fid, FI_KEEL_EQ_SUBSCRIBE, &(uint64_t){ 0 }));
	start_directed_receives(node, ended);
	poll_for(100);
	sim("power-off %d", child.pid);
	require_receives_fail_within(node, ended, TIMEOUT_MS + LATENESS_MS);
	require(peer_totals(node).probes && peer_totals(node).failed == 1);
	require_no_peer_entry(node);
	require_prompt_failures(node);
	remote_kill(&child);
}

TEST(failure, a_subscriber_hears_of_a_power_off_though_its_receive_is_for_anyone)
{
	struct remote child = remote_fork(be_peer);
	struct node *node;

	use_short_timeouts();
	node = meet(&child);
	start_recv(node, .context = node);
	poll_for(100);
	sim("power-off %d", child.pid);
	require_told_of_failure(node);
	require_quiet(node->rx_cq);
	remote_kill(&child);
}

TEST(failure, a_peer_that_never_existed_fails_a_send_and_no_directed_receive)
{
	bool sent = false, ended[2] = { false };
	struct node *node, *absent;

	use_short_timeouts();
	node = open_on_port(1);
	absent = open_on_port(1);
	node_learn(node, name_of(&absent->ep->fid));
	release(&absent->ep->fid);
	start_directed_receives(node, ended);
	start_send(node, .context = &sent);
	require_eq(await_each_ending(node->tx_cq, &sent, 1), 1);
	poll_for(PAST_REFUSALS_MS);
	require_quiet(node->rx_cq);
	for (size_t i = 0; i < ARRAY_SIZE(ended); i++) {
		must(fi_cancel(&node->ep->fid, &ended[i]));
		await_error(node->rx_cq, &ended[i], FI_ECANCELED);
	}
}

static void wait_out_idle_peer(bool frozen)
{
	struct remote child = remote_fork(be_peer);
	struct buffer out, in;
	struct node *node;

	use_short_timeouts();
	set_keel("PEER_TIMEOUT", "1");
	node = meet(&child);
	out = new_buffer(node, .len = RENDEZVOUS_LEN, .seed = 1);
	in = new_buffer(node, .len = out.len);
	if (frozen)
		remote_freeze(&child);
	start_recv(node, .buf = in, .peer = &node->peer);
	start_send(node, .buf = out);
	poll_for(PAST_REFUSALS_MS);
	require(peer_totals(node).probes > 0);
	remote_thaw(&child);
	remote_notify(&child);
	await_sent(node, out);
	await_received(node, in, out);
	remote_join(&child);
	require_no_peer_entry(node);
}

TEST(failure, a_peer_that_does_not_poll_is_no_failure)
{
	wait_out_idle_peer(false);
}

TEST(failure, a_peer_whose_process_is_stopped_is_no_failure)
{
	wait_out_idle_peer(true);
}

TEST(failure, a_peer_that_closed_in_good_order_is_no_failure_and_is_forgotten)
{
	struct pair pair;

	log_capture();
	use_short_timeouts();
	pair = open_pair_on_ports(1, 1);
	start_recv(pair.b, .context = &pair);
	close_beside_peer(pair);
	poll_for(PAST_REFUSALS_MS);
	require_no_peer_entry(pair.b);
	require_quiet(pair.b->rx_cq);
	require_eq(log_count("peer"), 0);
	must(fi_av_remove(pair.b->av, &pair.b->peer, 1, 0));
	wait_until(!peer_totals(pair.b).peers);
}

TEST(failure, a_send_that_is_lost_with_its_qp_is_counted_as_replayed)
{
	struct pair pair = open_pair_on_ports(1, 1);

	poll_for(100);
	require_eq(peer_totals(pair.a).replayed, 0);
	sim("break-qp 1 before");
	exchange(pair.a, pair.b, EAGER_LEN);
	require(peer_totals(pair.a).replayed > 0);
}

static void restart_peer(bool after_its_failure)
{
	struct remote child = remote_fork(be_peer);
	struct node *node = meet(&child), *successor;
	struct buffer in = new_buffer(node, .len = EAGER_LEN), out;

	remote_kill(&child);
	if (after_its_failure)
		require_told_of_failure(node);
	/* A send on the old connection would fail, since the old process might have seen it. */
	wait_until(!peer_totals(node).connected);
	successor = node_open_at(name_of_peer(node));
	node_learn(successor, name_of(&node->ep->fid));
	pair_warm((struct pair){ node, successor });

	out = new_buffer(successor, .len = in.len, .seed = OLD_SEED + 1);
	start_recv(node, .buf = in, .tag = OLD_TAG, .peer = &node->peer);
	await_received(node, in, ((struct buffer){ .len = in.len, .seed = OLD_SEED }));
	start_recv(node, .buf = in, .tag = OLD_TAG, .peer = &node->peer);
	require_quiet(node->rx_cq);
	start_send(successor, .buf = out, .tag = OLD_TAG);
	await_received(node, in, out);
	require_eq(peer_totals(node).failed, 1);
}

TEST(failure, a_peer_that_restarts_at_once_is_reached_again_and_its_old_message_is_kept)
{
	restart_peer(false);
}

TEST(failure, a_peer_that_restarts_after_failing_is_reached_again_and_its_old_message_is_kept)
{
	restart_peer(true);
}
