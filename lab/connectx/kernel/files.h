/* SPDX-License-Identifier: BSD-2-Clause */
/* The descriptors that stand for the kernel's files, and the lock under which their calls run. */
#ifndef KEEL_CONNECTX_KERNEL_FILES_H
#define KEEL_CONNECTX_KERNEL_FILES_H

#include <stdbool.h>
#include <sys/types.h>

/* Any may be NULL. They return a positive errno, and `close` closes the descriptor too. */
struct cx_file_ops {
	int (*read)(int fd, void *object, void *data, size_t *len);
	int (*write)(int fd, void *object, const void *data, size_t len);
	int (*ioctl)(void *object, unsigned long request, void *argument);
	void *(*mmap)(void *object, off_t offset);
	void (*close)(int fd, void *object);
};

struct cx_file {
	const struct cx_file_ops *ops;
	void *object;
};

/*
 * Enters the kernel if the descriptor is one of these, and the caller is not the kernel itself.
 * Otherwise it returns NULL, at once.
 */
const struct cx_file *cx_enter_file(int fd);
void cx_enter(void);
void cx_leave(void);

/* The rest is for callers that have entered. */
int cx_file_add(int fd, const struct cx_file_ops *ops, void *object);
void cx_file_remove(int fd);
/* NULL unless the descriptor has these operations. */
void *cx_file_object(int fd, const struct cx_file_ops *ops);
/* Takes an object away from the descriptors that still have it. */
void cx_files_disown(const void *object);

/* Waits outside the kernel for an event. EAGAIN if the descriptor does not block, or EBADF. */
int cx_file_await(int fd);

#endif
