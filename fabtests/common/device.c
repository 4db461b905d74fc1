/* SPDX-License-Identifier: BSD-2-Clause */
#include "device.h"

#include <sys/mman.h>
#include <unistd.h>

#include "owned.h"

struct device_memory device_alloc(size_t len)
{
	struct device_memory memory = { .fd = memfd_create("device", MFD_CLOEXEC) };

	require(memory.fd >= 0);
	must(ftruncate(memory.fd, (off_t)len));
	memory.pointer = mmap(NULL, len, PROT_NONE, MAP_SHARED, memory.fd, 0);
	memory.view = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, memory.fd, 0);
	require(memory.pointer != MAP_FAILED && memory.view != MAP_FAILED);
	return memory;
}

struct fid_mr *device_register(struct node *node, struct device_memory memory, size_t offset,
			       size_t len, uint64_t rights, uint64_t key)
{
	const struct dmabuf dmabuf = { memory.fd, offset, len, memory.pointer };
	const struct fi_mr_attr attr = { .mr_iov = (const void *)&dmabuf,
					 .iov_count = 1,
					 .access = rights,
					 .requested_key = key,
					 .iface = FI_HMEM_CUDA };
	struct fid_mr *mr;

	must(fi_mr_regattr(node->domain, &attr, MR_DMABUF, &mr));
	own(&mr->fid);
	return mr;
}
