/* SPDX-License-Identifier: BSD-2-Clause */
#include "gsi.h"

#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	/* The kernel's IB_QPT_GSI, which verbs do not have. */
	QP_TYPE_GSI = 1,
	REPLY_SIZE = 32768
};

/* What is left of a run of netlink attributes. */
struct attributes {
	const char *start;
	size_t len;
};

/* Moves past the next attribute of that type, and gives its payload. */
static bool take(struct attributes *rest, uint16_t type, struct attributes *payload)
{
	struct nlattr header;

	while (rest->len >= sizeof(header)) {
		size_t step;

		memcpy(&header, rest->start, sizeof(header));
		if (header.nla_len < sizeof(header) || header.nla_len > rest->len)
			return false;
		*payload = (struct attributes){ rest->start + sizeof(header),
						header.nla_len - sizeof(header) };
		step = NLA_ALIGN(header.nla_len);
		step = step < rest->len ? step : rest->len;
		*rest = (struct attributes){ rest->start + step, rest->len - step };
		if ((header.nla_type & NLA_TYPE_MASK) == type)
			return true;
	}
	return false;
}

static int byte_of(struct attributes attributes, uint16_t type)
{
	struct attributes payload;

	return take(&attributes, type, &payload) && payload.len ? (uint8_t)*payload.start : -1;
}

static bool shows_failure(const struct nlmsghdr *message)
{
	struct attributes rest = { NLMSG_DATA(message), message->nlmsg_len - NLMSG_HDRLEN };
	struct attributes table, qp;

	if (!take(&rest, RDMA_NLDEV_ATTR_RES_QP, &table))
		return false;
	while (take(&table, RDMA_NLDEV_ATTR_RES_QP_ENTRY, &qp)) {
		if (byte_of(qp, RDMA_NLDEV_ATTR_RES_TYPE) == QP_TYPE_GSI &&
		    byte_of(qp, RDMA_NLDEV_ATTR_RES_STATE) == IBV_QPS_ERR)
			return true;
	}
	return false;
}

static bool read_reply(int fd)
{
	static struct nlmsghdr reply[REPLY_SIZE / sizeof(struct nlmsghdr)];
	ssize_t len;

	while ((len = recv(fd, reply, sizeof(reply), 0)) > 0) {
		for (const struct nlmsghdr *message = reply; NLMSG_OK(message, len);
		     message = NLMSG_NEXT(message, len)) {
			if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
				return false;
			if (shows_failure(message))
				return true;
		}
	}
	return false;
}

static int index_of(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int index = -1;

	if (!devices)
		return -1;
	for (struct ibv_device **device = devices; *device; device++) {
		if (!strcmp(ibv_get_device_name(*device), name))
			index = ibv_get_device_index(*device);
	}
	ibv_free_device_list(devices);
	return index;
}

bool gsi_has_failed(const char *device, uint32_t port)
{
	const int index = index_of(device);
	const struct {
		struct nlmsghdr header;
		struct {
			struct nlattr header;
			uint32_t value;
		} device, port;
	} request = {
		{ sizeof(request), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_QP_GET),
		  .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
		{ { sizeof(request.device), RDMA_NLDEV_ATTR_DEV_INDEX }, index },
		{ { sizeof(request.port), RDMA_NLDEV_ATTR_PORT_INDEX }, port },
	};
	int fd = index < 0 ? -1 : socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
	bool failed;

	if (fd < 0)
		return false;
	failed = send(fd, &request, sizeof(request), 0) > 0 && read_reply(fd);
	close(fd);
	return failed;
}
