/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/conn.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "transport/shm/memory.h"
#include "util/log.h"
#include "util/proc.h"

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

enum {
	DEFERRAL_LEN = 1,
	USUAL_OVERFLOW_UID = 65534,
};

struct greeting_fds {
	int ring, segment;
};

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(struct greeting_fds))];
};

static socklen_t name_socket(struct sockaddr_un *name, const struct keel_shm_name *of)
{
	char context[8] = "";

	if (of->context)
		snprintf(context, sizeof(context), "/%u", of->context);
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "keel/%d/%d/%s%s",
			KEEL_PROTOCOL_VERSION, of->addr.sa.sa_family,
			keel_addr_text(&of->addr).text, context);
}

static int open_socket(struct keel_private_fd *private)
{
	keel_private_fd_prepare();
	return keel_private_fd_adopt(private, socket(AF_UNIX, SOCK_SEQPACKET | SOCKET_FLAGS, 0));
}

int keel_shm_conn_listen(struct keel_private_fd *listener, const struct keel_shm_name *endpoint)
{
	struct sockaddr_un name;
	socklen_t len = name_socket(&name, endpoint);
	int ret = open_socket(listener);

	if (!ret && (bind(listener->fd, (struct sockaddr *)&name, len) ||
		     listen(listener->fd, KEEL_SHM_MAX_CHANNELS))) {
		ret = keel_errno();
		keel_private_fd_close(listener);
	}
	return ret;
}

/* Each user that this namespace does not map shows as the overflow uid. */
static bool is_own_user(uid_t uid)
{
	return uid == geteuid() &&
	       (uid != keel_proc_number("/proc/sys/kernel/overflowuid", "", USUAL_OVERFLOW_UID) ||
		keel_proc_number("/proc/self/uid_map", "         0          0", 0) == UINT32_MAX);
}

static int check_peer(struct keel_shm_conn *conn)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);
	struct rlimit limit;

	if (getsockopt(conn->socket.fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) ||
	    getrlimit(RLIMIT_NOFILE, &limit))
		return keel_errno();
	conn->pid = peer.pid;
	if (!is_own_user(peer.uid))
		return -FI_EACCES;
	/* A new descriptor has the lowest number that is free. */
	return (rlim_t)conn->socket.fd < limit.rlim_cur / 4 * 3 ? 0 : -FI_EMFILE;
}

static struct keel_shm_conn *create(struct keel_reactor *reactor)
{
	struct keel_shm_conn *conn = calloc(1, sizeof(*conn));

	if (conn) {
		conn->reactor = reactor;
		keel_list_init(&conn->node);
	}
	return conn;
}

static int finish_opening(struct keel_shm_conn **conn, int ret)
{
	if (!ret)
		ret = check_peer(*conn);
	if (ret) {
		keel_shm_conn_close(*conn);
		*conn = NULL;
	}
	return ret;
}

int keel_shm_conn_accept(struct keel_shm_conn **conn, struct keel_reactor *reactor, int listener)
{
	*conn = create(reactor);
	if (!*conn)
		return -FI_ENOMEM;
	keel_private_fd_prepare();
	return finish_opening(conn,
			      keel_private_fd_adopt(&(*conn)->socket,
						    accept4(listener, NULL, NULL, SOCKET_FLAGS)));
}

int keel_shm_conn_connect(struct keel_shm_conn **conn, struct keel_reactor *reactor,
			  const struct keel_shm_name *endpoint)
{
	struct sockaddr_un name;
	socklen_t len = name_socket(&name, endpoint);
	int ret;

	*conn = create(reactor);
	if (!*conn)
		return -FI_ENOMEM;
	ret = open_socket(&(*conn)->socket);
	if (!ret && connect((*conn)->socket.fd, (struct sockaddr *)&name, len))
		ret = keel_errno();
	return finish_opening(conn, ret);
}

static struct msghdr describe_message(struct iovec *iov, union control *control)
{
	return (struct msghdr){ .msg_iov = iov,
				.msg_iovlen = 1,
				.msg_control = control,
				.msg_controllen = sizeof(*control) };
}

int keel_shm_conn_send_greeting(struct keel_shm_conn *conn,
				const struct keel_shm_greeting *greeting, int ring_fd,
				int segment_fd)
{
	const struct greeting_fds fds = { ring_fd, segment_fd };
	struct iovec iov = { (void *)greeting, sizeof(*greeting) };
	union control control = { .bytes = { 0 } };
	const struct msghdr message = describe_message(&iov, &control);

	control.header = (struct cmsghdr){ CMSG_LEN(sizeof(fds)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(&control.header), &fds, sizeof(fds));
	if (sendmsg(conn->socket.fd, &message, MSG_NOSIGNAL) >= 0 || errno == EPIPE ||
	    errno == ECONNRESET)
		return 0;
	return errno == ETOOMANYREFS ? -FI_EBUSY : keel_errno();
}

static int map_peer(struct keel_shm_conn *conn, const struct greeting_fds *fds)
{
	int ret;

	if (conn->greeting.doorbell_index >= KEEL_SHM_MAX_CHANNELS ||
	    conn->greeting.data.len > sizeof(conn->greeting.data.bytes))
		return -FI_EINVAL;
	ret = keel_shm_memory_map(fds->segment, KEEL_SHM_SEGMENT_SIZE, KEEL_SHM_POOL_SIZE,
				  (void **)&conn->pool);
	return ret ? ret
		   : keel_shm_memory_map(fds->ring, sizeof(*conn->ring), 0, (void **)&conn->ring);
}

int keel_shm_conn_take_greeting(struct keel_shm_conn *conn)
{
	struct iovec iov = { &conn->greeting, sizeof(conn->greeting) };
	union control control = { .bytes = { 0 } };
	struct msghdr message = describe_message(&iov, &control);
	ssize_t len = recvmsg(conn->socket.fd, &message, MSG_CMSG_CLOEXEC);
	struct greeting_fds fds = { -1, -1 };
	int ret = -FI_EINVAL;

	if (len < 0)
		return keel_errno();
	if (control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&fds, CMSG_DATA(&control.header),
		       keel_min(control.header.cmsg_len - CMSG_LEN(0), sizeof(fds)));
	if (len == 0)
		ret = -FI_ECONNRESET;
	else if (len == DEFERRAL_LEN)
		ret = -FI_EBUSY;
	else if (message.msg_flags & MSG_CTRUNC)
		ret = -FI_EMFILE;
	else if (len == sizeof(conn->greeting))
		ret = map_peer(conn, &fds);
	if (fds.ring >= 0)
		close(fds.ring);
	if (fds.segment >= 0)
		close(fds.segment);
	return ret;
}

void keel_shm_conn_defer(struct keel_shm_conn *conn)
{
	send(conn->socket.fd, "", DEFERRAL_LEN, MSG_NOSIGNAL);
}

void keel_shm_conn_close(struct keel_shm_conn *conn)
{
	if (!conn)
		return;
	keel_reactor_unwatch(conn->reactor, &conn->watch);
	keel_list_remove(&conn->node);
	keel_private_fd_close(&conn->socket);
	keel_shm_memory_unmap(conn->ring, sizeof(*conn->ring));
	keel_shm_memory_unmap(conn->pool, KEEL_SHM_SEGMENT_SIZE);
	free(conn);
}
