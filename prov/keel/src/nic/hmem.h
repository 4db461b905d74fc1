/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether an adapter can reach a GPU's memory, and in which ways. Any thread may ask. */
#ifndef KEEL_NIC_HMEM_H
#define KEEL_NIC_HMEM_H

#include "nic/caps.h"

struct keel_hmem_support {
	bool dmabuf;	      /* ibv_reg_dmabuf_mr() */
	bool pointers;	      /* ibv_reg_mr(), through a peer-memory module */
	const char *obstacle; /* NULL if either works */
};

/* The answer is kept for the life of the process. */
struct keel_hmem_support keel_hmem_probe(struct ibv_context *context,
					 const struct keel_nic_caps *caps);

#endif
