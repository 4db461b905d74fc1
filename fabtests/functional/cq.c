/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues: formats, selective completion, and waiting. */
#include <poll.h>
#include <pthread.h>

#include "../common/fixture.h"

#define SHORT_WAIT_MS 50

static void check_format(enum fi_ep_type type, enum fi_cq_format format, size_t size)
{
	struct pair pair = open_pair(.type = type, .cq_format = format, .counters = true);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer in = new_buffer(pair.b, .len = 2 * TINY_LEN);
	struct buffer entries = { .data = scratch(4 * size), .len = 4 * size };
	enum call call = has_cq_data(pair.a) ? CALL_DATA : CALL_PLAIN;
	uint64_t tag = type == FI_EP_RDM ? 9 : 0;

	in_case("format %d", format);
	for (size_t i = 0; i < 2; i++) {
		start_recv(pair.b, .buf = slot(in, i, TINY_LEN), .tag = tag);
		start_send(pair.a, .call = call, .buf = out, .data = 70 + i, .tag = tag);
	}
	wait_until(fi_cntr_read(pair.b->counter[COUNT_RECV]) == 2);
	require_eq(fi_cq_read(pair.b->rx_cq, entries.data, 4), 2);
	require(holds(slice(entries, 2 * size, 2 * size), 0));

	for (size_t i = 0; i < 2; i++) {
		struct fi_cq_tagged_entry entry = { 0 };

		memcpy(&entry, slot(entries, i, size).data, size);
		require(entry.op_context == slot(in, i, TINY_LEN).data);
		if (format >= FI_CQ_FORMAT_MSG) {
			require_flags(entry.flags, FI_RECV);
			require_eq(!!(entry.flags & FI_REMOTE_CQ_DATA), has_cq_data(pair.b));
			require_eq(entry.len, TINY_LEN);
		}
		if (format >= FI_CQ_FORMAT_DATA && has_cq_data(pair.b))
			require_eq(entry.data, 70 + i);
		if (format >= FI_CQ_FORMAT_TAGGED)
			require_eq(entry.tag, tag);
		await_sent(pair.a, out);
	}
}

TEST_MSG_AND_RDM(cq, each_format_fills_entries_of_its_own_size)
{
	check_format(type, FI_CQ_FORMAT_CONTEXT, sizeof(struct fi_cq_entry));
	check_format(type, FI_CQ_FORMAT_MSG, sizeof(struct fi_cq_msg_entry));
	check_format(type, FI_CQ_FORMAT_DATA, sizeof(struct fi_cq_data_entry));
	check_format(type, FI_CQ_FORMAT_TAGGED, sizeof(struct fi_cq_tagged_entry));
}

TEST_MSG_AND_RDM(cq, selective_completion_reports_only_what_asks_for_it)
{
	static const size_t lens[] = { TINY_LEN, EAGER_LEN, RENDEZVOUS_LEN };
	struct pair pair = open_pair(.type = type, .selective = true);

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		struct buffer out = new_buffer(pair.a, .len = lens[i], .seed = 1);
		struct buffer in = new_buffer(pair.b, .len = lens[i]);

		in_case("%zu bytes", lens[i]);
		start_recv(pair.b, .buf = in);
		start_send(pair.a, .call = CALL_PLAIN, .buf = out);
		wait_until(holds(in, out.seed));
		exchange(pair.a, pair.b, lens[i]);
	}
	require_quiet(pair.a->tx_cq);
	require_quiet(pair.b->rx_cq);
}

TEST_MSG_AND_RDM(cq, default_flags_apply_only_to_calls_that_take_none)
{
	struct pair pair = open_pair(.type = type, .selective = true, .tx_op_flags = FI_COMPLETION);
	struct buffer silent = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer reported = new_buffer(pair.a, .len = TINY_LEN);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);

	for (int i = 0; i < 3; i++)
		start_recv(pair.b, .buf = in, .flags = FI_COMPLETION);
	start_send(pair.a, .call = CALL_MSG, .buf = silent);
	start_send(pair.a, .call = CALL_INJECT, .buf = silent);
	start_send(pair.a, .call = CALL_PLAIN, .buf = reported);
	await_successes(pair.b->rx_cq, 3);
	await_sent(pair.a, reported);
	require_quiet(pair.a->tx_cq);
}

struct late_send {
	struct node *from;
	struct buffer out;
	pthread_t thread;
};

