/* SPDX-License-Identifier: BSD-2-Clause */
/* Every point on which this suite expects Soft-RoCE, Soft-iWARP and an adapter to differ. */
#ifndef SIM_TEST_DEPARTURES_H
#define SIM_TEST_DEPARTURES_H

#include "../common/pair.h"

/* A rule of InfiniBand and RoCE only, which iWARP skips. Its suite's name begins with ib_. */
#define IB_TEST(suite, name) \
	Test(ib_##suite, name, .init = skip_on_iwarp, .timeout = TEST_TIMEOUT_S)
bool on_iwarp(void);
void skip_on_iwarp(void);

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
	REFUSED_WRITE,
	REFUSED_READ,
	LAST_WQE_IS_REPORTED,
	CONNECT_TO_NOBODY,
	REJECTION_FAILS_QP,
	DESTROY_AWAITS_ANSWER,
	SEND_OVERTAKES_READ,
	FENCED_READ_IS_TAKEN,
	EMPTY_READ_IS_SAFE,
	BARE_RECEIVE_IS_TAKEN,
	LATE_WORK_IS_FLUSHED,
};

/* What the first device does: an errno, a completion status, a flag or a truth value. */
int outcome(enum departure departure);

#endif
