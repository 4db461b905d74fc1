/* SPDX-License-Identifier: BSD-2-Clause */
/* Transfers of device memory. A touch by the CPU ends the test with SIGSEGV. */
#include <rdma/fi_tagged.h>
#include <unistd.h>

#include "../common/access.h"
#include "../common/device.h"
#include "../common/fixture.h"
#include "../common/traffic.h"
#include "../sim/sim.h"

static const size_t lens[] = {
	0,	1, 33, 200, EAGER_LEN, EAGER_LIMIT, EAGER_LIMIT + 1, 64 * KIB + 1, UNBUFFERED_LEN,
	4 * MIB
};

static struct pair open_device_pair(enum fi_ep_type type)
{
	return open_pair(.type = type, .caps = one_sided_caps(type), .on_device = true);
}

static void pass_message(struct pair pair, size_t len, unsigned int ends, bool is_expected)
{
	struct buffer out =
		new_buffer(pair.a, .len = len, .seed = len + ends, .on_host = !(ends & 1));
	struct buffer in = new_buffer(pair.b, .len = len, .on_host = !(ends & 2));

	if (is_expected)
		start_recv(pair.b, .call = CALL_PLAIN, .buf = in, .tag = 1);
	start_send(pair.a, .call = CALL_PLAIN, .buf = out, .tag = 1);
	if (!is_expected) {
		await_arrival(pair.a, pair.b);
		start_recv(pair.b, .call = CALL_PLAIN, .buf = in, .tag = 1);
	}
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

static void write_and_read_back(struct pair pair, size_t len, unsigned int ends)
{
	struct buffer local =
		new_buffer(pair.a, .len = len, .seed = len + ends, .on_host = !(ends & 1));
	struct buffer target = new_region(pair.b, .len = len, .on_host = !(ends & 2));

	start_write(pair.a, .buf = local, .remote = target, .flags = FI_DELIVERY_COMPLETE);
	await_sent(pair.a, local);
	require(holds(target, local.seed));
	start_write(pair.a, .call = CALL_PLAIN, .buf = local, .remote = target);
	await_sent(pair.a, local);
	start_read(pair.a, .call = CALL_PLAIN, .buf = fill(local, 0), .remote = target);
	await_sent(pair.a, local);
	require(holds(local, local.seed));
}

TEST_RDM_AND_FRAMED(device, every_size_moves_with_a_device_at_either_end_and_at_both)
{
	struct pair pair = open_device_pair(type);

	for (unsigned int ends = 1; ends <= 3; ends++) {
		for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
			in_case("%zu bytes, ends %u", lens[i], ends);
			pass_message(pair, lens[i], ends, true);
			pass_message(pair, lens[i], ends, false);
			write_and_read_back(pair, lens[i], ends);
		}
	}
}

TEST_RDM_AND_FRAMED(device, a_truncated_message_fills_its_buffer_and_no_more)
{
	struct pair pair = open_device_pair(type);

	for (size_t i = 2; i < 2 * ARRAY_SIZE(lens) - 2; i++) {
		size_t len = lens[i / 2 + 1];
		struct buffer out = new_buffer(pair.a, .len = len, .seed = 1, .on_host = i % 2);
		struct buffer room = new_buffer(pair.b, .len = len);

		start_send(pair.a, .buf = out);
		start_recv(pair.b, .buf = slice(room, 0, len / 2));
		require_eq(await_error(pair.b->rx_cq, room.data, FI_ETRUNC).olen, len - len / 2);
		await_sent(pair.a, out);
		require(holds(slice(room, 0, len / 2), 1) &&
			holds(slice(room, len / 2, len / 2), 0));
	}
}

struct mixed {
	struct buffer part[3];
	struct iovec iov[3];
	void *desc[3];
};

static struct mixed new_mixed(struct node *node, size_t len, bool starts_on_host, unsigned int seed)
{
	struct mixed mixed;

	for (unsigned int i = 0; i < 3; i++) {
		mixed.part[i] = new_buffer(node, .len = len, .seed = seed ? seed + i : 0,
					   .on_host = i % 2 != starts_on_host);
		mixed.iov[i] = (struct iovec){ mixed.part[i].data, len };
		mixed.desc[i] = mixed.part[i].desc;
	}
	return mixed;
}

static void require_same(const struct mixed *in, const struct mixed *out)
{
	for (int i = 0; i < 3; i++)
		require(holds(in->part[i], out->part[i].seed));
}

TEST_RDM_AND_FRAMED(device, a_vector_may_mix_kinds_of_memory)
{
	struct pair pair = open_device_pair(type);

	for (size_t len = 7; len < MIB; len *= 11) {
		struct mixed out = new_mixed(pair.a, len, len % 3 == 1, 1),
			     in = new_mixed(pair.b, len, true, 0);
		struct mixed back = new_mixed(pair.a, len, false, 0);
		struct buffer target = new_region(pair.b, .len = 3 * len);

		in_case("%zu bytes in each", len);
		must(fi_recvv(pair.b->ep, in.iov, in.desc, 3, FI_ADDR_UNSPEC, &in));
		must(fi_sendv(pair.a->ep, out.iov, out.desc, 3, pair.a->peer, &out));
		await_success(pair.b->rx_cq, &in);
		require_same(&in, &out);
		must(fi_writev(pair.a->ep, out.iov, out.desc, 3, pair.a->peer, target.addr,
			       target.key, &out));
		must(fi_readv(pair.a->ep, back.iov, back.desc, 3, pair.a->peer, target.addr,
			      target.key, &back));
		await_successes(pair.a->tx_cq, 3);
		require_same(&back, &out);
	}
}

