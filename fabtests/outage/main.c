/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One side of a scenario across two guests. fabtests/suites/outage-pair.sh runs both.
 *
 *	keel_outage SCENARIO near|far FOLDER
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "scenarios.h"

static const struct {
	const char *name;
	void (*run)(void);
} scenarios[] = {
	{ "rdm-dead-path", rdm_is_suspended_on_a_dead_path },
	{ "msg-dead-path", msg_ends_once_on_a_dead_path },
	{ "keys", keys_work_on_either_rail },
	{ "lost-acks", writes_land_once_though_acks_are_lost },
	{ "bandwidth", large_transfers_are_timed },
	{ "striped-outages", large_messages_outlive_each_rail },
	{ "power-off", receive_fails_when_its_peer_loses_power },
	{ "rdm-traffic-class", rdm_packets_carry_the_traffic_class },
	{ "msg-traffic-class", msg_packets_carry_the_traffic_class },
};

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (size_t i = 0; argc == 4 && i < ARRAY_SIZE(scenarios); i++) {
		if (strcmp(argv[1], scenarios[i].name) != 0)
			continue;
		is_near = !strcmp(argv[2], "near");
		must(chdir(argv[3]));
		scenarios[i].run();
		release_all();
		return 0;
	}
	fprintf(stderr, "usage: keel_outage SCENARIO near|far FOLDER\n");
	return 2;
}
