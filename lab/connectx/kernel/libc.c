/* SPDX-License-Identifier: BSD-2-Clause */
/* The C library's calls through which rdma-core reaches a kernel. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "interpose.h"
#include "kernel/files.h"
#include "kernel/ucma.h"
#include "kernel/uverbs.h"

/* What libraries call if they were built for glibc before 2.33, as conda-forge's are. */
int __xstat(int version, const char *file, struct stat *buf);
int __xstat64(int version, const char *file, struct stat *buf);
int __fxstat(int version, int fd, struct stat *buf);
int __fxstat64(int version, int fd, struct stat *buf);

/* Returns a descriptor, or a negative errno. */
typedef int (*opener)(void);

static opener find_device(const char *path)
{
	/* Programs do pass NULL to find out what happens, whatever the header says. */
	const char *volatile name = path;

	if (!name)
		return NULL;
	if (!strcmp(name, "/dev/infiniband/uverbs0"))
		return cx_uverbs_open;
	return !strcmp(name, "/dev/infiniband/rdma_cm") ? cx_ucma_open : NULL;
}

/* rdma-core wants to see a character device. */
static const char *stand_in(const char *path)
{
	return find_device(path) ? "/dev/null" : path;
}

static ssize_t leave_with(int error, ssize_t result)
{
	cx_leave();
	if (!error)
		return result;
	errno = error;
	return -1;
}

int open(const char *file, int oflag, ...)
{
	opener open_device = find_device(file);
	va_list arguments;
	mode_t mode = 0;
	int fd;

	if (open_device) {
		cx_enter();
		fd = open_device();
		return leave_with(fd < 0 ? -fd : 0, fd);
	}
	va_start(arguments, oflag);
	if ((oflag & O_CREAT) || (oflag & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(arguments, mode_t);
	va_end(arguments);
	return CX_NEXT(open64)(file, oflag, mode);
}

int open64(const char *file, int oflag, ...) __attribute__((alias("open")));

int close(int fd)
{
	const struct cx_file *entered = cx_enter_file(fd);
	struct cx_file file;

	if (!entered)
		return CX_NEXT(close)(fd);
	file = *entered;
	cx_file_remove(fd);
	file.ops->close(fd, file.object);
	return leave_with(0, 0);
}

ssize_t read(int fd, void *buf, size_t nbytes)
{
	const struct cx_file *file = cx_enter_file(fd);
	int error;

	if (!file)
		return CX_NEXT(read)(fd, buf, nbytes);
	error = file->ops->read ? file->ops->read(fd, file->object, buf, &nbytes) : EINVAL;
	return leave_with(error, nbytes);
}

ssize_t write(int fd, const void *buf, size_t n)
{
	const struct cx_file *file = cx_enter_file(fd);

	if (!file)
		return CX_NEXT(write)(fd, buf, n);
	return leave_with(file->ops->write ? file->ops->write(fd, file->object, buf, n) : EINVAL,
			  n);
}

int ioctl(int fd, unsigned long request, ...)
{
	const struct cx_file *file = cx_enter_file(fd);
	va_list arguments;
	void *argument;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (file && file->ops->ioctl)
		return leave_with(file->ops->ioctl(file->object, request, argument), 0);
	if (file)
		cx_leave();
	return CX_NEXT(ioctl)(fd, request, argument);
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	const struct cx_file *file = flags & MAP_ANONYMOUS ? NULL : cx_enter_file(fd);
	void *mapped;

	if (!file)
		return CX_NEXT(mmap)(addr, len, prot, flags, fd, offset);
	errno = ENODEV;
	mapped = file->ops->mmap ? file->ops->mmap(file->object, offset) : MAP_FAILED;
	cx_leave();
	return mapped;
}

int access(const char *name, int type)
{
	return CX_NEXT(access)(stand_in(name), type);
}

int stat(const char *restrict file, struct stat *restrict buf)
{
	return fstatat(AT_FDCWD, stand_in(file), buf, 0);
}

int fstat(int fd, struct stat *buf)
{
	if (!cx_enter_file(fd))
		return CX_NEXT(fstat)(fd, buf);
	cx_leave();
	return stat("/dev/null", buf);
}

int __xstat(int version, const char *file, struct stat *buf)
{
	return stat(file, buf);
}

int __fxstat(int version, int fd, struct stat *buf)
{
	return fstat(fd, buf);
}

/* With 32-bit offsets these would differ, and are left to the C library. */
#ifdef __LP64__
void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
	__attribute__((alias("mmap")));
int __xstat64(int version, const char *file, struct stat *buf) __attribute__((alias("__xstat")));
int __fxstat64(int version, int fd, struct stat *buf) __attribute__((alias("__fxstat")));

int stat64(const char *restrict file, struct stat64 *restrict buf)
{
	return stat(file, (struct stat *)buf);
}

int fstat64(int fd, struct stat64 *buf)
{
	return fstat(fd, (struct stat *)buf);
}
#endif

/* Without RDMA netlink, libibverbs reads the tree that SYSFS_PATH names. */
int socket(int domain, int type, int protocol)
{
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return CX_NEXT(socket)(domain, type, protocol);
	errno = EPROTONOSUPPORT;
	return -1;
}
