/* SPDX-License-Identifier: BSD-2-Clause */
#include "kernel/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
	MAX_FILES = 1 << 20
};

static struct cx_file files[MAX_FILES];
static atomic_int file_end;
static _Atomic pid_t owner; /* a child of vfork() shares the table, and may close descriptors */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool inside __attribute__((tls_model("initial-exec")));
static __thread int cancel_state __attribute__((tls_model("initial-exec")));

void cx_enter(void)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
	inside = true;
}

void cx_leave(void)
{
	inside = false;
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
}

const struct cx_file *cx_enter_file(int fd)
{
	if (fd < 0 || fd >= file_end || !files[fd].ops || inside || getpid() != owner)
		return NULL;
	cx_enter();
	if (files[fd].ops)
		return &files[fd];
	cx_leave();
	return NULL;
}

/* The objects stay the parent's, so in a child its descriptors are ordinary ones. */
static void forget_files(void)
{
	memset(files, 0, file_end * sizeof(*files));
	pthread_mutex_init(&lock, NULL);
}

int cx_file_add(int fd, const struct cx_file_ops *ops, void *object)
{
	if (fd < 0 || fd >= MAX_FILES)
		return EMFILE;
	if (!file_end)
		pthread_atfork(NULL, NULL, forget_files);
	owner = getpid();
	files[fd] = (struct cx_file){ ops, object };
	if (file_end <= fd)
		file_end = fd + 1;
	return 0;
}

void cx_file_remove(int fd)
{
	files[fd] = (struct cx_file){ 0 };
}

void *cx_file_object(int fd, const struct cx_file_ops *ops)
{
	return fd >= 0 && fd < file_end && files[fd].ops == ops ? files[fd].object : NULL;
}

void cx_files_disown(const void *object)
{
	for (int fd = 0; fd < file_end; fd++) {
		if (files[fd].object == object)
			cx_file_remove(fd);
	}
}

int cx_file_await(int fd)
{
	struct pollfd pipe_end = { .fd = fd, .events = POLLIN };
	const void *object = files[fd].object;

	while (poll(&pipe_end, 1, 0) != 1) {
		if (fcntl(fd, F_GETFL) & O_NONBLOCK)
			return EAGAIN;
		cx_leave();
		poll(&pipe_end, 1, -1);
		cx_enter();
		if (files[fd].object != object)
			return EBADF;
	}
	return 0;
}
