/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes registration fail as for pages that cannot be pinned, which the simulator never does. */
#ifndef FABTESTS_UNPINNABLE_H
#define FABTESTS_UNPINNABLE_H

#include "../common/buffer.h"

/* It takes the place of any earlier buffer. */
void make_unpinnable(struct buffer buf);
/* The registrations that have failed for that. */
size_t count_refused_pins(void);

#endif
