/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Worlds have the same addresses, and providers name abstract sockets after those. So each world
 * has abstract names of its own, as a host does: they end in the world's.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "core/world.h"

typedef int socket_call(int fd, const struct sockaddr *addr, socklen_t len);

static int call_in_world(const char *call, int fd, const struct sockaddr *addr, socklen_t len)
{
	socket_call *next = (socket_call *)dlsym(RTLD_NEXT, call);
	const char *world = getenv(SIM_WORLD_VARIABLE);
	size_t world_len = world ? strlen(world) : 0;
	struct sockaddr_un name;

	if (!world || !addr || len <= offsetof(struct sockaddr_un, sun_path) ||
	    len + world_len > sizeof(name) || addr->sa_family != AF_UNIX || addr->sa_data[0] ||
	    memmem(addr, len, world, world_len))
		return next(fd, addr, len);
	memcpy(mempcpy(&name, addr, len), world, world_len);
	return next(fd, (const struct sockaddr *)&name, len + world_len);
}

int bind(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
	return call_in_world("bind", fd, addr.__sockaddr__, len);
}

int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
	return call_in_world("connect", fd, addr.__sockaddr__, len);
}
