/* SPDX-License-Identifier: BSD-2-Clause */
#include "old_kernel.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* Older headers lack the names. */
enum {
	MAPPING_QUERY_TYPE = 'f',
	MAPPING_QUERY_NUMBER = 17,
	CONTINUE_NUMBER = 7,
	POPULATE_READ = 22,
	POPULATE_WRITE = 23,
	RHEL_8_FEATURES = 0x1ff,
};

struct old_kernel old_kernel;
static _Thread_local size_t ioctls;

static int refuse(int error)
{
	errno = error;
	return -1;
}

static bool is_in_keel(void *code)
{
	Dl_info place;

	return dladdr(code, &place) && strstr(place.dli_fname, "libkeel-fi");
}

static int ioctl_of_rhel_8(int fd, unsigned long request, void *arg)
{
	int ret;

	if (_IOC_NR(request) == CONTINUE_NUMBER)
		return refuse(EINVAL);
	ret = (int)syscall(SYS_ioctl, fd, request, arg);
	if (request == UFFDIO_API)
		((struct uffdio_api *)arg)->features &= RHEL_8_FEATURES;
	/* What it says of any watched mapping, when it knows of no unread event. */
	if (request == UFFDIO_COPY && ret && errno == EAGAIN && old_kernel.hides_events) {
		((struct uffdio_copy *)arg)->copy = -EFAULT;
		return refuse(EFAULT);
	}
	return ret;
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list args;
	void *arg;

	va_start(args, request);
	arg = va_arg(args, void *);
	va_end(args);
	ioctls += is_in_keel(__builtin_return_address(0));
	if (_IOC_TYPE(request) == MAPPING_QUERY_TYPE && _IOC_NR(request) == MAPPING_QUERY_NUMBER &&
	    (old_kernel.has_no_mapping_query || old_kernel.is_rhel_8))
		return refuse(ENOTTY);
	if (_IOC_TYPE(request) == UFFDIO && old_kernel.is_rhel_8)
		return ioctl_of_rhel_8(fd, request, arg);
	/* The software ConnectX answers these, from a preloaded library. */
	if (_IOC_TYPE(request) == RDMA_IOCTL_MAGIC)
		return ((__typeof__(&ioctl))dlsym(RTLD_NEXT, "ioctl"))(fd, request, arg);
	return (int)syscall(SYS_ioctl, fd, request, arg);
}

size_t count_ioctls(void)
{
	return ioctls;
}

/* The simulator needs the advice, to stand in for pinning. */
int madvise(void *addr, size_t len, int advice)
{
	if (old_kernel.is_rhel_8 && (advice == POPULATE_READ || advice == POPULATE_WRITE) &&
	    is_in_keel(__builtin_return_address(0)))
		return refuse(EINVAL);
	return (int)syscall(SYS_madvise, addr, len, advice);
}

ssize_t vmsplice(int fdout, const struct iovec *iov, size_t count, unsigned int flags)
{
	if (old_kernel.lost_pin && !--old_kernel.lost_pin)
		return write(fdout, iov->iov_base, iov->iov_len);
	return syscall(SYS_vmsplice, fdout, iov, count, flags);
}

/* A test's own process is never swapped for long, so the host's swap is hidden. */
int sysinfo(struct sysinfo *info)
{
	int ret = (int)syscall(SYS_sysinfo, info);

	if (!ret)
		info->totalswap = old_kernel.has_swap;
	return ret;
}
