/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A write that a broken connection cuts off is never done twice. The suite `resumed_writes` needs
 * an adapter that reports its PSN, and `doubtful_writes` one that does not. `spare_adapter` needs
 * two adapters.
 */
#include "../common/access.h"
#include "../common/process.h"
#include "peers.h"
#include "write_model.h"

#define PACKET_LEN (4 * KIB)
/* keel posts a long write in requests of this length, two at a time. */
#define FRAGMENT_LEN (CHUNK_LEN / 2)
#define LONG_LEN (2 * FRAGMENT_LEN + 3 * PACKET_LEN + 1)
#define BEHIND 4

struct write {
	struct buffer out, target;
};

static struct write new_write(struct pair pair, size_t len)
{
	static unsigned int seed;

	return (struct write){ new_buffer(pair.a, .len = len, .seed = ++seed),
			       new_region(pair.b, .len = len) };
}

/* Under this limit there are no lanes, so the requests of one QP can be counted. */
static struct pair open_settled_pair(void)
{
	limit_locked_memory(8 * MIB);
	return settle(open_pair_on_ports(1, 1));
}

/* No new connection is made until `hold-requests 0`, so the target can first look at its memory. */
static void write_until_broken(struct pair pair, struct write write, uint64_t flags,
			       const char *how)
{
	long broken = breaks_so_far();

	sim("hold-requests 1000");
	sim("break-qp %s", how);
	start_write(pair.a, .buf = write.out, .remote = write.target, .flags = flags);
	wait_until(breaks_so_far() > broken);
}

/* The bytes before `start` must still be reset. Resets those that follow, and returns their end. */
static size_t consume(struct write write, size_t start)
{
	uint8_t *target = write.target.data;
	size_t end = start + strnlen((char *)target + start, write.target.len - start);

	require(holds(slice(write.target, 0, start), 0));
	must(memcmp(target + start, write.out.data + start, end - start));
	memset(target + start, 0, end - start);
	return end;
}

static void require_cq_data_once(struct pair pair)
{
	require_flags(await_success(pair.b->rx_cq, NULL).flags, FI_REMOTE_CQ_DATA);
	pair_warm(pair);
}

TEST(resumed_writes, one_goes_on_from_the_first_packet_that_the_target_lacks)
{
	static const struct {
		const char *how;
		size_t len, landed;
	} cases[] = {
		{ "1 before", WORD, 0 },
		{ "1 after", WORD, WORD },
		{ "1 within", PACKET_LEN + 1, PACKET_LEN },
		{ "1 within both packets=7", RENDEZVOUS_LEN, 7 * PACKET_LEN },
		{ "1 after both", RENDEZVOUS_LEN, RENDEZVOUS_LEN },
		{ "1 after", LONG_LEN, FRAGMENT_LEN },
		{ "1 within requests=2 packets=100", LONG_LEN, FRAGMENT_LEN + 100 * PACKET_LEN },
		{ "3 within packets=3", LONG_LEN, LONG_LEN - 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pair pair = open_settled_pair();
		struct write write = new_write(pair, cases[i].len);

		in_case("break-qp %s, in %zu bytes", cases[i].how, cases[i].len);
		write_until_broken(pair, write, FI_REMOTE_CQ_DATA, cases[i].how);
		require_eq(consume(write, 0), cases[i].landed);
		sim("hold-requests 0");
		await_sent(pair.a, write.out);
		require_cq_data_once(pair);
		require_eq(consume(write, cases[i].landed), cases[i].len);
		close_and_count_objects();
	}
}

/* False if the new connection had no such request. */
static bool resume_twice(unsigned int nth)
{
	struct pair pair = open_settled_pair();
	struct write write = new_write(pair, LONG_LEN);
	long broken = breaks_so_far(), bytes = sim("count bytes");

	in_case("the second break is at request %u", nth);
	sim("break-again %u", nth);
	write_until_broken(pair, write, 0, "1 within packets=3");
	require_eq(consume(write, 0), 3 * PACKET_LEN);
	sim("hold-requests 0");
	await_sent(pair.a, write.out);
	disarm_breaks();
	require_eq(consume(write, 3 * PACKET_LEN), LONG_LEN);
	/* keel's own messages are far less than a packet. */
	require(sim("count bytes") - bytes < (long)(LONG_LEN + PACKET_LEN));
	close_and_count_objects();
	return breaks_so_far() == broken + 2;
}

TEST(resumed_writes, one_that_was_resumed_can_be_resumed_again)
{
	const unsigned int fragments = 3;
	unsigned int nth = 1;

	while (resume_twice(nth))
		nth++;
	require(nth > fragments);
}

static void require_not_repeated(struct pair pair, struct write write)
{
	struct completion done = await_error(pair.a->tx_cq, write.out.data, FI_EINTR);

	require(done.prov_errno);
	pair_warm(pair);
	require_quiet(pair.b->rx_cq);
	require(holds(write.target, 0));
	require_eq(peer_totals(pair.a).failed, 0);
}

TEST(doubtful_writes, one_that_may_have_landed_fails_and_has_no_cq_data)
{
	static const struct {
		const char *how;
		size_t len;
	} cases[] = {
		{ "1 after", WORD },
		{ "1 after both", RENDEZVOUS_LEN },
		{ "1 within", RENDEZVOUS_LEN },
		{ "1 within", LONG_LEN },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pair pair = open_settled_pair();
		struct write write = new_write(pair, cases[i].len);

		in_case("break-qp %s, in %zu bytes", cases[i].how, cases[i].len);
		write_until_broken(pair, write, FI_REMOTE_CQ_DATA, cases[i].how);
		require(consume(write, 0));
		sim("hold-requests 0");
		require_not_repeated(pair, write);
		close_and_count_objects();
	}
}

TEST(doubtful_writes, one_before_a_message_that_arrived_succeeds)
{
	struct pair pair = open_settled_pair();
	struct write write = new_write(pair, EAGER_LEN);

	write_until_broken(pair, write, FI_REMOTE_CQ_DATA, "1 after requests=2");
	require_eq(consume(write, 0), EAGER_LEN);
	sim("hold-requests 0");
	await_sent(pair.a, write.out);
	require_cq_data_once(pair);
	require(holds(write.target, 0));
}

/* While the path is cut, work is posted and nothing happens to it. */
static void start_writes_behind(struct pair pair, struct write writes[BEHIND])
{
	long posts = sim("count posts");

	for (size_t i = 0; i < BEHIND; i++) {
		writes[i] = new_write(pair, i % 2 ? WORD : EAGER_LEN);
		start_write(pair.a, .buf = writes[i].out, .remote = writes[i].target);
	}
	require(sim("count posts") >= posts + BEHIND);
}

static void require_landed(struct pair pair, const struct write writes[BEHIND])
{
	pair_warm(pair);
	for (size_t i = 0; i < BEHIND; i++)
		require(holds(writes[i].target, writes[i].out.seed));
}

TEST(doubtful_writes, those_behind_a_message_that_did_not_arrive_are_not_failed)
{
	struct write writes[BEHIND];
	struct buffer out, in;
	struct pair pair;

	set_keel("RETRY_COUNT", "1");
	pair = open_settled_pair();
	out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1);
	in = new_buffer(pair.b, .len = EAGER_LEN);
	start_recv(pair.b, .buf = in);
	sim("path sim0:1 sim0:1 down");
	start_send(pair.a, .buf = out);
	start_writes_behind(pair, writes);
	wait_until(peer_totals(pair.a).suspended);
	sim("path sim0:1 sim0:1 up");
	await_successes(pair.a->tx_cq, 1 + BEHIND);
	await_received(pair.b, in, out);
	require_landed(pair, writes);
}

