/* SPDX-License-Identifier: BSD-2-Clause */
/* Stands in for a GPU's memory: a memfd, mapped where any touch by the CPU faults. */
#ifndef FABTESTS_DEVICE_H
#define FABTESTS_DEVICE_H

#include "node.h"

#define LOCAL_RIGHTS (FI_SEND | FI_RECV | FI_READ | FI_WRITE)
/* FI_MR_DMABUF and struct fi_mr_dmabuf, which libfabric 1.17 lacks. */
#define MR_DMABUF (1ULL << 40)

struct dmabuf {
	int fd;
	uint64_t offset;
	size_t len;
	void *base_addr;
};

struct device_memory {
	uint8_t *pointer;
	uint8_t *view; /* a second mapping, for the test alone */
	int fd;	       /* the caller closes it */
};

/* Zeroed. It lasts as long as the process. */
struct device_memory device_alloc(size_t len);
/* As a dmabuf. The region is owned. */
struct fid_mr *device_register(struct node *node, struct device_memory memory, size_t offset,
			       size_t len, uint64_t rights, uint64_t key);

#endif
