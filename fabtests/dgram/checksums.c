/* SPDX-License-Identifier: BSD-2-Clause */
/* The checksum option, and the verdicts on undamaged datagrams. */
#include "dgram.h"

static int set_checksums(struct fid_ep *ep, int wanted)
{
	return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_KEEL_OPT_IP_CSUM, &wanted, sizeof(wanted));
}

TEST(checksums, they_are_off_until_set_and_are_fixed_once_enabled)
{
	struct node *plain = open_dgram(), *summed = open_dgram(.checksums = true);

	require_eq(int_option(plain, FI_KEEL_OPT_IP_CSUM), 0);
	require_eq(int_option(plain, FI_KEEL_OPT_TX_CSUM), FI_KEEL_CSUM_OFF);
	require_eq(int_option(plain, FI_KEEL_OPT_RX_CSUM), FI_KEEL_CSUM_OFF);
	require_eq(max_payload(plain), plain->info->ep_attr->max_msg_size);
	require_eq(int_option(summed, FI_KEEL_OPT_IP_CSUM), 1);
	require_eq(max_payload(summed), max_payload(plain) - HEADERS_LEN);
	require_eq(set_checksums(plain->ep, 1), -FI_EOPBADSTATE);
	require_eq(set_checksums(summed->ep, 0), -FI_EOPBADSTATE);
}

TEST(checksums, the_variable_turns_them_on_and_the_option_overrides_it)
{
	struct node unset = { 0 };
	struct pair pair;

	must(setenv("FI_KEEL_IP_CSUM", "1", 1));
	pair = open_dgram_pair();
	require_eq(int_option(pair.a, FI_KEEL_OPT_IP_CSUM), 1);
	require_eq(max_payload(pair.a), pair.a->info->ep_attr->max_msg_size);
	exchange_every_shape(pair.a, pair.b);

	must(fi_endpoint(pair.a->domain, pair.a->info, &unset.ep, NULL));
	own(&unset.ep->fid);
	must(set_checksums(unset.ep, 0));
	require_eq(int_option(&unset, FI_KEEL_OPT_TX_CSUM), FI_KEEL_CSUM_OFF);
}

static void require_mismatch(struct node *from, struct node *to)
{
	struct buffer out = new_buffer(from, .len = 2 * HEADERS_LEN, .seed = 1);
	struct fi_cq_err_entry error = { 0 };
	char text[256];

	start_recv(to, .buf = new_buffer(to, .len = KIB));
	start_send(from, .buf = out);
	wait_until(fi_cq_readerr(from->tx_cq, &error, 0) == 1);
	require_eq(error.err, FI_ENOPROTOOPT);
	require(error.op_context == out.data);
	require(strstr(
		fi_cq_strerror(from->tx_cq, error.prov_errno, error.err_data, text, sizeof(text)),
		"FI_KEEL_OPT_IP_CSUM"));
	require_quiet(to->rx_cq);
}

TEST(checksums, ends_that_disagree_get_an_error_that_names_the_option_and_no_data)
{
	struct pair pair = pair_introduce(open_dgram(), open_dgram(.checksums = true));

	require_mismatch(pair.a, pair.b);
	require_mismatch(pair.b, pair.a);
}

TEST(checksums, a_verdict_names_the_source_and_the_length_and_is_numbered)
{
	struct node *a = open_dgram(.checksums = true), *b = open_dgram(.checksums = true);
	struct name name = name_of(&a->ep->fid);

	node_learn(a, name_of(&b->ep->fid));
	subscribe_to_verdicts(b, FI_KEEL_SUB_CSUM);
	for (size_t nth = 1; nth <= 2; nth++) {
		struct buffer in = { .data = exchange(a, b, 40 + nth).context };
		struct fi_keel_csum_entry entry = take_only_verdict(b, in, good_verdict(b));

		require_eq(entry.len, 40 + nth);
		require_eq(entry.head.sequence, nth);
		require_eq(entry.source, nth == 1 ? FI_ADDR_NOTAVAIL : b->peer);
		require(same_name((struct name){ entry.source_addr, name.len }, name));
		if (nth == 1)
			node_learn(b, name);
	}
	require_no_verdict(a);
}

TEST(checksums, with_no_subscriber_there_are_totals_and_no_entries)
{
	struct pair pair = open_dgram_pair(.checksums = true);
	struct fi_keel_dgram_totals totals, expected = { 0 };

	for (int i = 0; i < 3; i++)
		exchange(pair.a, pair.b, TINY_LEN);
	require_no_verdict(pair.b);
	if (good_verdict(pair.b) == FI_KEEL_VERIFIED_BY_ADAPTER)
		expected.verified_by_adapter = 3;
	else
		expected.verified_in_software = 3;
	totals = dgram_totals(pair.b);
	must(memcmp(&totals, &expected, sizeof(totals)));
}

TEST(checksums, closing_an_endpoint_leaves_no_verdict_that_points_to_it)
{
	struct pair pair = open_dgram_pair(.checksums = true);

	subscribe_to_verdicts(pair.b, FI_KEEL_SUB_CSUM);
	exchange(pair.a, pair.b, TINY_LEN);
	release(&pair.b->ep->fid);
	require_no_verdict(pair.b);
}
