/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/speed.h"

#include "core/world.h"

struct sim_lanes sim_lanes_for(uint32_t gigabits)
{
	/* Each in the order of preference, with the bit that stands for it. */
	static const struct {
		uint32_t amount, bit;
	} widths[] = { { 4, 2 }, { 1, 1 }, { 2, 16 }, { 8, 4 }, { 12, 8 } },
	  megabits[] = { { 200000, 256 }, { 100000, 128 }, { 50000, 64 }, { 25000, 32 },
			 { 14000, 16 },	  { 10000, 4 },	   { 5000, 2 } };
	struct sim_lanes lanes = { 1, 1 };
	uint64_t best = 0;

	for (size_t w = 0; w < SIM_COUNT_OF(widths); w++) {
		for (size_t s = 0; s < SIM_COUNT_OF(megabits); s++) {
			uint64_t total = (uint64_t)widths[w].amount * megabits[s].amount;

			if (total <= best || total > gigabits * 1000ULL)
				continue;
			best = total;
			lanes = (struct sim_lanes){ widths[w].bit, megabits[s].bit };
		}
	}
	return lanes;
}
