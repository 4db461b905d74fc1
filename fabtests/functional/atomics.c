/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomics as operations: their vectors, order and arguments. atomic_values.c has the arithmetic. */
#include <pthread.h>

#include "../common/access.h"
#include "../common/fixture.h"

static struct atomic swap_of_words(struct pair pair, size_t count)
{
	return (struct atomic){ .form = FORM_COMPARE,
				.type = FI_UINT64,
				.op = FI_CSWAP,
				.size = WORD,
				.operand = new_buffer(pair.a, .len = count * WORD, .seed = 2),
				.compare = new_buffer(pair.a, .len = count * WORD, .seed = 1),
				.result = new_buffer(pair.a, .len = count * WORD),
				.remote = new_region(pair.b, .len = count * WORD, .seed = 1),
				.context = pair.a };
}

static struct buffer cut(struct node *node, size_t pieces, unsigned int seed)
{
	return new_region(node, .len = 12 * WORD, .pieces = pieces, .seed = seed);
}

static void check_vectors(struct pair pair, size_t turn)
{
	struct atomic swap = swap_of_words(pair, 1);
	struct completion notice;

	in_case("vectors, turn %zu", turn);
	swap.operand = cut(pair.a, 1 + turn % 4, 2);
	swap.compare = cut(pair.a, 1 + (turn + 1) % 4, 1);
	swap.result = cut(pair.a, 1 + (turn + 2) % 4, 0);
	swap.remote = cut(pair.b, 1 + (turn + 3) % 4, 1);
	swap.flags = FI_INJECT | FI_REMOTE_CQ_DATA;
	swap.data = widest_data(pair.a) - turn;
	start_atomic(pair.a, &swap);
	fill(swap.operand, 0);
	fill(swap.compare, 0);
	await_success(pair.a->tx_cq, swap.context);
	require(holds(swap.remote, 2) && holds(swap.result, 1));
	notice = next_completion(pair.b->rx_cq);
	require_flags(notice.flags, FI_ATOMIC | FI_REMOTE_CQ_DATA);
	require_eq(notice.data, swap.data);
}

TEST(rdm_atomics, vectors_are_cut_anywhere_and_one_bad_segment_leaves_all_untouched)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .caps = one_sided_caps(FI_EP_RDM));
	struct buffer operand = new_buffer(pair.a, .len = 3 * WORD, .seed = 1);
	struct buffer target = new_region(pair.b, .len = operand.len);
	const struct fi_ioc ioc = { operand.data, 3 };
	const struct fi_rma_ioc remote[] = { { target.addr, 1, target.key },
					     { target.addr + WORD, 1, ~target.key },
					     { target.addr + 2 * WORD, 1, target.key } };

	for (size_t turn = 0; turn < 4; turn++)
		check_vectors(pair, turn);
	must(fi_atomicmsg(pair.a->ep,
			  &(struct fi_msg_atomic){ &ioc, NULL, 1, pair.a->peer, remote, 3,
						   FI_UINT64, FI_SUM, &target, 0 },
			  FI_REMOTE_CQ_DATA));
	await_refusal(pair.a, &target);
	require(holds(target, 0));
	require_quiet(pair.b->rx_cq);
}

/* More than a queue holds. Injected sums lie between the fetching ones, which show the order. */
static void check_order(struct pair pair)
{
	const size_t count = 150;
	struct buffer words = new_buffer(pair.a, .len = count * WORD);
	struct buffer step = new_buffer(pair.a, .len = WORD);
	struct buffer target = new_region(pair.b, .len = WORD);

	for (size_t i = 0; i < count; i++) {
		op_post(op_add, pair.a,
			&(struct op){ .call = CALL_INJECT,
				      .buf = with_word(step, 1000),
				      .remote = target });
		with_word(step, 0);
		op_post(op_fetch_add, pair.a,
			&(struct op){ .buf = with_word(slot(words, i, WORD), 1),
				      .remote = target });
	}
	await_successes(pair.a->tx_cq, count);
	for (size_t i = 0; i < count; i++)
		require_eq(word_in(slot(words, i, WORD)), 1000 + 1001 * i);
	require_quiet(pair.a->tx_cq);
}

TEST(atomics, they_take_effect_in_the_order_of_their_calls)
{
	const struct config rdm = { .type = FI_EP_RDM,
				    .caps = one_sided_caps(FI_EP_RDM),
				    .queue_size = 16 };
	struct pair pair = open_pair(.type = FI_EP_MSG, .caps = one_sided_caps(FI_EP_MSG));
	struct node *alone = node_open(&rdm);

	in_case("MSG");
	if (has_atomics(pair.a))
		check_order(pair);
	in_case("RDM");
	check_order(pair_open(&rdm));
	in_case("RDM, to itself");
	node_learn(alone, name_of(&alone->ep->fid));
	check_order((struct pair){ alone, alone });
}

#define CONTENDERS 3
#define TICKETS ((size_t)100)

/* A pair of its own, whose target has the same memory registered as the others' have. */
struct contender {
	struct pair pair;
	struct buffer tickets, counter;
	pthread_t thread;
};

static bool poll_pair(struct pair pair, struct completion *done)
{
	fi_cq_read(pair.b->rx_cq, NULL, 0);
	return poll_completion(pair.a->tx_cq, done);
}

