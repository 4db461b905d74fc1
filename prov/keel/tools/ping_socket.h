/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The TCP connection on which the two sides of a ping agree what to do. It does not depend on any
 * rail, so that both can say which one has failed. Deadlines are those of now_ms().
 */
#ifndef KEELCTL_PING_SOCKET_H
#define KEELCTL_PING_SOCKET_H

#include "failure.h"

/* These three return a descriptor, or -1. A NULL `host` is every address. */
int ping_socket_listen(const char *host, unsigned int port, struct failure *failure);
int ping_socket_accept(int listener, int64_t deadline, struct failure *failure);
/* It goes on trying while nothing listens, so either side may start first. */
int ping_socket_connect(const char *host, unsigned int port, int64_t deadline,
			struct failure *failure);

/* Sends `own`, and then waits for as many bytes of the peer's. */
bool ping_socket_swap(int fd, const void *own, void *peers, size_t size, int64_t deadline,
		      struct failure *failure);

/* Ends a text from the peer, and takes out what a terminal would act on. */
void ping_clean_text(char *text, size_t size);

#endif
