/* SPDX-License-Identifier: BSD-2-Clause */
/* A link's speed, as verbs report it: a number of lanes, and the speed of each. Needs no lock. */
#ifndef KEEL_SIM_CORE_SPEED_H
#define KEEL_SIM_CORE_SPEED_H

#include <stdint.h>

/* The values of active_width and active_speed_ex. */
struct sim_lanes {
	uint8_t width;
	uint32_t speed;
};

/* The fastest link of at most so many Gb/s, and one lane of SDR at least. */
struct sim_lanes sim_lanes_for(uint32_t gigabits);

#endif
