/* SPDX-License-Identifier: BSD-2-Clause */
/* What the job's launcher says of the ranks that share this host, and so its adapters. */
#ifndef KEEL_NIC_LAUNCHER_H
#define KEEL_NIC_LAUNCHER_H

/* This process's index among them, or -1 if no launcher says. */
int keel_local_rank(void);
/* How many there are, or 0 if no launcher says. */
int keel_local_ranks(void);

#endif
