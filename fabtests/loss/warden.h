/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stops and continues MPI ranks on the simulator, where only a process's parent can stop it safely.
 * A file in the folder FABTESTS_FOLDER shows the other ranks, without MPI, that a rank is stopped.
 */
#ifndef FABTESTS_WARDEN_H
#define FABTESTS_WARDEN_H

/* Call it before MPI_Init(), with job.rank set. It returns in a child, and the parent exits as that
 * child does. */
void warden_start(void);

/* The warden calls `before`, stops this rank, and continues it when `during` has returned. */
void stop_later(void (*before)(void), void (*during)(void));
/* The same at once. It returns when this rank has been stopped and continued. */
void stop_now(void (*during)(void));

/* For `during`: returns when another rank has called continue_rank(). */
void await_continue(void);

void await_stopped(int rank);
void continue_rank(int rank);

/* Runs a command of docs/simulator.md, and returns its count. */
long simulate(const char *command);
void nap(int ms);

#endif