static void *draw_tickets(void *arg)
{
	struct contender *self = arg;
	struct completion done;

	for (size_t i = 0; i < TICKETS; i++) {
		must(op_fetch_add(self->pair.a,
				  &(struct op){ .buf = with_word(slot(self->tickets, i, WORD), 1),
						.remote = self->counter }));
		spin_until(poll_pair(self->pair, &done));
		must(done.err);
	}
	return NULL;
}

static void check_contention(struct contender *all, struct buffer counter)
{
	bool drawn[CONTENDERS * TICKETS] = { false };

	for (struct contender *one = all; one < all + CONTENDERS; one++) {
		one->counter = region_over(one->pair.b, counter, BOTH_RIGHTS);
		must(pthread_create(&one->thread, NULL, draw_tickets, one));
	}
	for (struct contender *one = all; one < all + CONTENDERS; one++) {
		must(pthread_join(one->thread, NULL));
		for (size_t i = 0; i < TICKETS; i++) {
			uint64_t ticket = word_in(slot(one->tickets, i, WORD));

			require(ticket < ARRAY_SIZE(drawn) && !drawn[ticket]);
			drawn[ticket] = true;
		}
	}
	require_eq(word_in(counter), ARRAY_SIZE(drawn));
}

TEST(rdm_atomics, endpoints_that_contend_for_a_counter_each_draw_other_values)
{
	struct buffer memory = { .len = 3 * WORD, .data = scratch(3 * WORD) };
	uint64_t caps = one_sided_caps(FI_EP_RDM);
	struct contender all[CONTENDERS];

	for (size_t i = 0; i < CONTENDERS; i++) {
		all[i].pair = open_pair(.type = FI_EP_RDM, .caps = caps);
		all[i].tickets = new_buffer(all[i].pair.a, .len = TICKETS * WORD);
	}
	in_case("aligned");
	check_contention(all, slice(memory, 0, WORD));
	in_case("unaligned");
	check_contention(all, slice(memory, WORD + 3, WORD));
}

static void require_rejected(struct node *node, const struct atomic *atomic, int error)
{
	require_eq(try_atomic(node, atomic), has_atomics(node) ? error : -FI_EOPNOTSUPP);
}

TEST_MSG_AND_RDM(atomics, bad_arguments_are_rejected_and_have_no_effect)
{
	struct pair pair = open_pair(.type = type, .caps = one_sided_caps(type));
	const struct atomic good = swap_of_words(pair, 1);
	struct atomic bad = good;
	struct buffer *const buffers[] = { &bad.operand, &bad.compare, &bad.result, &bad.remote };

	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		in_case("buffer %zu is empty, or missing", i);
		bad = good;
		buffers[i]->len = 0;
		require_rejected(pair.a, &bad, -FI_EINVAL);
		buffers[i]->data = NULL;
		require_rejected(pair.a, &bad, -FI_EINVAL);
		in_case("buffer %zu has too many pieces", i);
		*buffers[i] = new_buffer(pair.a, .len = MAX_PIECES * WORD, .pieces = MAX_PIECES);
		require_rejected(pair.a, &bad, -FI_EINVAL);
	}
	in_case("other arguments");
	bad = good;
	bad.call = CALL_PLAIN;
	bad.result.data = NULL;
	require_rejected(pair.a, &bad, -FI_EINVAL);
	bad = good;
	bad.type = FI_UINT64 + 256;
	require_rejected(pair.a, &bad, -FI_EOPNOTSUPP);
	bad = good;
	bad.op = FI_CSWAP + 256;
	require_rejected(pair.a, &bad, -FI_EOPNOTSUPP);
	bad = good;
	bad.flags = FI_TAGGED;
	require_eq(try_atomic(pair.a, &bad), -FI_EBADFLAGS);
	require_eq(fi_atomicmsg(pair.a->ep, NULL, 0), -FI_EINVAL);
	require_eq(fi_query_atomic(pair.a->domain, FI_UINT64, FI_SUM, &(struct fi_atomic_attr){ 0 },
				   FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC),
		   -FI_EBADFLAGS);
	if (type == FI_EP_MSG) {
		bad = good;
		bad.remote.addr++;
		require_rejected(pair.a, &bad, -FI_EINVAL);
	}
	require_quiet(pair.a->tx_cq);
	require(holds(good.remote, good.remote.seed) && holds(good.result, 0));
}

TEST_RDM_AND_FRAMED(atomics, more_than_may_be_unanswered_wait_their_turn_and_succeed_in_order)
{
	const size_t count = 4096;
	struct pair pair =
		open_warm_pair(.type = type, .caps = FI_RMA | FI_ATOMIC, .queue_size = count);
	struct buffer words = new_buffer(pair.a, .len = count * WORD);
	struct buffer target = new_region(pair.b, .len = WORD);

	for (size_t i = 0; i < count; i++)
		must(op_fetch_add(pair.a, &(struct op){ .buf = with_word(slot(words, i, WORD), 1),
							.remote = target }));
	await_successes(pair.a->tx_cq, count);
	require_eq(word_in(target), count);
	for (size_t i = 0; i < count; i++)
		require_eq(word_in(slot(words, i, WORD)), i);
}
