/* SPDX-License-Identifier: BSD-2-Clause */
#include <criterion/criterion.h>
#include <string.h>

#include "rdm/hello.h"

static const struct keel_hello sample = {
	.session = 0x1111111111111101,
	.your_session = 0x2222222222222202,
	.epoch = 3,
	.params.link = { .ack = 0x104,
			 .credits = 7,
			 .rx_totals = { .wire_packets = 0xa1a2a3,
					.uncounted = 0x1c2,
					.undrained = 0xb1 } },
	.name = { .host = { 192, 0, 2, 1 }, .port = 7471 },
	.role = KEEL_ROLE_LOOPBACK,
	.lane = 0xc,
};

static bool is_accepted(struct keel_hello hello)
{
	struct keel_private_data data = keel_hello_encode(&hello);

	return keel_hello_decode(&hello, &data);
}

Test(hello, has_these_bytes_and_reads_back)
{
	static const uint8_t bytes[50] = "\x01\x11\x11\x11\x11\x11\x11\x11"
					 "\x02\x22\x22\x22\x22\x22\x22\x22"
					 "\x03\0\0\0\x04\x01\0\0\x07\x01\x2f\x1d"
					 "\xc0\0\x02\x01\0\0\0\0\0\0\0\0\0\0\0\0"
					 "\xa3\xa2\xa1\xb1\xc2\xc1";
	struct keel_private_data data = keel_hello_encode(&sample);
	struct keel_hello read;

	cr_assert_eq(data.len, sizeof(bytes));
	cr_expect_arr_eq(data.bytes, bytes, sizeof(bytes));
	cr_assert(keel_hello_decode(&read, &data));
	data = keel_hello_encode(&read);
	cr_expect_arr_eq(data.bytes, bytes, sizeof(bytes));
}

Test(hello, a_peer_that_counts_rma_says_so_in_the_second_flag)
{
	struct keel_hello hello = sample, read;
	struct keel_private_data data;

	hello.params.counts_rma = true;
	data = keel_hello_encode(&hello);
	cr_expect_eq(data.bytes[25], 3);
	cr_assert(keel_hello_decode(&read, &data));
	cr_expect(read.params.counts_rma);
}

Test(hello, the_flags_about_spare_paths_are_the_next_two)
{
	struct keel_hello hello = sample, read;
	struct keel_private_data data;

	hello.from_spare_rail = true;
	cr_expect_eq(keel_hello_encode(&hello).bytes[25], 0x05);
	hello.params.translates_keys = true;
	data = keel_hello_encode(&hello);
	cr_expect_eq(data.bytes[25], 0x0d);
	cr_assert(keel_hello_decode(&read, &data));
	cr_expect(read.from_spare_rail && read.params.translates_keys);
}

Test(hello, leave_to_repeat_writes_is_the_fifth_flag)
{
	struct keel_hello hello = sample, read;
	struct keel_private_data data;

	hello.params.link.repeats_writes = true;
	data = keel_hello_encode(&hello);
	cr_expect_eq(data.bytes[25], 0x11);
	cr_assert(keel_hello_decode(&read, &data));
	cr_expect(read.params.link.repeats_writes);
}

Test(hello, the_counts_wrap_within_their_fields)
{
	const struct keel_private_data plain = keel_hello_encode(&sample);
	struct keel_hello hello = sample;

	hello.params.link.rx_totals.wire_packets += 0x4e000000;
	hello.params.link.rx_totals.uncounted += 0x3000;
	cr_expect(!memcmp(keel_hello_encode(&hello).bytes, plain.bytes, plain.len));
}

Test(hello, a_peer_with_device_memory_says_so_in_the_seventh_flag)
{
	struct keel_hello hello = sample, read;
	struct keel_private_data data;

	hello.params.has_hmem = true;
	data = keel_hello_encode(&hello);
	cr_expect_eq(data.bytes[25], keel_hello_encode(&sample).bytes[25] | 0x40);
	cr_assert(keel_hello_decode(&read, &data));
	cr_expect(read.params.has_hmem);
}

Test(hello, unknown_flags_are_ignored)
{
	const struct keel_private_data plain = keel_hello_encode(&sample);
	struct keel_private_data data = plain;
	struct keel_hello read;

	data.bytes[25] |= 0x80;
	cr_assert(keel_hello_decode(&read, &data));
	cr_expect(!memcmp(keel_hello_encode(&read).bytes, plain.bytes, plain.len));
}

Test(hello, a_probe_request_is_two_names_and_is_never_taken_for_a_hello)
{
	static const uint8_t bytes[36] = {
		192, 0, 2, 1, [16] = 0x2f, 0x1d, 192, 0, 2, 2, [34] = 7
	};
	const struct keel_probe_req request = { { { 192, 0, 2, 1 }, 7471 },
						{ { 192, 0, 2, 2 }, 7 } };
	struct keel_private_data data = keel_probe_req_encode(&request);
	struct keel_hello hello;
	struct keel_probe_req read;

	cr_assert_eq(data.len, sizeof(bytes));
	cr_expect_arr_eq(data.bytes, bytes, sizeof(bytes));
	cr_assert(keel_probe_req_decode(&read, &data));
	cr_expect_arr_eq(&read, &request, sizeof(request));
	cr_expect(!keel_hello_decode(&hello, &data));
	data = keel_hello_encode(&sample);
	cr_expect(!keel_probe_req_decode(&read, &data));
}

Test(hello, values_that_cannot_work_are_refused)
{
	struct keel_private_data data = keel_hello_encode(&sample);
	struct keel_hello hello = sample;

	hello.params.link.credits = 1;
	cr_expect(!is_accepted(hello));
	hello = sample;
	hello.name.port = 0;
	cr_expect(!is_accepted(hello));
	hello = sample;
	hello.session = 0;
	cr_expect(!is_accepted(hello));
	data.len--;
	cr_expect(!keel_hello_decode(&hello, &data));
}

/* fabtests/foreign records the others from a real endpoint. */
Test(hello, the_rejections_of_a_race_have_these_numbers)
{
	cr_expect_eq(KEEL_REJECT_CROSSING, 1);
	cr_expect_eq(KEEL_REJECT_BUSY, 3);
}
