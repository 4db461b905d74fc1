/* SPDX-License-Identifier: BSD-2-Clause */
/* The simulator's faults and counts. They are the whole world's, so tests run one at a time. */
#ifndef FABTESTS_SIM_H
#define FABTESTS_SIM_H

#include <stdbool.h>

bool on_simulator(void);

/* Runs a command of docs/simulator.md, and returns its count. A refusal fails the test. */
long sim(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether keel can learn, on every adapter of the world, how much of a write has landed. */
bool resumes_writes(void);
/* For traffic whose targets never poll their memory, and in which no write may fail. */
void repeat_writes_unless_resumed(void);

#endif
