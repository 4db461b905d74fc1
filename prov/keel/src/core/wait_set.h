/* SPDX-License-Identifier: BSD-2-Clause */
/* Wait sets: one descriptor for the wait objects of any CQs, counters and EQs of a fabric. */
#ifndef KEEL_CORE_WAIT_SET_H
#define KEEL_CORE_WAIT_SET_H

#include <rdma/fi_eq.h>

#include "util/list.h"

struct keel_wait_set;

struct keel_wait_member {
	struct keel_wait_set *set; /* NULL while it is in none */
	struct keel_list node;
	struct fid *fid;
	int (*trywait)(struct fid *fid);
	int fd;
};

int keel_wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **fid);
int keel_wait_set_trywait(struct fid *fid);

/* Callers of these two hold no worker's lock. The first is for a member that has the last three. */
int keel_wait_set_join(struct fid_wait *fid, struct keel_wait_member *member);
void keel_wait_set_leave(struct keel_wait_member *member);

#endif