TEST_RDM_AND_FRAMED(device, the_flag_to_inject_frees_the_buffer_at_once)
{
	struct pair pair = open_device_pair(type);
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = EAGER_LEN),
		      target = new_region(pair.b, .len = EAGER_LEN);

	start_send(pair.a, .buf = out, .flags = FI_INJECT);
	start_write(pair.a, .buf = out, .remote = target,
		    .flags = FI_INJECT | FI_DELIVERY_COMPLETE);
	fill(out, 0);
	start_recv(pair.b, .buf = in);
	await_received(pair.b, in, out);
	await_successes(pair.a->tx_cq, 2);
	require(holds(target, 1));
}

TEST(rdm_device, contexts_and_chosen_keys_carry_it_too)
{
	struct pair first = open_pair(.type = FI_EP_RDM, .caps = one_sided_caps(FI_EP_RDM),
				      .on_device = true, .contexts = 2, .chosen_keys = true);
	struct pair pair = pair_of_contexts(first, 1, 1);
	struct buffer word = new_buffer(pair.a, .len = WORD, .on_host = true);

	traffic_finish(
		start_traffic(pair, .kinds = TRAFFIC_EVERYTHING, .count = 100, .both_ways = true));
	pass_message(pair, TINY_LEN, 3, true);
	op_post(op_add, pair.a,
		&(struct op){ .buf = word, .remote = new_region(pair.b, .len = WORD) });
	await_refusal(pair.a, word.data);
}

TEST_RDM_AND_FRAMED(device, what_cannot_be_done_is_refused_at_the_call)
{
	struct pair pair = open_device_pair(type);
	struct buffer local = new_buffer(pair.a, .len = WORD), beyond = local;
	struct buffer on_host = new_buffer(pair.a, .len = WORD, .on_host = true);
	struct buffer host_target = new_region(pair.b, .len = WORD, .on_host = true);
	struct buffer device_target = new_region(pair.b, .len = WORD);

	for_each_access(access, pair.a) {
		if (!access->atomic)
			continue;
		require_eq(
			access->call(pair.a, &(struct op){ .buf = local, .remote = host_target }),
			-FI_EOPNOTSUPP);
		require_eq(access->call(pair.a,
					&(struct op){ .buf = on_host, .remote = device_target }),
			   -FI_EOPNOTSUPP);
		op_post(access->call, pair.a,
			&(struct op){ .buf = on_host, .remote = host_target });
		await_sent(pair.a, on_host);
	}
	beyond.len = KIB;
	require_eq(try_send(pair.a, .buf = beyond), -FI_EINVAL);
	require_eq(try_recv(pair.a, .buf = beyond), -FI_EINVAL);
	require_eq(try_send(pair.a, .call = CALL_PLAIN, .buf = beyond), -FI_EINVAL);
}

TEST(rdm_device, a_region_that_is_closed_under_its_receive_fails_it)
{
	struct pair pair = open_device_pair(FI_EP_RDM);

	for (size_t len = TINY_LEN; len < MIB; len *= 10000) {
		struct buffer in = new_buffer(pair.b, .len = len);

		start_recv(pair.b, .buf = in);
		release(&in.mr->fid);
		start_send(pair.a, .buf = new_buffer(pair.a, .len = len, .on_host = true));
		await_error(pair.b->rx_cq, in.data, FI_EFAULT);
		next_completion(pair.a->tx_cq);
	}
	exchange(pair.a, pair.b, RENDEZVOUS_LEN);
}

TEST(rdm_device, a_region_may_be_a_part_of_its_dmabuf)
{
	struct pair pair = open_device_pair(FI_EP_RDM);
	const size_t offset = 5000;
	struct device_memory memory = device_alloc(MIB);
	struct fid_mr *mr =
		device_register(pair.b, memory, offset, MIB - offset, FI_SEND | FI_RECV, 0);
	struct buffer part = { UNBUFFERED_LEN, .view = memory.view - memory.pointer,
			       .data = memory.pointer + offset + 1, .desc = fi_mr_desc(mr) };
	struct buffer other = new_buffer(pair.a, .len = part.len);

	close(memory.fd);
	start_recv(pair.a, .buf = other);
	start_send(pair.b, .buf = fill(part, 1));
	await_received(pair.a, other, fill(part, 1));
	await_sent(pair.b, part);
}

TEST(exposure, transfers_leave_no_memory_open_to_peers)
{
	struct pair pair = open_device_pair(FI_EP_RDM);
	long before;

	pass_message(pair, TINY_LEN, 0, true);
	before = sim("count open-mrs");
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++)
		pass_message(pair, lens[i], 3, false);
	require_eq(sim("count open-mrs"), before);
	new_region(pair.b, .len = WORD);
	require_eq(sim("count open-mrs"), before + 1);
}

TEST(exposure, a_domain_with_device_memory_takes_no_endpoint_that_would_touch_it)
{
	static const enum fi_ep_type types[] = { FI_EP_MSG, FI_EP_DGRAM };
	struct node *node = open_device_pair(FI_EP_RDM).a;
	struct fid_ep *ep;

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		require_eq(fi_endpoint(node->domain,
				       entries_for(hints_for(&(struct config){ .type = types[i] })),
				       &ep, NULL),
			   -FI_EINVAL);
}

TEST(spare_adapter, transfers_go_on_when_the_first_adapter_has_failed)
{
	struct pair pair = open_device_pair(FI_EP_RDM);
	struct traffic *traffic =
		start_traffic(pair, .kinds = TRAFFIC_EVERYTHING, .count = 200, .both_ways = true);

	traffic_run_until(traffic, 60);
	sim("fatal %s", pair.a->info->domain_attr->name);
	traffic_finish(traffic);
}
