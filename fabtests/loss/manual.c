/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Under FI_PROGRESS_MANUAL, keel's thread does not write to the application's buffers. They are
 * protected here while it runs, so a write would end the test. Node b is the one that does not
 * poll.
 */
#include <poll.h>
#include <sys/mman.h>

#include "loss.h"
#include "unpinnable.h"

#define COUNT ((size_t)7)
#define AREA_LEN (COUNT * INJECT_LIMIT)
#define UNMATCHED_TAG 99
/* More than keel's thread takes in for the next poll to copy. */
#define PAST_DEFERRED (18 * MIB)
/* keel's thread takes over after 200 ms at most. */
#define TAKEOVER_MS 500

static const struct batch mixed = { .count = COUNT };

static struct buffer map_pages(size_t len)
{
	void *pages = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(pages != MAP_FAILED);
	return (struct buffer){ .data = pages, .len = len };
}

static struct buffer map_area(void)
{
	return map_pages(AREA_LEN);
}

static void protect(struct buffer area)
{
	must(mprotect(area.data, area.len, PROT_NONE));
}

static void require_untouched(struct buffer area)
{
	must(mprotect(area.data, area.len, PROT_READ | PROT_WRITE));
	require(holds(area, 0));
}

/* Polls only this CQ. */
static struct completion next_alone(struct fid_cq *cq)
{
	struct completion done;

	spin_until(poll_completion(cq, &done));
	return done;
}

/* Returns when b's thread has processed all that a has sent. */
static void await_thread(struct pair pair)
{
	static char context;
	struct completion done;

	must(try_send(pair.a, .tag = UNMATCHED_TAG, .context = &context,
		      .flags = FI_DELIVERY_COMPLETE | FI_COMPLETION));
	done = next_alone(pair.a->tx_cq);
	require(!done.err && done.context == &context);
}

static void post_receives(struct node *node, struct buffer area, uint64_t tag)
{
	for (size_t n = 0; n < COUNT; n++)
		must(try_recv(node, .buf = slot(area, n, INJECT_LIMIT), .tag = tag));
}

static void inject_unseen(struct pair pair, uint64_t tag)
{
	run_here(pair.a, send_all, .count = COUNT, .tag = tag, .inject = true);
	await_thread(pair);
}

/* Returns the area, whose receives have each matched a message, and is still protected. */
static struct buffer match_unseen(struct pair pair, uint64_t tag)
{
	struct buffer area = map_area();

	post_receives(pair.b, area, tag);
	protect(area);
	inject_unseen(pair, tag);
	return area;
}

static void require_messages(struct buffer area)
{
	for (size_t n = 0; n < COUNT; n++)
		require_message(&mixed, n, slot(area, n, INJECT_LIMIT).data);
}

/* Each message must be in its buffer by the time of its own completion. */
static void require_completions(struct node *node, struct buffer area)
{
	for (size_t n = 0; n < COUNT; n++) {
		struct completion done =
			await_success(node->rx_cq, slot(area, n, INJECT_LIMIT).data);

		require_eq(done.len, message_len(&mixed, n));
		require(n % 2 == 0 || done.data == n);
		require_message(&mixed, n, done.context);
	}
	require_quiet(node->rx_cq);
}

TEST_RDM_AND_FRAMED(manual, receive_buffers_are_filled_by_the_next_poll_and_not_before)
{
	const struct config configs[] = {
		{ .type = type },
		{ .type = type, .shared_rx = true },
		{ .type = type, .threading = FI_THREAD_SAFE },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(configs); i++) {
		struct pair pair = pair_open(&configs[i / 2]);
		struct buffer area;

		in_case("configuration %zu, tag %zu", i / 2, i % 2);
		area = match_unseen(pair, i % 2);
		require_untouched(area);
		require_completions(pair.b, area);
	}
}

TEST_RDM_AND_FRAMED(manual, a_fence_sees_a_message_in_a_region_though_the_receiver_never_polls)
{
	struct pair pair = open_warm_pair(.type = type, .caps = FI_RMA | FI_FENCE);

	/* The second region is opened after keel has searched for the first. */
	for (unsigned int seed = 1; seed <= 2; seed++) {
		struct buffer target = new_region(pair.b, .len = TINY_LEN);
		struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = seed);
		struct buffer back = new_buffer(pair.a, .len = TINY_LEN);
		struct buffer area;

		start_recv(pair.b, .buf = target);
		area = match_unseen(pair, TAG);
		must(try_send(pair.a, .buf = out));
		must(op_read(pair.a,
			     &(struct op){ .buf = back, .remote = target, .flags = FI_FENCE }));
		require(next_alone(pair.a->tx_cq).context == out.data);
		require(next_alone(pair.a->tx_cq).context == back.data);
		require(holds(back, seed));
		require_untouched(area);
		await_successes(pair.b->rx_cq, COUNT);
		await_received(pair.b, target, out);
	}
}

