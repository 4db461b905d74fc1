/* SPDX-License-Identifier: BSD-2-Clause */
/* What an input has the two sides do once they are connected. */
#ifndef KEEL_TEST_MESSAGES_H
#define KEEL_TEST_MESSAGES_H

#include "trial.h"

/* The mock sends a packet. Its words are mostly picked from those that mean something to keel. */
void fuzz_packet(struct trial *trial, uint8_t type);
/* The application makes a valid call, which gives those packets something to refer to. */
void fuzz_call(struct trial *trial, uint8_t choice);

#endif
