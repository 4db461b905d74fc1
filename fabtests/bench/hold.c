/* SPDX-License-Identifier: BSD-2-Clause */
#include "hold.h"

#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
	SETTLE_US = 50000
};

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

static int is_control_thread(void)
{
	char name[16] = "";

	return !prctl(PR_GET_NAME, name) && !strcmp(name, "keel-control");
}

/* It takes the place of the C library's. The thread holds no lock while it waits without limit. */
int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
	int ready = epoll_pwait(epfd, events, maxevents, timeout, NULL);

	if (ready > 0 && timeout < 0 && is_control_thread()) {
		pthread_mutex_lock(&gate);
		pthread_mutex_unlock(&gate);
	}
	return ready;
}

void hold_control_thread(void)
{
	usleep(SETTLE_US);
	pthread_mutex_lock(&gate);
}

void release_control_thread(void)
{
	pthread_mutex_unlock(&gate);
}
