/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of datagrams on UD share: opening endpoints, and reading keel's extensions. */
#ifndef FABTESTS_DGRAM_H
#define FABTESTS_DGRAM_H

#include <rdma/fi_ext_keel.h>

#include "../common/fixture.h"
#include "../common/verdict.h"

/* IPoIB's, IPv4's and UDP's, in front of a checksummed payload. */
#define LINK_HEADER_LEN ((size_t)4)
#define IP_HEADER_LEN ((size_t)20)
#define HEADERS_LEN (LINK_HEADER_LEN + IP_HEADER_LEN + 8)

/* Odd, within the least MTU of the devices, and too long to be sent inline on any. */
#define UNCOPIED_LEN ((size_t)971)

/* One test, whose body runs with `checksums` false and then true. */
#define TEST_PLAIN_AND_SUMMED(suite, name)                              \
	static void suite##_##name(bool checksums);                     \
	TEST_CALLING(suite, name, run_plain_and_summed(suite##_##name)) \
	static void suite##_##name(bool checksums)

void run_plain_and_summed(void (*body)(bool checksums));

#define open_dgram(...) node_open(&(struct config){ .type = FI_EP_DGRAM, __VA_ARGS__ })
#define open_dgram_pair(...) open_pair(.type = FI_EP_DGRAM, __VA_ARGS__)
#define dgram_entries(...) \
	entries_for(hints_for(&(struct config){ .type = FI_EP_DGRAM, __VA_ARGS__ }))

/* A copy of the node's entry that opens an endpoint with the same name. */
struct fi_info *entry_named_like(const struct node *node);

/* Sends until one datagram arrives, for when some may be lost or fail. It leaves none under way. */
struct completion reach(struct node *from, struct node *to);

void subscribe_to_verdicts(const struct node *node, uint64_t mask);

/* The verdict that this node gives an undamaged datagram. */
enum fi_keel_verdict good_verdict(const struct node *node);

/* Carries datagrams of odd and even lengths, from none to the most, and in several segments. */
void exchange_every_shape(struct node *from, struct node *to);

#endif
