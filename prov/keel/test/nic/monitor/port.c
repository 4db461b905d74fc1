/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/port.h"

#include <criterion/criterion.h>

/* Whether a port that is up, after `known` losses of its carrier, believes that it has none. */
static bool believes_loss(uint32_t known, uint32_t told)
{
	struct keel_port port = { .netdev = { .ifindex = 1,
					      .enabled = true,
					      .carrier = true,
					      .carrier_losses = known } };
	struct keel_netdev message = { .ifindex = 1, .enabled = true, .carrier_losses = told };

	keel_flaps_init(&port.flaps, true);
	keel_port_note_netdev(&port, &message);
	return keel_flaps_in_doubt(&port.flaps);
}

Test(port, a_message_that_a_query_overtook_is_no_flap)
{
	cr_assert_not(believes_loss(3, 3));
	cr_assert_not(believes_loss(3, 2));
}

Test(port, a_new_loss_is_believed_with_or_without_a_count)
{
	cr_assert(believes_loss(3, 4));
	cr_assert(believes_loss(0, 0));
}
