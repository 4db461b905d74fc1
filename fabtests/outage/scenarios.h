/* SPDX-License-Identifier: BSD-2-Clause */
/* Each of these runs in both guests at once. */
#ifndef OUTAGE_SCENARIOS_H
#define OUTAGE_SCENARIOS_H

#include "meeting.h"

void rdm_is_suspended_on_a_dead_path(void);
void msg_ends_once_on_a_dead_path(void);
void keys_work_on_either_rail(void);
void receive_fails_when_its_peer_loses_power(void);

void writes_land_once_though_acks_are_lost(void);

void large_transfers_are_timed(void);
void large_messages_outlive_each_rail(void);

void rdm_packets_carry_the_traffic_class(void);
void msg_packets_carry_the_traffic_class(void);

#endif
