/* SPDX-License-Identifier: BSD-2-Clause */
/* Tracks what a test opens or allocates, to drive its progress and to close it at the end. */
#ifndef FABTESTS_OWNED_H
#define FABTESTS_OWNED_H

#include <rdma/fabric.h>

#include "check.h"

/* Like spin_until, but drives every open CQ meanwhile. */
#define wait_until(condition) retry_until((condition) || (progress(), false), #condition)

void own(struct fid *fid);
struct fi_info *own_info(struct fi_info *info);

/* Zeroed memory that lasts until release_all(). */
void *scratch(size_t len);

/* Closes an owned object early. */
void release(struct fid *fid);
/* The same for a close that may fail. Returns what fi_close() did. */
int try_release(struct fid *fid);
void release_all(void);

/* These drive every open CQ, or every open EQ, and consume no entry. */
void progress(void);
void progress_events(void);

#endif
