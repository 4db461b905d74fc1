/* SPDX-License-Identifier: BSD-2-Clause */
/* What every test file includes. */
#ifndef FABTESTS_FIXTURE_H
#define FABTESTS_FIXTURE_H

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "exchange.h"
#include "op.h"
#include "owned.h"
#include "runner.h"

#ifndef TEST_TIMEOUT_S
#define TEST_TIMEOUT_S 90
#endif

/* Closing is part of the test proper: Criterion only warns of a failure in a suite's .fini. */
#define TEST_CALLING(suite, name, call)          \
	DEFINE_TEST(suite, name, TEST_TIMEOUT_S) \
	{                                        \
		checks_begin();                  \
		call;                            \
		in_case("closing");              \
		release_all();                   \
		require_no_leaks();              \
	}

/* A Criterion test with a time limit, after which all that it opened must close cleanly. */
#define TEST(suite, name)                           \
	static void suite##_##name(void);           \
	TEST_CALLING(suite, name, suite##_##name()) \
	static void suite##_##name(void)

/* Two tests, msg_TOPIC and rdm_TOPIC, with one body. It finds the endpoint type in `type`. */
#define TEST_MSG_AND_RDM(topic, name)                              \
	static void topic##_##name(enum fi_ep_type type);          \
	TEST_CALLING(msg_##topic, name, topic##_##name(FI_EP_MSG)) \
	TEST_CALLING(rdm_##topic, name, topic##_##name(FI_EP_RDM)) \
	static void topic##_##name(enum fi_ep_type type)

#endif
