/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes the device answer as another would. The interposed verbs apply these rules. */
#ifndef FAULTS_DISGUISE_H
#define FAULTS_DISGUISE_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum inline_rule {
	INLINE_AS_IS,
	INLINE_REFUSED,
	INLINE_LOWERED
};

/* Set before the first libfabric call. */
struct verbs_disguise {
	enum inline_rule inline_rule; /* any but INLINE_AS_IS also asks to hide the vendor */
	uint32_t max_inline;
	int refusal_errno;
	uint32_t max_msg_size;
	bool unopenable;
	bool no_srq;
	_Atomic int
		writable_region_errno; /* registering for writes fails; may be set at any time */
	_Atomic int next_region_errno; /* the same for any one registration */
};

extern struct verbs_disguise verbs_disguise;

/* Each takes the result of the real query, and returns it. */
int disguise_port(int ret, struct ibv_port_attr *attr);
int disguise_device(int ret, struct ibv_device_attr *attr);
size_t disguise_vendors_shown(void);

struct ibv_qp *disguise_create_qp(__typeof__(ibv_create_qp) *create, struct ibv_pd *pd,
				  struct ibv_qp_init_attr *attr);

/* 0 if this registration may go ahead. */
int disguise_region_errno(unsigned int access);

#endif
