/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory while no adapter can copy it: with no port up, or with no PD free. */
#include <infiniband/verbs.h>

#include "../common/access.h"
#include "../common/fixture.h"
#include "../sim/sim.h"

enum {
	MOST_PDS = 1 << 17
};

/* It has had no copy, and so has no loopback QPs yet. */
static struct pair open_connected_pair_with(enum fi_ep_type type, uint64_t caps)
{
	struct pair pair =
		open_pair(.type = type, .caps = one_sided_caps(type) | caps, .on_device = true);
	struct buffer out = new_buffer(pair.a, .len = WORD, .on_host = true);
	struct buffer in = new_buffer(pair.b, .len = WORD, .on_host = true);

	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = out);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
	return pair;
}

static struct pair open_connected_pair(enum fi_ep_type type)
{
	return open_connected_pair_with(type, 0);
}

TEST(no_port, a_local_message_waits_for_a_port_at_either_end)
{
	static const size_t lens[] = { TINY_LEN, RENDEZVOUS_LEN, 3 * MIB };

	for (size_t i = 0; i < 4 * ARRAY_SIZE(lens); i++) {
		struct pair pair = open_connected_pair(FI_EP_RDM);
		bool to_device = i % 2, is_expected = i / 2 % 2;
		struct buffer out =
			new_buffer(pair.a, .len = lens[i / 4], .seed = 1, .on_host = to_device);
		struct buffer in = new_buffer(pair.b, .len = out.len, .on_host = !to_device);

		in_case("%zu bytes, to a device %d, expected %d", out.len, to_device, is_expected);
		sim("carrier sim0:1 down");
		if (is_expected)
			start_recv(pair.b, .buf = in);
		start_send(pair.a, .buf = out);
		require_quiet(pair.b->rx_cq);
		if (!is_expected)
			start_recv(pair.b, .buf = in);
		require_quiet(pair.b->rx_cq);
		sim("carrier sim0:1 up");
		await_received(pair.b, in, out);
		await_sent(pair.a, out);
		release_all();
	}
}

TEST(no_port, messages_outlast_their_sender_and_hold_up_none_for_the_host)
{
	struct pair pair = open_connected_pair(FI_EP_RDM);
	struct buffer out = new_buffer(pair.a, .len = TINY_LEN, .seed = 1, .on_host = true);
	struct buffer in = new_buffer(pair.b, .len = 3 * TINY_LEN);
	struct buffer on_host = new_buffer(pair.b, .len = TINY_LEN, .on_host = true);

	sim("carrier sim0:1 down");
	for (size_t i = 0; i < 4; i++) {
		start_recv(pair.b, .buf = i < 3 ? slot(in, i, TINY_LEN) : on_host);
		start_send(pair.a, .buf = out);
		await_sent(pair.a, out);
	}
	await_received(pair.b, on_host, out);
	release(&pair.a->ep->fid);
	require_quiet(pair.b->rx_cq);
	sim("carrier sim0:1 up");
	for (size_t i = 0; i < 3; i++)
		await_received(pair.b, slot(in, i, TINY_LEN), out);
}

TEST(no_port, the_wait_ends_at_the_peer_timeout_or_the_close)
{
	struct buffer host, device, in;
	struct pair pair;
	int64_t start;
	ssize_t ret;

	must(setenv("FI_KEEL_PEER_TIMEOUT", "0.5", 1));
	pair = open_connected_pair(FI_EP_RDM);
	host = new_buffer(pair.a, .len = MIB, .on_host = true);
	device = new_buffer(pair.a, .len = TINY_LEN);
	in = new_buffer(pair.b, .len = MIB);
	sim("carrier sim0:1 down");
	for (size_t len = TINY_LEN; len <= MIB; len *= MIB / TINY_LEN) {
		start = now_ms();
		start_recv(pair.b, .buf = in);
		start_send(pair.a, .buf = slice(host, 0, len));
		await_error(pair.b->rx_cq, in.data, FI_ENETDOWN);
		require(now_ms() - start >= 490);
		require_eq(next_completion(pair.a->tx_cq).err, len == MIB ? FI_EREMOTEIO : 0);
	}
	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = device);
	await_error(pair.a->tx_cq, device.data, FI_ENETDOWN);
	await_error(pair.b->rx_cq, in.data, FI_EREMOTEIO);

	start = now_ms();
	wait_until((ret = try_send(pair.a, .buf = device, .flags = FI_INJECT)) != -FI_EAGAIN);
	require_eq(ret, -FI_ENETDOWN);
	require(now_ms() - start >= 490);

	start_recv(pair.b, .buf = in);
	start_send(pair.a, .buf = slice(host, 0, TINY_LEN));
	await_sent(pair.a, host);
	progress();
	release(&pair.b->ep->fid);
	sim("carrier sim0:1 up");
}

struct hoard {
	struct ibv_context *context;
	struct ibv_pd **pd;
	size_t count;
};

/* The adapter then cannot start to copy, although connections work. */
static struct hoard take_all_pds(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct hoard hoard = { .context = ibv_open_device(*devices),
			       scratch(MOST_PDS * sizeof(struct ibv_pd *)) };

	ibv_free_device_list(devices);
	while ((hoard.pd[hoard.count] = ibv_alloc_pd(hoard.context)))
		require(++hoard.count < MOST_PDS);
	return hoard;
}