TEST_RDM_AND_FRAMED(manual, a_program_may_unmap_its_buffers_and_close_without_polling)
{
	for (int shared = 0; shared < 2; shared++) {
		struct pair pair = open_pair(.type = type, .shared_rx = shared);
		struct buffer area = match_unseen(pair, TAG);

		must(munmap(area.data, area.len));
		release(&pair.b->ep->fid);
		if (shared)
			release(&pair.b->shared_rx->fid);
		/* The CQ outlives the endpoint, and reading it must not make the copies. */
		for (struct completion done; poll_completion(pair.b->rx_cq, &done);)
			require(done.err);
	}
}

TEST_RDM_AND_FRAMED(manual, receives_of_a_shared_context_are_filled_after_their_endpoint_has_closed)
{
	struct pair pair = open_pair(.type = type, .shared_rx = true);
	struct buffer area = match_unseen(pair, TAG);

	release(&pair.b->ep->fid);
	require_untouched(area);
	require_completions(pair.b, area);
}

TEST_RDM_AND_FRAMED(manual, messages_that_arrive_during_a_close_are_not_copied)
{
	struct pair pair = open_warm_pair(.type = type);
	struct buffer area = map_area();

	post_receives(pair.b, area, TAG);
	/* The close waits for this. It comes first, since a send may fill receive buffers too. */
	run_here(pair.b, send_all, .count = 1, .flags = FI_DELIVERY_COMPLETE);
	protect(area);
	run_here(pair.a, send_all, .count = COUNT, .tag = TAG, .inject = true);
	release(&pair.b->ep->fid);
	require_untouched(area);
}

TEST_RDM_AND_FRAMED(manual, a_multi_receive_buffer_is_filled_in_order_and_released_last)
{
	struct pair pair = open_pair(.type = type, .caps = FI_MULTI_RECV);
	struct buffer area = map_area();
	size_t least = 1, room = 0;
	struct completion done;

	for (size_t n = 0; n < COUNT; n++)
		room += message_len(&mixed, n);
	must(fi_setopt(&pair.b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least,
		       sizeof(least)));
	start_recv(pair.b, .buf = slice(area, 0, room), .flags = FI_MULTI_RECV);
	protect(area);
	inject_unseen(pair, 0);
	require_untouched(area);
	for (size_t n = 0; n < COUNT; n++) {
		done = await_success(pair.b->rx_cq, area.data);
		require(n == COUNT - 1 || !(done.flags & FI_MULTI_RECV));
		require_message(&mixed, n, done.buf);
	}
	if (!(done.flags & FI_MULTI_RECV))
		require_flags(await_success(pair.b->rx_cq, area.data).flags, FI_MULTI_RECV);
}

TEST_RDM_AND_FRAMED(manual, scattered_and_truncated_receives_wait_too)
{
	struct pair pair = open_pair(.type = type);
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1), area = map_area();
	struct buffer pieces = slice(area, 0, out.len), narrow = slice(area, INJECT_LIMIT, 100);

	pieces.pieces = 4;
	start_recv(pair.b, .buf = pieces);
	start_recv(pair.b, .buf = narrow);
	protect(area);
	for (int n = 0; n < 2; n++)
		must(try_send(pair.a, .call = CALL_INJECT, .buf = out));
	await_thread(pair);
	require_untouched(area);
	await_received(pair.b, pieces, out);
	require_eq(await_error(pair.b->rx_cq, narrow.data, FI_ETRUNC).olen, out.len - narrow.len);
	require(holds(narrow, out.seed));
}

TEST_RDM_AND_FRAMED(manual, a_counter_counts_a_message_only_once_it_is_in_its_buffer)
{
	struct pair pair = open_pair(.type = type, .counters = true, .selective = true);
	struct fid_cntr *counter = pair.b->counter[COUNT_RECV];

	for (uint64_t round = 1; round <= 2; round++) {
		struct buffer area = match_unseen(pair, TAG);

		require_untouched(area);
		if (round == 1)
			spin_until(fi_cntr_read(counter) == COUNT);
		else
			must(fi_cntr_wait(counter, round * COUNT, PATIENCE_MS));
		require_messages(area);
	}
	require_quiet(pair.b->rx_cq);
}

