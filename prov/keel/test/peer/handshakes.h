/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Handshakes as an input describes them: valid ones with some bytes changed, or any bytes at all.
 */
#ifndef KEEL_TEST_HANDSHAKES_H
#define KEEL_TEST_HANDSHAKES_H

#include "trial.h"

/* The mock drops any connection that it has, and asks for one. */
void fuzz_request(struct trial *trial);
/* The endpoint connects, and the mock accepts or rejects. */
void fuzz_response(struct trial *trial);

#endif