TEST(doubtful_writes, those_behind_a_refused_one_are_not_failed)
{
	struct pair pair = open_settled_pair();
	struct write refused = new_write(pair, WORD), writes[BEHIND];

	refused.target = region_over(pair.b, refused.target, FI_REMOTE_READ);
	sim("path sim0:1 sim0:1 down");
	start_write(pair.a, .buf = refused.out, .remote = refused.target);
	start_writes_behind(pair, writes);
	sim("path sim0:1 sim0:1 up");
	for (size_t i = 0; i < 1 + BEHIND; i++) {
		struct completion done = next_completion(pair.a->tx_cq);

		require_eq(-done.err, done.context == refused.out.data ? -FI_EACCES : 0);
	}
	require_landed(pair, writes);
	require(holds(refused.target, 0));
}

TEST(doubtful_writes, a_bad_key_is_still_a_refusal)
{
	struct pair pair = open_settled_pair();
	struct buffer base = new_buffer(pair.b, .len = 2 * WORD, .seed = 1);
	struct buffer first = region_over(pair.b, slot(base, 0, WORD), BOTH_RIGHTS);
	struct buffer closed = region_over(pair.b, base, BOTH_RIGHTS), beyond = first;
	const struct access *write = &accesses[0];

	in_case("without the right");
	require_refused(pair, write, region_over(pair.b, base, FI_REMOTE_READ));
	in_case("beyond the region");
	beyond.data += WORD;
	beyond.addr += WORD;
	require_refused(pair, write, beyond);
	in_case("after the region was closed");
	release(&closed.mr->fid);
	require_refused(pair, write, closed);
	require_allowed(pair, write, first);
}

static struct node *open_repeating(bool repeats)
{
	set_keel("REPEAT_WRITES", repeats ? "yes" : "no");
	return open_on_port(1);
}

static struct write lose_acknowledgement(struct pair pair)
{
	struct write write = new_write(pair, EAGER_LEN);

	write_until_broken(settle(pair), write, FI_REMOTE_CQ_DATA, "1 after");
	require_eq(consume(write, 0), EAGER_LEN);
	sim("hold-requests 0");
	return write;
}

TEST(doubtful_writes, one_is_repeated_if_both_ends_allow_that)
{
	struct pair pair = join(open_repeating(true), open_repeating(true));
	struct write write = lose_acknowledgement(pair);

	await_sent(pair.a, write.out);
	require_cq_data_once(pair);
	require(holds(write.target, write.out.seed));
}

