// SPDX-License-Identifier: BSD-2-Clause
/* More receives, and more unexpected messages, than any hardware queue or CQ holds. */
#include "harness.h"
#include "tests.h"

enum {
	COUNT = 3000
};

static struct message messages[COUNT];

static int size_of(int number)
{
	if (number % 100 == 99)
		return EAGER_LIMIT + 1;
	return number % 10 == 9 ? SIZE_EAGER : SIZE_INLINE;
}

/* A permutation, as 7 and COUNT share no factor, so that matches are not at a queue's head. */
static int shuffled(int number)
{
	return number * 7 % COUNT;
}

static void thousands_of_receives_can_be_posted(void)
{
	for (int i = 0; job.leads && i < COUNT; i++)
		start_receive(&messages[i], size_of(i), job.partner, i);
	meet_partner();
	for (int i = 0; i < COUNT; i++) {
		if (job.leads)
			finish_receive(&messages[i]);
		else
			send_checked(size_of(shuffled(i)), job.partner, shuffled(i));
	}
}

static void thousands_of_messages_can_wait_unexpected(void)
{
	for (int i = 0; !job.leads && i < COUNT; i++)
		start_send(&messages[i], size_of(i), job.partner, i);
	meet_partner();
	for (int i = 0; i < COUNT; i++) {
		if (job.leads)
			receive_checked(size_of(shuffled(i)), job.partner, shuffled(i));
		else
			finish_send(&messages[i]);
	}
}

const struct test queue_tests[] = {
	TEST(thousands_of_receives_can_be_posted),
	TEST(thousands_of_messages_can_wait_unexpected),
	{ 0 },
};
