/* SPDX-License-Identifier: BSD-2-Clause */
/* Every point on which this suite expects Soft-RoCE and the simulated adapter to differ. */
#ifndef SIM_TEST_DEPARTURES_H
#define SIM_TEST_DEPARTURES_H

#include "../common/end.h"

enum departure {
	POST_BEHIND_UNPOLLED_SENDS,
	TARGET_HEARS_OF_VIOLATION,
	SHORT_RECEIVE_AT_SENDER,
	SHORT_RECEIVE_AT_RECEIVER,
	BAD_RECEIVE_KEY_AT_RECEIVER,
	DATAGRAM_ABOVE_MTU,
	WRITE_BEYOND_WINDOW,
	BAD_SOURCE_KEY,
	BAD_BIND,
	FLUSH_IS_SOLICITED,
	FLAG_OF_INVALIDATION,
};

/* What the device under `end` does: an errno, a completion status, a flag or a truth value. */
int outcome(const struct end *end, enum departure departure);

#endif