static void sleep_until_signalled(struct pair pair, struct fid *fid)
{
	struct pollfd watched = { .events = POLLIN };
	struct buffer area = map_area();

	must(fi_control(fid, FI_GETWAIT, &watched.fd));
	post_receives(pair.b, area, TAG);
	wait_until(!fi_trywait(pair.b->fabric, &fid, 1));
	protect(area);
	inject_unseen(pair, TAG);
	require_eq(poll(&watched, 1, PATIENCE_MS), 1);
	require_untouched(area);
	require_completions(pair.b, area);
}

TEST_RDM_AND_FRAMED(manual, the_descriptors_of_a_cq_and_of_a_counter_are_signalled)
{
	struct pair pair = open_pair(.type = type, .cq_wait = FI_WAIT_FD, .counters = true);

	in_case("the CQ");
	sleep_until_signalled(pair, &pair.b->rx_cq->fid);
	in_case("the counter");
	sleep_until_signalled(pair, &pair.b->counter[COUNT_RECV]->fid);
}

TEST_RDM_AND_FRAMED(manual, neither_trywait_nor_a_blocking_read_sleeps_on_a_copy_that_waits)
{
	struct pair pair = open_pair(.type = type, .cq_wait = FI_WAIT_FD);
	struct fid *cq = &pair.b->rx_cq->fid;
	struct fi_cq_tagged_entry entry;
	struct buffer area = match_unseen(pair, TAG);

	require_untouched(area);
	require_eq(fi_trywait(pair.b->fabric, &cq, 1), -FI_EAGAIN);
	require_completions(pair.b, area);

	area = match_unseen(pair, TAG);
	require_untouched(area);
	for (size_t n = 0; n < COUNT; n++)
		require_eq(fi_cq_sread(pair.b->rx_cq, &entry, 1, NULL, PATIENCE_MS), 1);
	require_messages(area);
}

TEST_RDM_AND_FRAMED(manual, a_receive_that_has_matched_is_not_canceled)
{
	struct pair pair = open_pair(.type = type);
	struct buffer area = match_unseen(pair, TAG);

	require_untouched(area);
	fi_cancel(&pair.b->ep->fid, area.data);
	require_completions(pair.b, area);
}

TEST_RDM_AND_FRAMED(manual, copies_that_wait_outlive_the_connection_and_the_sender)
{
	struct pair pair = open_pair(.type = type);
	struct buffer area = match_unseen(pair, TAG);

	sim("break-qp 1 before both");
	must(try_send(pair.a, .tag = UNMATCHED_TAG, .flags = FI_DELIVERY_COMPLETE,
		      .context = &area));
	next_alone(pair.a->tx_cq);
	release(&pair.a->ep->fid);
	sleep_ms(TAKEOVER_MS);
	require_untouched(area);
	require_completions(pair.b, area);
}

TEST(rdm_manual, a_message_to_itself_is_not_copied_by_the_thread)
{
	struct node *node = node_open(&(struct config){ .type = FI_EP_RDM });
	struct buffer area = map_area();

	node_learn(node, name_of(&node->ep->fid));
	post_receives(node, area, TAG);
	run_here(node, send_all, .count = COUNT, .tag = TAG, .inject = true);
	protect(area);
	sleep_ms(TAKEOVER_MS);
	must(mprotect(area.data, area.len, PROT_READ | PROT_WRITE));
	require_completions(node, area);
}

TEST_RDM_AND_FRAMED(manual, the_result_of_an_atomic_waits_for_the_next_poll)
{
	struct pair pair = open_warm_pair(.type = type, .caps = ONE_SIDED);
	struct buffer target = with_word(new_region(pair.a, .len = sizeof(uint64_t)), 40);
	struct buffer operand = with_word(new_buffer(pair.b, .len = target.len), 2);
	struct buffer area = map_area(), result = slice(area, 0, target.len);

	must(try_atomic(pair.b, &(struct atomic){ .form = FORM_FETCH,
						  .type = FI_UINT64,
						  .op = FI_SUM,
						  .size = target.len,
						  .operand = operand,
						  .result = result,
						  .remote = target,
						  .context = result.data }));
	protect(area);
	spin_until((fi_cq_read(pair.a->rx_cq, NULL, 0), word_in(target) == 42));
	await_thread(pair);
	require_untouched(area);
	await_sent(pair.b, result);
	require_eq(word_in(result), 40);
}

