/* SPDX-License-Identifier: BSD-2-Clause */
#include "verdict.h"

#include "check.h"

int int_option(const struct node *node, int name)
{
	int value = -1;
	size_t len = sizeof(value);

	must(fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT, name, &value, &len));
	require_eq(len, sizeof(value));
	return value;
}

struct fi_keel_dgram_totals dgram_totals(const struct node *node)
{
	struct fi_keel_dgram_totals totals;

	must(fi_get_val(&node->ep->fid, FI_KEEL_DGRAM_TOTALS, &totals));
	return totals;
}

struct fi_keel_csum_entry take_only_verdict(const struct node *node, struct buffer in,
					    enum fi_keel_verdict verdict)
{
	bool bad = verdict == FI_KEEL_BAD_IP_HEADER || verdict == FI_KEEL_BAD_UDP_SUM;
	struct fi_keel_csum_entry entry;
	uint32_t event;

	require_eq(fi_eq_read(node->eq, &event, &entry, sizeof(entry), 0), sizeof(entry));
	require_eq(event, bad ? FI_KEEL_CSUM_FAILED : FI_KEEL_CSUM_PASSED);
	require_eq(entry.verdict, verdict);
	require_eq(entry.head.size, sizeof(entry));
	require(entry.head.eq.fid == &node->ep->fid && entry.head.eq.context == in.data);
	require_no_verdict(node);
	return entry;
}

void require_no_verdict(const struct node *node)
{
	struct fi_keel_csum_entry entry;
	uint32_t event;

	require_eq(fi_eq_read(node->eq, &event, &entry, sizeof(entry), 0), -FI_EAGAIN);
}
