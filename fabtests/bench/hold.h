/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Under callgrind a program polls so seldom that keel's control thread would take over, and its
 * instructions are not counted. So a measure holds that thread, and does all the work itself.
 */
#ifndef BENCH_HOLD_H
#define BENCH_HOLD_H

/* It first lets the thread finish with what came before. */
void hold_control_thread(void);
void release_control_thread(void);

#endif
