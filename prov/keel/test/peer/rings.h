/* SPDX-License-Identifier: BSD-2-Clause */
/* What a local peer can put in its socket and its shared memory, as an input describes it. */
#ifndef KEEL_TEST_RINGS_H
#define KEEL_TEST_RINGS_H

#include "trial.h"

/* The mock drops any channel that it has, and asks for one in shared memory. */
void fuzz_greeting(struct trial *trial);
/* A record of any bytes, an offer, or a change in one of the words that the two sides share. */
void fuzz_memory(struct trial *trial, uint8_t choice);

#endif