static void *send_after_a_while(void *arg)
{
	struct late_send *send = arg;
	struct completion sent;

	sleep_ms(2 * SHORT_WAIT_MS);
	must(try_send(send->from, .buf = send->out));
	spin_until(poll_completion(send->from->tx_cq, &sent));
	must(sent.err);
	return NULL;
}

/* Has another thread send a rendezvous-sized message while b is asleep in wait(). */
static void check_wakeup(struct pair pair, void (*wait)(struct node *node))
{
	struct late_send send = { .from = pair.a,
				  .out = new_buffer(pair.a, .len = RENDEZVOUS_LEN, .seed = 1) };
	struct buffer in = new_buffer(pair.b, .len = RENDEZVOUS_LEN);
	int64_t start = now_ms();

	start_recv(pair.b, .buf = in);
	must(pthread_create(&send.thread, NULL, send_after_a_while, &send));
	wait(pair.b);
	require(now_ms() - start < PATIENCE_MS);
	require(holds(in, 1));
	must(pthread_join(send.thread, NULL));
}

static void wait_in_sread(struct node *node)
{
	struct fi_cq_tagged_entry entry;

	require_eq(fi_cq_sread(node->rx_cq, &entry, 1, NULL, PATIENCE_MS), 1);
}

static void wait_on_counter(struct node *node)
{
	must(fi_cntr_wait(node->counter[COUNT_RECV], 2, PATIENCE_MS));
}

static void wait_on_descriptor(struct node *node)
{
	struct fid *fid = &node->rx_cq->fid;
	struct pollfd pollfd = { .events = POLLIN };
	struct completion received;

	must(fi_control(fid, FI_GETWAIT, &pollfd.fd));

	/* A descriptor that stayed readable would make this loop spin, and not sleep. */
	for (int wakeups = 0; !poll_completion(node->rx_cq, &received); wakeups++) {
		int trywait = fi_trywait(node->fabric, &fid, 1);

		require(wakeups < 100);
		if (trywait == -FI_EAGAIN)
			continue;
		must(trywait);
		require_eq(poll(&pollfd, 1, PATIENCE_MS), 1);
	}
	must(received.err);
}

TEST_MSG_AND_RDM(wait, sread_ends_at_its_timeout_a_signal_or_a_message)
{
	struct pair pair = open_warm_pair(.type = type, .cq_wait = FI_WAIT_UNSPEC);
	struct fi_cq_tagged_entry entry;
	int64_t start = now_ms();
	ssize_t signalled;

	require_eq(fi_cq_sread(pair.b->rx_cq, &entry, 1, NULL, SHORT_WAIT_MS), -FI_EAGAIN);
	require(now_ms() - start >= SHORT_WAIT_MS - 1);

	must(fi_cq_signal(pair.b->rx_cq));
	signalled = fi_cq_sread(pair.b->rx_cq, &entry, 1, NULL, PATIENCE_MS);
	require(signalled == -FI_EAGAIN || signalled == -FI_ECANCELED);
	require(now_ms() - start < PATIENCE_MS);

	check_wakeup(pair, wait_in_sread);
}

TEST_MSG_AND_RDM(wait, cntr_wait_ends_at_its_timeout_or_its_threshold)
{
	struct pair pair = open_warm_pair(.type = type, .counters = true);
	struct fid_cntr *counter = pair.b->counter[COUNT_RECV];

	must(fi_cntr_wait(counter, 1, 0));
	require_eq(fi_cntr_wait(counter, 2, 0), -FI_ETIMEDOUT);
	require_eq(fi_cntr_wait(counter, 2, SHORT_WAIT_MS), -FI_ETIMEDOUT);
	check_wakeup(pair, wait_on_counter);
}

TEST_MSG_AND_RDM(wait, the_descriptor_wakes_a_caller_that_trywait_let_sleep)
{
	struct pair pair = open_warm_pair(.type = type, .cq_wait = FI_WAIT_FD, .counters = true);
	struct buffer in = new_buffer(pair.b, .len = TINY_LEN);
	struct fid *fid = &pair.b->rx_cq->fid;

	check_wakeup(pair, wait_on_descriptor);

	in_case("an entry is waiting");
	start_recv(pair.b, .buf = in);
	start_send(pair.a, .call = CALL_INJECT, .buf = new_buffer(pair.a, .len = TINY_LEN));
	wait_until(fi_cntr_read(pair.b->counter[COUNT_RECV]) == 3);
	require_eq(fi_trywait(pair.b->fabric, &fid, 1), -FI_EAGAIN);
}
