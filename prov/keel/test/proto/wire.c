/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <rdma/fi_domain.h>

#include "core/atomic_math.h"
#include "proto/wire.h"

Test(wire, a_header_has_these_bytes_and_its_cq_data_follows)
{
	static const uint8_t bytes[24] = "\x01\x09\0\0\x04\x01\0\0"
					 "\x08\x07\x06\x05\x04\x03\x02\x01"
					 "\xcd\xab";
	struct {
		struct keel_header header;
		uint64_t data;
	} packet = {
		{ .type = KEEL_PKT_EAGER,
		  .flags = KEEL_HEADER_TAGGED | KEEL_HEADER_DATA,
		  .ack = htole32(0x104),
		  .arg = htole64(0x0102030405060708) },
		htole64(0xabcd),
	};

	cr_assert_eq(sizeof(packet), sizeof(bytes));
	cr_expect_arr_eq(&packet, bytes, sizeof(bytes));
	cr_expect_eq(keel_header_data(&packet.header), 0xabcd);
	cr_expect_eq(keel_header_body(&packet.header), (char *)&packet + 24);

	packet.header.flags = KEEL_HEADER_TAGGED | KEEL_HEADER_ACK_REQ | KEEL_HEADER_FAILED;
	cr_expect_eq(packet.header.flags, 0x07);
	cr_expect_eq(keel_header_data(&packet.header), 0);
	cr_expect_eq(keel_header_body(&packet.header), (char *)&packet + 16);
}

Test(wire, an_ack_is_widened_across_the_wrap)
{
	cr_expect_eq(keel_widen_ack(5, 7), 5);
	cr_expect_eq(keel_widen_ack(0xfffffffe, 0x100000003), 0xfffffffe);
	cr_expect_eq(keel_widen_ack(2, 0x100000003), 0x100000002);
}

Test(wire, an_atomics_body_begins_with_these_bytes)
{
	static const uint8_t bytes[32] = "\x02\x07\x0c\x01\0\0\0\0"
					 "\x08\x07\x06\x05\x04\x03\x02\x01"
					 "\x03\0\0\0\0\0\0\0"
					 "\xcd\xab";
	const struct {
		struct keel_atomic_head head;
		struct keel_atomic_segment segment;
	} body = {
		{ .form = KEEL_ATOMIC_COMPARE, .type = FI_UINT64, .op = FI_CSWAP, .segments = 1 },
		{ .addr = htole64(0x0102030405060708),
		  .count = htole64(3),
		  .key = htole64(0xabcd) },
	};

	cr_assert_eq(sizeof(body), sizeof(bytes));
	cr_expect_arr_eq(&body, bytes, sizeof(bytes));
}

Test(wire, one_sided_packets_have_these_numbers)
{
	cr_expect_eq(KEEL_PKT_WRITE_DONE, 6);
	cr_expect_eq(KEEL_PKT_READ_DONE, 7);
	cr_expect_eq(KEEL_PKT_ATOMIC_REQ, 8);
	cr_expect_eq(KEEL_PKT_ATOMIC_RSP, 9);
}

/* fabtests/foreign records the others from a real endpoint. */
Test(wire, a_region_that_cannot_be_registered_has_this_status)
{
	cr_expect_eq(KEEL_RKEY_CANNOT_REGISTER, 2);
}
