/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram.h"

#include <stdio.h>

#define RESEND_MS 100

void run_plain_and_summed(void (*body)(bool checksums))
{
	body(false);
	release_all();
	fputs("passed without checksums\n", stderr);
	body(true);
}

struct fi_info *entry_named_like(const struct node *node)
{
	struct fi_info *info = own_info(fi_dupinfo(node->info));
	struct name name = name_of(&node->ep->fid);

	require_eq(info->src_addrlen, name.len);
	memcpy(info->src_addr, &name.addr, name.len);
	return info;
}

static bool arrives_soon(struct node *to, struct completion *done)
{
	for (int64_t start = now_ms(); now_ms() - start < RESEND_MS; sleep_ms(1)) {
		progress();
		if (poll_completion(to->rx_cq, done))
			return true;
	}
	return false;
}

struct completion reach(struct node *from, struct node *to)
{
	struct buffer out = new_buffer(from, .len = TINY_LEN, .seed = 77);
	struct buffer in = new_buffer(to, .len = TINY_LEN);
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct completion done;

	start_recv(to, .buf = in);
	do {
		yield_before(deadline, __FILE__, __LINE__, "a datagram to get through");
		start_send(from, .buf = out);
		require(next_completion(from->tx_cq).context == out.data);
	} while (!arrives_soon(to, &done));
	require_eq(-done.err, 0);
	require(done.context == in.data && done.len == out.len && holds(in, out.seed));
	require_quiet(to->rx_cq);
	return done;
}

void subscribe_to_verdicts(const struct node *node, uint64_t mask)
{
	must(fi_set_val(&node->eq->fid, FI_KEEL_EQ_SUBSCRIBE, &mask));
}

enum fi_keel_verdict good_verdict(const struct node *node)
{
	return int_option(node, FI_KEEL_OPT_RX_CSUM) == FI_KEEL_CSUM_ADAPTER
		       ? FI_KEEL_VERIFIED_BY_ADAPTER
		       : FI_KEEL_VERIFIED_IN_SOFTWARE;
}

static void exchange_shape(struct node *from, struct node *to, size_t len, size_t out_pieces,
			   size_t in_pieces)
{
	struct buffer out = new_buffer(from, .len = len, .seed = len + 1, .pieces = out_pieces);
	struct buffer in = new_buffer(to, .len = len, .pieces = in_pieces);

	in_case("%zu bytes, from %zu segments to %zu", len, out_pieces, in_pieces);
	start_recv(to, .buf = in);
	start_send(from, .buf = out);
	await_received(to, in, out);
	await_sent(from, out);
	if (int_option(to, FI_KEEL_OPT_IP_CSUM))
		require_eq(take_only_verdict(to, in, good_verdict(to)).len, len);
	require_no_verdict(to);
}

void exchange_every_shape(struct node *from, struct node *to)
{
	size_t most = MIN(max_payload(from), max_payload(to));
	const size_t lens[] = { 0, 1, 2, 7, 127, 128, 257, UNCOPIED_LEN, most - 1, most };

	subscribe_to_verdicts(to, FI_KEEL_SUB_CSUM);
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		exchange_shape(from, to, lens[i], 1, to->info->rx_attr->iov_limit);
		exchange_shape(from, to, lens[i], from->info->tx_attr->iov_limit, 1);
	}
}
