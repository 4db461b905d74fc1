/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/cause.h"

#include <rdma/fi_errno.h>
#include <stdio.h>

#include "util/compiler.h"

static const struct explanation {
	int cause;
	int code;
	const char *text;
} explanations[] = {
	{ KEEL_CAUSE_NONE, 0, "no error" },
	{ IBV_WC_LOC_LEN_ERR, FI_ETRUNC, "the message is longer than the buffer posted for it" },
	{ IBV_WC_LOC_PROT_ERR, FI_EACCES,
	  "a local buffer lies outside its descriptor's region, or the region lacks the right" },
	{ IBV_WC_WR_FLUSH_ERR, FI_ECANCELED, "the connection ended before the operation did" },
	{ IBV_WC_REM_INV_REQ_ERR, FI_EREMOTEIO,
	  "the peer refused the request; its receive buffer may be too short" },
	{ IBV_WC_REM_ACCESS_ERR, FI_EACCES,
	  "the peer refused access: check the key, the address range and the region's rights" },
	{ IBV_WC_REM_OP_ERR, FI_EREMOTEIO, "the peer's adapter could not carry out the request" },
	{ IBV_WC_RETRY_EXC_ERR, FI_ETIMEDOUT,
	  "the peer's adapter stopped answering: check the link, and that the peer is alive" },
	{ IBV_WC_RNR_RETRY_EXC_ERR, FI_ENORX, "the peer posted no receive" },
	{ KEEL_CAUSE_CANCELED, FI_ECANCELED, "the operation was canceled" },
	{ KEEL_CAUSE_TRUNCATED, FI_ETRUNC, "the message is longer than the buffer posted for it" },
	{ KEEL_CAUSE_NO_MESSAGE, FI_ENOMSG, "no message matches" },
	{ KEEL_CAUSE_NO_MEMORY, FI_ENOMEM, "the process is out of memory" },
	{ KEEL_CAUSE_PIN_LIMIT, FI_ENOMEM,
	  "locked memory or a resource of the adapter has run out: the log names the limit" },
	{ KEEL_CAUSE_BAD_BUFFER, FI_EFAULT,
	  "the buffer cannot be registered: it is not mapped, or not writable" },
	{ KEEL_CAUSE_PEER_BUFFER, FI_EREMOTEIO,
	  "the peer could not register its buffer: its log says why" },
	{ KEEL_CAUSE_DEVICE, FI_EIO, "the adapter failed, or refused a resource" },
	{ KEEL_CAUSE_NO_ROUTE, FI_EHOSTUNREACH,
	  "the address cannot be reached through this adapter: check the link and the routes" },
	{ KEEL_CAUSE_NO_ANSWER, FI_ETIMEDOUT, "the peer did not answer a connection request" },
	{ KEEL_CAUSE_NO_LISTENER, FI_ECONNREFUSED,
	  "nothing listens at the address: the peer has exited, or the address is wrong" },
	{ KEEL_CAUSE_REJECTED, FI_ECONNREFUSED, "the peer rejected the connection" },
	{ KEEL_CAUSE_FOREIGN, FI_ECONNREFUSED,
	  "the peer is not a keel endpoint of this type; on MSG, both ends or neither must ask for "
	  "FI_TAGGED or FI_MULTI_RECV" },
	{ KEEL_CAUSE_VERSION, FI_ECONNREFUSED,
	  "the peer speaks another protocol version: install the same keel on both hosts" },
	{ KEEL_CAUSE_DISCONNECTED, FI_ECONNRESET, "the peer ended the connection" },
	{ KEEL_CAUSE_PEER_CLOSED, FI_ECONNRESET, "the peer closed its endpoint" },
	{ KEEL_CAUSE_PEER_RESTARTED, FI_ECONNRESET,
	  "the peer restarted, or gave this endpoint up, while the operation was under way" },
	{ KEEL_CAUSE_PROTOCOL, FI_ECONNABORTED, "the peer broke keel's protocol" },
	{ KEEL_CAUSE_CQ_OVERRUN, FI_EOVERRUN, "completions were lost for lack of memory" },
	{ KEEL_CAUSE_ADDRESS, FI_EADDRNOTAVAIL,
	  "this host's address was removed, or its MAC changed, under the connection" },
	{ KEEL_CAUSE_DEVICE_GONE, FI_ENODEV,
	  "the adapter has failed or was removed: close its domain, and see the kernel's log" },
	{ KEEL_CAUSE_BAD_IP_HEADER, FI_ECRC, "the datagram's IP header is damaged" },
	{ KEEL_CAUSE_BAD_UDP_SUM, FI_ECRC, "the datagram's UDP checksum or length is wrong" },
	{ KEEL_CAUSE_CSUM_MISMATCH, FI_ENOPROTOOPT,
	  "only one end has checksums on: give both the same FI_KEEL_OPT_IP_CSUM or "
	  "FI_KEEL_IP_CSUM" },
	{ KEEL_CAUSE_PEER_MTU, FI_EMSGSIZE, "the datagram is longer than the peer's MTU allows" },
	{ KEEL_CAUSE_UNKNOWN_SOURCE, FI_EADDRNOTAVAIL,
	  "the sender is not in the address vector; err_data is its address" },
	{ KEEL_CAUSE_MESSAGES_LOST, FI_ECONNABORTED,
	  "the peer lacks messages that its adapter had acknowledged: see its kernel's log" },
	{ KEEL_CAUSE_QP_FAILED, FI_ECONNRESET, "the connection's QP has failed" },
	{ KEEL_CAUSE_PORT_DOWN, FI_ENETDOWN,
	  "this host's port is down: check its cable and its switch" },
	{ KEEL_CAUSE_WRITE_IN_DOUBT, FI_EINTR,
	  "the connection broke, and the write may have landed, in whole or in part; see "
	  "FI_KEEL_REPEAT_WRITES" },
	{ KEEL_CAUSE_ATOMIC_FORMAT, FI_EOPNOTSUPP,
	  "the peer stores this type in another byte order or format" },
	{ KEEL_CAUSE_NOT_TAKEN, FI_ETIMEDOUT, "the peer did not take it in time" },
	{ KEEL_CAUSE_FLOW_CONTROL, FI_ECONNABORTED,
	  "the peer went on sending after it was paused, or took no answers" },
	{ KEEL_CAUSE_NO_QP, FI_ENOMEM,
	  "no QP can be made for the peer: the log names the limit that was reached" },
	{ KEEL_CAUSE_PEER_HAS_NO_QP, FI_ECONNREFUSED,
	  "the peer cannot make another QP: its log names the limit that was reached" },
	{ KEEL_CAUSE_NO_PORT_NUMBER, FI_EADDRINUSE,
	  "this host's address has no port number left: widen net.ipv4.ip_local_port_range" },
	{ KEEL_CAUSE_PEER_EXITED, FI_ECONNREFUSED,
	  "the peer's process has ended, and had not closed its endpoint" },
	{ KEEL_CAUSE_NO_CONTEXT, FI_EADDRNOTAVAIL,
	  "the peer has no receive context with the index that was given to fi_rx_addr()" },
	{ KEEL_CAUSE_BAD_CALL, FI_EINVAL,
	  "the triggered operation could not be started: check its address, length and flags" },
	{ KEEL_CAUSE_NO_LOOPBACK, FI_ENETDOWN,
	  "no adapter could copy device memory within FI_KEEL_PEER_TIMEOUT: that needs a port that "
	  "is up, and two free QPs" },
};

static const struct explanation *explain(int cause)
{
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(explanations); i++) {
		if (explanations[i].cause == cause)
			return &explanations[i];
	}
	return NULL;
}

int keel_cause_errno(int cause)
{
	const struct explanation *known = explain(cause);

	return known ? known->code : FI_EIO;
}

bool keel_cause_is_path(int cause)
{
	return cause == IBV_WC_RETRY_EXC_ERR || cause == KEEL_CAUSE_NO_ANSWER ||
	       cause == KEEL_CAUSE_NO_ROUTE || cause == KEEL_CAUSE_PORT_DOWN;
}

const char *keel_cause_text(int cause)
{
	const struct explanation *known = explain(cause);

	return known ? known->text : ibv_wc_status_str((enum ibv_wc_status)cause);
}

const char *keel_cause_strerror(int cause, char *buf, size_t len)
{
	if (!buf || !len)
		return keel_cause_text(cause);
	snprintf(buf, len, "%s", keel_cause_text(cause));
	return buf;
}