/* The adapter fills these buffers, so the sender need not wait for the receiver's next poll. */
TEST_RDM_AND_FRAMED(manual, a_large_send_completes_though_the_receiver_never_polls)
{
	struct pair pair = open_pair(.type = type);
	struct buffer out = new_buffer(pair.a, .len = 3 * CHUNK_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = out.len);

	start_recv(pair.b, .buf = in);
	must(try_send(pair.a, .buf = out));
	require_eq(-next_alone(pair.a->tx_cq).err, 0);
	await_received(pair.b, in, out);
}

/* Drives only a, for long enough that b's thread does all that it can. */
static void poll_sender_alone(struct pair pair)
{
	struct completion done;

	for (int ms = 0; ms < TAKEOVER_MS; ms++) {
		require(!poll_completion(pair.a->tx_cq, &done));
		sleep_ms(1);
	}
}

/* Starts a large send that has to be copied. Returns its receive's buffer, still protected. */
static struct buffer start_copied_message(struct pair pair, struct buffer out, bool source_is_unfit)
{
	struct buffer in = map_pages(out.len);
	size_t refused = count_refused_pins();

	make_unpinnable(source_is_unfit ? out : in);
	start_recv(pair.b, .buf = in);
	protect(in);
	must(try_send(pair.a, .buf = out));
	spin_until((fi_cq_read(pair.a->tx_cq, NULL, 0), count_refused_pins() > refused));
	poll_sender_alone(pair);
	return in;
}

TEST_RDM_AND_FRAMED(manual, a_large_message_that_has_to_be_copied_waits_for_polls)
{
	struct pair pair = open_warm_pair(.type = type);

	for (int source_is_unfit = 0; source_is_unfit < 2; source_is_unfit++) {
		struct buffer out = fill(map_pages(source_is_unfit ? PAST_DEFERRED : 3 * MIB), 1),
			      in;

		in_case("the %s cannot be pinned", source_is_unfit ? "source" : "destination");
		in = start_copied_message(pair, out, source_is_unfit);
		require_untouched(in);
		await_received(pair.b, in, out);
		await_sent(pair.a, out);
	}
}

TEST_RDM_AND_FRAMED(manual, a_close_ends_a_copied_message_that_waits_for_a_poll_at_once)
{
	for (int source_is_unfit = 0; source_is_unfit < 2; source_is_unfit++) {
		struct pair pair = open_warm_pair(.type = type);
		struct buffer out = fill(map_pages(source_is_unfit ? PAST_DEFERRED : 3 * MIB), 1);
		struct buffer in = start_copied_message(pair, out, source_is_unfit);
		int64_t start = now_ms();

		in_case("the %s cannot be pinned", source_is_unfit ? "source" : "destination");
		release(&pair.b->ep->fid);
		await_error(pair.a->tx_cq, out.data, FI_ECONNRESET);
		require_took(start, 0, 0);
		require_untouched(in);
	}
}

TEST_RDM_AND_FRAMED(manual, more_copies_can_wait_than_there_are_buffers_to_receive_in)
{
	const struct batch batch = { .count = BACKLOG, .len = 300, .inject = true };
	struct pair pair = open_pair(.type = type, .queue_size = 2 * BACKLOG);
	struct buffer in = new_buffer(pair.b, .len = batch.count * batch.len);

	for (size_t n = 0; n < batch.count; n++)
		must(try_recv(pair.b, .buf = slot(in, n, batch.len)));
	send_all(pair.a, &batch);
	await_thread(pair);
	require(holds(in, 0));
	for (size_t n = 0; n < batch.count; n++)
		require_message(&batch, n,
				await_success(pair.b->rx_cq, slot(in, n, batch.len).data).context);
}

TEST_RDM_AND_FRAMED(manual, with_automatic_progress_the_thread_does_fill_the_buffers)
{
	struct pair pair = open_pair(.type = type, .auto_progress = true);
	struct buffer area = map_area();

	post_receives(pair.b, area, TAG);
	inject_unseen(pair, TAG);
	require_messages(area);
	require_completions(pair.b, area);
}
