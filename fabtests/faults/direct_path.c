/* SPDX-License-Identifier: BSD-2-Clause */
/* When keel takes the direct path, and when it leaves it to libmlx5. On the software ConnectX. */
#include <dlfcn.h>
#include <pthread.h>

#include "../../lab/sim/control.h"
#include "../common/fixture.h"
#include "../common/traffic.h"
#include "verbs.h"

static void control(const char *command)
{
	__typeof__(&keel_connectx_control) call = dlsym(RTLD_DEFAULT, "keel_connectx_control");

	require(call);
	must(call(command));
}

static void ask_for_direct_path(void)
{
	if (!verbs_probe())
		fail("this program runs only on the software ConnectX; use ./dev connectx");
	must(setenv("FI_KEEL_DIRECT", "yes", 1));
	must(setenv("FI_KEEL_SHM", "no", 1));
}

static void require_path(struct pair pair, bool direct)
{
	struct verbs_posts posts;

	verbs_watch((struct buffer){ 0 }, (struct buffer){ 0 });
	traffic_finish(start_traffic(pair, .kinds = TRAFFIC_SEND | TRAFFIC_WRITE | TRAFFIC_READ,
				     .count = 20, .both_ways = true));
	posts = verbs_posts();
	require(posts.requests >= 20);
	require_eq(posts.past_verbs, direct ? posts.requests : 0);
}

static void check_variable(enum fi_ep_type type, const char *name, const char *value, bool direct)
{
	ask_for_direct_path();
	must(setenv(name, value, 1));
	require_path(open_pair(.type = type, .caps = FI_RMA), direct);
}

TEST_MSG_AND_RDM(direct_path, is_taken_by_default)
{
	ask_for_direct_path();
	must(unsetenv("FI_KEEL_DIRECT"));
	require_path(open_pair(.type = type, .caps = FI_RMA), true);
}

TEST_MSG_AND_RDM(direct_path, is_left_if_the_setting_says_no)
{
	check_variable(type, "FI_KEEL_DIRECT", "no", false);
}

TEST_MSG_AND_RDM(direct_path, is_left_if_blueflame_is_turned_off)
{
	check_variable(type, "MLX5_SHUT_UP_BF", "1", false);
}

TEST_MSG_AND_RDM(direct_path, is_left_if_cqes_have_128_bytes)
{
	check_variable(type, "MLX5_CQE_SIZE", "128", false);
}

TEST_MSG_AND_RDM(direct_path, is_taken_if_no_data_arrives_in_cqes)
{
	check_variable(type, "MLX5_SCATTER_TO_CQE", "0", true);
}

static struct node *open_rdm_node(void)
{
	return node_open(&(struct config){ .type = FI_EP_RDM, .caps = FI_RMA });
}

/* Each request of the self-test fails in turn. */
TEST(direct_path, is_left_if_the_self_test_fails)
{
	const unsigned int requests = 10;

	ask_for_direct_path();
	for (unsigned int nth = 1; nth <= requests; nth++) {
		struct node *nodes[2];
		char command[32];

		in_case("request %u", nth);
		snprintf(command, sizeof(command), "break-qp %u before", nth);
		for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
			control(command);
			nodes[i] = open_rdm_node();
		}
		require_path(pair_introduce(nodes[0], nodes[1]), false);
		release_all();
		require_eq(verbs_counts().qps_live, 0);
		require_eq(verbs_counts().mrs_live, 0);
	}
}

TEST(direct_path, is_left_by_a_domain_whose_port_is_down_at_fi_enable_and_taken_by_the_next)
{
	struct config config = { .type = FI_EP_RDM, .caps = FI_RMA };
	struct node *a, *b;

	ask_for_direct_path();
	config.info = entries_for(hints_for(&config));
	control("carrier sim0:1 down");
	a = node_open(&config);
	b = node_open(&config);
	control("carrier sim0:1 up");
	require_path(pair_introduce(a, b), false);
	require_path(pair_open(&config), true);
}

/* Here a message is in its CQ when the send returns, so a CQ that is empty later was polled. */
TEST_MSG_AND_RDM(direct_path, is_polled_in_the_background_only_while_the_application_does_not_poll)
{
	const size_t count = 40;
	size_t in_background = 0;
	struct completion done;
	struct buffer out, in;
	struct pair pair;

	ask_for_direct_path();
	pair = open_warm_pair(.type = type);
	out = new_buffer(pair.a, .len = 8);
	in = new_buffer(pair.b, .len = out.len);
	for (size_t i = 0; i <= count; i++) {
		start_recv(pair.b, .buf = in);
		start_send(pair.a, .call = CALL_INJECT, .buf = out);
		if (!i)
			spin_until(!verbs_probe()->count_unpolled());
		sleep_ms(10);
		in_background += !verbs_probe()->count_unpolled();
		spin_until(poll_completion(pair.b->rx_cq, &done));
	}
	require(verbs_posts().past_verbs > count);
	require(in_background < count / 2);
}

struct late_send {
	struct node *from;
	struct buffer buf;
};

static void *send_late(void *argument)
{
	const struct late_send *send = argument;

	sleep_ms(20);
	must(try_send(send->from, .call = CALL_INJECT, .buf = send->buf));
	return NULL;
}

static void receive_blocking(struct pair pair, unsigned int seed)
{
	struct late_send send = { pair.a, new_buffer(pair.a, .len = 8, .seed = seed) };
	struct buffer in = new_buffer(pair.b, .len = send.buf.len);
	struct fi_cq_tagged_entry entry;
	int64_t start = now_ms();
	pthread_t sender;

	start_recv(pair.b, .buf = in);
	must(pthread_create(&sender, NULL, send_late, &send));
	require_eq(fi_cq_sread(pair.b->rx_cq, &entry, 1, NULL, PATIENCE_MS), 1);
	must(pthread_join(sender, NULL));
	require(now_ms() - start < PATIENCE_MS / 2);
	require(entry.op_context == in.data && holds(in, seed));
}

/* UD queues are always libmlx5's, so this domain has a CQ of each kind. */
static void check_mixed_domain(enum fi_ep_type first, enum fi_ep_type second)
{
	struct config config = { .type = first, .cq_wait = FI_WAIT_UNSPEC };
	struct pair pairs[2];
	struct node *a, *b;

	ask_for_direct_path();
	pairs[0] = pair_open(&config);
	config.type = second;
	config.beside = pairs[0].a;
	a = node_open(&config);
	config.beside = pairs[0].b;
	b = node_open(&config);
	pairs[1] = pair_introduce(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		exchange(pairs[i].a, pairs[i].b, TINY_LEN);
	verbs_watch((struct buffer){ 0 }, (struct buffer){ 0 });
	/* More than four events, which is where the sequence number of an arming wraps. */
	for (unsigned int round = 0; round < 12; round++) {
		in_case("round %u", round);
		receive_blocking(pairs[round % 2], round + 1);
	}
	require(verbs_posts().past_verbs >= 6);
	require_eq(verbs_posts().requests - verbs_posts().past_verbs, 6);
}

TEST(direct_path, blocking_reads_wake_in_a_domain_with_dgram_and_then_rdm)
{
	check_mixed_domain(FI_EP_DGRAM, FI_EP_RDM);
}

TEST(direct_path, blocking_reads_wake_in_a_domain_with_rdm_and_then_dgram)
{
	check_mixed_domain(FI_EP_RDM, FI_EP_DGRAM);
}