TEST(doubtful_writes, one_is_not_repeated_if_only_one_end_allows_that)
{
	for (int initiator_allows = 0; initiator_allows < 2; initiator_allows++) {
		struct node *initiator = open_repeating(initiator_allows);
		struct pair pair = join(initiator, open_repeating(!initiator_allows));

		in_case(initiator_allows ? "the initiator allows it" : "the target allows it");
		require_not_repeated(pair, lose_acknowledgement(pair));
		close_and_count_objects();
	}
}

TEST(resumed_writes, one_is_not_repeated_even_if_both_ends_allow_that)
{
	struct pair pair = join(open_repeating(true), open_repeating(true));
	struct write write = lose_acknowledgement(pair);

	await_sent(pair.a, write.out);
	require_cq_data_once(pair);
	require(holds(write.target, 0));
}

/* The acknowledgement is held back until the adapter, and its PSN, have gone. */
TEST(spare_adapter, a_write_to_an_adapter_that_died_is_not_repeated_on_the_spare)
{
	/* On iWARP a packet follows each write, and may tell the target that it has landed. */
	const bool may_succeed = is_iwarp();
	struct pair pair = settle(open_pair_on_ports(2, 1));
	struct write write = new_write(pair, EAGER_LEN), later = new_write(pair, EAGER_LEN);
	int err;

	sim("break-qp 1 after requests=32");
	start_write(pair.a, .buf = write.out, .remote = write.target);
	spin_until(write.target.data[EAGER_LEN - 1]);
	sim("fatal sim0");
	require_eq(consume(write, 0), EAGER_LEN);
	sim("break-now");
	err = next_completion(pair.a->tx_cq).err;
	require(err == FI_EINTR || (!err && may_succeed));
	start_write(pair.a, .buf = later.out, .remote = later.target,
		    .flags = FI_DELIVERY_COMPLETE);
	await_sent(pair.a, later.out);
	require(holds(later.target, later.out.seed) && holds(write.target, 0));
	require(peer_totals(pair.b).on_spare_path);
}

static void run_writes(struct write_model *model, size_t count)
{
	size_t until = write_model_done(model) + count;

	spin_until((write_model_step(model), write_model_done(model) >= until));
}

TEST(spare_adapter, no_write_lands_twice_when_the_adapter_dies_under_a_stream_of_them)
{
	struct node *target = open_on_port(1), *first = open_on_port(2);
	struct write_model *model = write_model_start(target, first, open_on_port(1), 1);

	run_writes(model, 200);
	sim("break-qp 1 after requests=8");
	write_model_step(model);
	sim("fatal sim0");
	sim("break-qp 0");
	run_writes(model, 200);
	write_model_drain(model);
	require_eq(peer_totals(target).on_spare_path, 2);
}

/* A stream has no write in flight at some moments, so one return alone would show little. */
#define STREAMS 6

struct stream {
	struct node *target;
	struct write_model *model;
};

static bool step_and_find_spare(struct stream *streams)
{
	bool on_spare = false;

	for (size_t i = 0; i < STREAMS; i++) {
		write_model_step(streams[i].model);
		on_spare |= peer_totals(streams[i].target).on_spare_path;
	}
	return on_spare;
}

TEST(spare_adapter, the_return_to_the_first_path_fails_no_write_of_a_stream)
{
	struct stream streams[STREAMS];

	notice_faults_quickly();
	for (struct stream *each = streams; each < streams + STREAMS; each++) {
		each->target = open_on_port(1);
		each->model = write_model_start(each->target, open_on_port(1), open_on_port(1),
						each - streams);
		run_writes(each->model, 100);
		write_model_drain(each->model);
	}

	/* Only messages are sent while the first path is being lost. */
	sim("carrier sim0:1 down");
	for (struct stream *each = streams; each < streams + STREAMS; each++) {
		write_model_drain(each->model);
		require_eq(peer_totals(each->target).on_spare_path, 2);
	}

	sim("carrier sim0:1 up");
	spin_until(!step_and_find_spare(streams));
	for (struct stream *each = streams; each < streams + STREAMS; each++) {
		run_writes(each->model, 100);
		require_eq(write_model_drain(each->model).interrupted, 0);
	}
}

/* Each outage is far shorter than the timeout, and all of them together are longer. */
TEST(resumed_writes, a_target_that_sends_nothing_does_not_add_up_its_outages)
{
	const int timeout_ms = 2000;
	struct write write;
	struct pair pair;

	set_keel("PEER_TIMEOUT", "2");
	pair = open_settled_pair();
	write = new_write(pair, WORD);
	for (int64_t start = now_ms(); now_ms() - start < timeout_ms * 3 / 2;) {
		write_until_broken(pair, write, 0, "1 after");
		poll_for(100);
		sim("hold-requests 0");
		await_sent(pair.a, write.out);
		settle(pair);
	}
	require_eq(peer_totals(pair.a).failed + peer_totals(pair.b).failed, 0);
}
