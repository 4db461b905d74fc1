/* SPDX-License-Identifier: BSD-2-Clause */
/* What every test file includes. */
#ifndef FABTESTS_FIXTURE_H
#define FABTESTS_FIXTURE_H

#include <stdio.h>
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

#define TEST_CALLING(suite, name, call)          \
	DEFINE_TEST(suite, name, TEST_TIMEOUT_S) \
	{                                        \
		call;                            \
		in_case("closing");              \
		release_all();                   \
	}

/* A test with a time limit, after which all that it opened must close cleanly. */
#define TEST(suite, name)                           \
	static void suite##_##name(void);           \
	TEST_CALLING(suite, name, suite##_##name()) \
	static void suite##_##name(void)

/* Tests with one body, named msg_TOPIC, rdm_TOPIC and framed_TOPIC. It finds its type in `type`. */
#define TEST_BODY(topic, name) static void topic##_##name(enum fi_ep_type type)
#define ON_MSG(topic, name) TEST_CALLING(msg_##topic, name, topic##_##name(FI_EP_MSG))
#define ON_RDM(topic, name) TEST_CALLING(rdm_##topic, name, topic##_##name(FI_EP_RDM))
#define ON_FRAMED(topic, name) TEST_CALLING(framed_##topic, name, topic##_##name(EP_FRAMED))

#define TEST_MSG_AND_RDM(topic, name) \
	TEST_BODY(topic, name);       \
	ON_MSG(topic, name) ON_RDM(topic, name) TEST_BODY(topic, name)

#define TEST_MSG_AND_FRAMED(topic, name) \
	TEST_BODY(topic, name);          \
	ON_MSG(topic, name) ON_FRAMED(topic, name) TEST_BODY(topic, name)

#define TEST_RDM_AND_FRAMED(topic, name) \
	TEST_BODY(topic, name);          \
	ON_RDM(topic, name) ON_FRAMED(topic, name) TEST_BODY(topic, name)

#define TEST_EACH_TYPE(topic, name) \
	TEST_BODY(topic, name);     \
	ON_MSG(topic, name) ON_RDM(topic, name) ON_FRAMED(topic, name) TEST_BODY(topic, name)

#endif
