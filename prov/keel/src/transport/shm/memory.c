/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/memory.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "util/log.h"

atomic_uint keel_shm_order_for_tsan;

static int map(int fd, size_t size, size_t writable_from, void **addr)
{
	void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	int ret;

	if (mapped == MAP_FAILED)
		return keel_errno();
	if (madvise(mapped, size, MADV_DONTFORK) || mprotect(mapped, writable_from, PROT_READ)) {
		ret = keel_errno();
		munmap(mapped, size);
		return ret;
	}
	*addr = mapped;
	return 0;
}

static int allocate(int fd, size_t size)
{
	struct rlimit limit;

	/* Above `ulimit -f` the kernel would end the process with SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < size)
		return -EFBIG;
	while (fallocate(fd, 0, 0, (off_t)size)) {
		if (errno != EINTR)
			return keel_errno();
	}
	return fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ? keel_errno() : 0;
}

int keel_shm_memory_create(struct keel_private_fd *memfd, const char *name, size_t size,
			   void **addr)
{
	int ret;

	keel_private_fd_prepare();
	ret = keel_private_fd_adopt(memfd, memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	if (!ret)
		ret = allocate(memfd->fd, size);
	if (!ret)
		ret = map(memfd->fd, size, 0, addr);
	if (ret)
		keel_private_fd_close(memfd);
	return ret;
}

int keel_shm_memory_map(int fd, size_t size, size_t writable_from, void **addr)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) ||
	    status.st_size != (off_t)size)
		return -FI_EINVAL;
	return map(fd, size, writable_from, addr);
}

void keel_shm_memory_unmap(const void *addr, size_t size)
{
	if (addr)
		munmap((void *)addr, size);
}