static void give_back(struct hoard hoard)
{
	while (hoard.count)
		must(ibv_dealloc_pd(hoard.pd[--hoard.count]));
	must(ibv_close_device(hoard.context));
}

TEST_RDM_AND_FRAMED(no_pd, receives_reads_and_cq_data_wait_until_the_device_is_flushed)
{
	struct pair pair = open_connected_pair(type);
	struct buffer out = new_region(pair.a, .len = 3 * MIB, .seed = 1, .on_host = true);
	struct buffer short_in = new_buffer(pair.b, .len = TINY_LEN),
		      long_in = new_buffer(pair.b, .len = out.len);
	struct buffer read = new_buffer(pair.b, .len = out.len),
		      target = new_region(pair.b, .len = out.len);
	struct hoard hoard;
	uint64_t next_data = 1;

	require_allowed((struct pair){ pair.b, pair.a }, &accesses[0], out);
	hoard = take_all_pds();
	start_recv(pair.b, .buf = short_in);
	start_recv(pair.b, .buf = long_in);
	start_send(pair.a, .buf = slice(out, 0, TINY_LEN));
	start_send(pair.a, .buf = out);
	start_read(pair.b, .buf = read, .remote = out);
	for (uint64_t data = 1; data <= 2; data++)
		start_write(pair.a, .call = CALL_DATA, .buf = out, .remote = target, .data = data);
	await_successes(pair.a->tx_cq, 3);
	require_quiet(pair.b->rx_cq);
	require_quiet(pair.b->tx_cq);

	give_back(hoard);
	await_sent(pair.b, read);
	require(holds(read, 1));
	for (int i = 0; i < 4; i++) {
		struct completion done = next_completion(pair.b->rx_cq);

		require_eq(done.err, 0);
		if (done.flags & FI_REMOTE_CQ_DATA)
			require(done.data == next_data++ && holds(target, 1));
		else
			require(holds(done.context == short_in.data ? short_in : long_in, 1));
	}
	require_eq(next_data, 3);
	await_sent(pair.a, out);
}

TEST(rdm_no_pd, a_write_is_not_delivered_before_the_device_is_flushed)
{
	struct pair pair = open_connected_pair(FI_EP_RDM);
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1, .on_host = true);
	struct buffer target = new_region(pair.b, .len = out.len);
	long requests = sim("count requests");
	const size_t count = 2500; /* more than the answers that may be queued for a peer */
	struct hoard hoard = take_all_pds();

	for (size_t i = 0; i < count; i++)
		start_write(pair.a, .buf = out, .remote = target, .flags = FI_DELIVERY_COMPLETE);
	wait_until(sim("count requests") > requests);
	for (int64_t end = now_ms() + 500; now_ms() < end;)
		require_quiet(pair.a->tx_cq);
	give_back(hoard);
	await_successes(pair.a->tx_cq, count);
	require(holds(target, 1));
}

TEST_RDM_AND_FRAMED(no_pd, a_fenced_read_does_not_pass_a_message_that_waits)
{
	struct pair pair = open_connected_pair(type);
	struct buffer first = new_buffer(pair.a, .len = TINY_LEN, .seed = 1, .on_host = true);
	struct buffer second = new_buffer(pair.a, .len = TINY_LEN, .seed = 2, .on_host = true);
	struct buffer target = new_region(pair.b, .len = TINY_LEN);
	struct hoard hoard = take_all_pds();

	start_recv(pair.b, .buf = target);
	start_send(pair.a, .buf = first);
	await_sent(pair.a, first);
	start_read(pair.a, .buf = second, .remote = target, .flags = FI_FENCE);
	require_quiet(pair.a->tx_cq);
	give_back(hoard);
	await_success(pair.b->rx_cq, target.data);
	await_sent(pair.a, second);
	require(holds(second, 1));
}

TEST(rdm_no_pd, cq_data_that_cannot_be_flushed_in_time_comes_as_an_error)
{
	struct completion done;
	struct buffer out;
	struct hoard hoard;
	struct pair pair;

	must(setenv("FI_KEEL_PEER_TIMEOUT", "0.5", 1));
	pair = open_connected_pair(FI_EP_RDM);
	out = new_buffer(pair.a, .len = EAGER_LEN, .on_host = true);
	hoard = take_all_pds();
	start_write(pair.a, .call = CALL_DATA, .buf = out,
		    .remote = new_region(pair.b, .len = out.len), .data = 7);
	done = await_error(pair.b->rx_cq, NULL, FI_ENETDOWN);
	require_eq(done.data, 7);
	give_back(hoard);
}

TEST(rdm_no_pd, a_write_that_cannot_be_flushed_in_time_counts_as_an_error)
{
	struct buffer out;
	struct hoard hoard;
	struct pair pair;

	must(setenv("FI_KEEL_PEER_TIMEOUT", "0.5", 1));
	pair = open_connected_pair_with(FI_EP_RDM, FI_RMA_EVENT);
	out = new_buffer(pair.a, .len = EAGER_LEN, .on_host = true);
	hoard = take_all_pds();
	start_write(pair.a, .buf = out, .remote = new_region(pair.b, .len = out.len));
	wait_until(fi_cntr_readerr(pair.b->remote_writes) == 1);
	require_eq(fi_cntr_read(pair.b->remote_writes), 0);
	give_back(hoard);
}
