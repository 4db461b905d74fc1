// SPDX-License-Identifier: BSD-2-Clause
/* Every size at which the protocol may change, with the receive posted early and posted late. */
#include <stdlib.h>

#include "harness.h"
#include "tests.h"

/* More than the header of keel or of an MPI, either of which can shift a limit. */
enum {
	MARGIN = 40
};

/* A whole range travels at once, since a round trip is dear where ranks share a CPU. */
static void exchange_range(int first, int last, bool expected)
{
	int count = last - first + 1;
	struct message *in = calloc(count, sizeof(*in));
	struct message *out = calloc(count, sizeof(*out));

	check(in && out, "out of memory");
	for (int i = 0; expected && i < count; i++)
		start_receive(&in[i], first + i, job.partner, i);
	meet_partner();
	for (int i = 0; i < count; i++)
		start_send(&out[i], first + i, job.partner, i);
	meet_partner();
	for (int i = 0; !expected && i < count; i++)
		start_receive(&in[i], first + i, job.partner, i);
	for (int i = 0; i < count; i++) {
		finish_receive(&in[i]);
		finish_send(&out[i]);
	}
	free(out);
	free(in);
}

static void send_range_blocking(int first, int last)
{
	for (int length = first; length <= last; length++) {
		if (job.leads)
			receive_checked(length, job.partner, length - first);
		else
			send_checked(length, job.partner, length - first);
	}
}

static void cover_range(int first, int last)
{
	exchange_range(first, last, true);
	exchange_range(first, last, false);
	send_range_blocking(first, last);
}

static void sizes_up_to_and_past_the_inline_limit(void)
{
	cover_range(0, INLINE_MAX + MARGIN);
}

static void sizes_around_the_eager_limit(void)
{
	cover_range(INJECT_LIMIT - MARGIN, INJECT_LIMIT + MARGIN);
	cover_range(EAGER_LIMIT - MARGIN, EAGER_LIMIT + MARGIN);
}

static void sizes_around_a_rendezvous_chunk(void)
{
	exchange_range(CHUNK_SIZE - 1, CHUNK_SIZE + 1, true);
	exchange_range(CHUNK_SIZE + 1, CHUNK_SIZE + 1, false);
}

static void sizes_of_several_chunks(void)
{
	exchange_range(2 * CHUNK_SIZE, 2 * CHUNK_SIZE, false);
	send_range_blocking(5 * CHUNK_SIZE + 77, 5 * CHUNK_SIZE + 77);
}

static void a_message_of_256_mib(void)
{
	send_range_blocking(256 << 20, 256 << 20);
}

const struct test slow_tests[] = {
	TEST(a_message_of_256_mib),
	{ 0 },
};

const struct test size_tests[] = {
	TEST(sizes_up_to_and_past_the_inline_limit),
	TEST(sizes_around_the_eager_limit),
	TEST(sizes_around_a_rendezvous_chunk),
	TEST(sizes_of_several_chunks),
	{ 0 },
};
