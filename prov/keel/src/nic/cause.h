/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Why an operation or a connection failed. A cause is the prov_errno of an error entry, so the
 * numbers are stable. Those below 256 are work-completion statuses, enum ibv_wc_status.
 */
#ifndef KEEL_NIC_CAUSE_H
#define KEEL_NIC_CAUSE_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>

enum keel_cause {
	KEEL_CAUSE_NONE = 0,
	KEEL_CAUSE_FLUSHED = IBV_WC_WR_FLUSH_ERR,
	KEEL_CAUSE_REMOTE_ACCESS = IBV_WC_REM_ACCESS_ERR,
	KEEL_CAUSE_RETRIES_EXCEEDED = IBV_WC_RETRY_EXC_ERR,
	KEEL_CAUSE_CANCELED = 256,
	KEEL_CAUSE_TRUNCATED,
	KEEL_CAUSE_NO_MESSAGE,
	KEEL_CAUSE_NO_MEMORY,
	KEEL_CAUSE_PIN_LIMIT,
	KEEL_CAUSE_BAD_BUFFER,
	KEEL_CAUSE_PEER_BUFFER,
	KEEL_CAUSE_DEVICE,
	KEEL_CAUSE_NO_ROUTE,
	KEEL_CAUSE_NO_ANSWER,
	KEEL_CAUSE_NO_LISTENER,
	KEEL_CAUSE_REJECTED,
	KEEL_CAUSE_FOREIGN,
	KEEL_CAUSE_VERSION,
	KEEL_CAUSE_DISCONNECTED,
	KEEL_CAUSE_PEER_CLOSED,
	KEEL_CAUSE_PEER_RESTARTED,
	KEEL_CAUSE_PROTOCOL,
	KEEL_CAUSE_CQ_OVERRUN,
	KEEL_CAUSE_ADDRESS,
	KEEL_CAUSE_DEVICE_GONE,
	KEEL_CAUSE_BAD_IP_HEADER,
	KEEL_CAUSE_BAD_UDP_SUM,
	KEEL_CAUSE_CSUM_MISMATCH,
	KEEL_CAUSE_PEER_MTU,
	KEEL_CAUSE_UNKNOWN_SOURCE,
	KEEL_CAUSE_MESSAGES_LOST,
	KEEL_CAUSE_QP_FAILED,
	KEEL_CAUSE_PORT_DOWN,
	KEEL_CAUSE_WRITE_IN_DOUBT,
	KEEL_CAUSE_ATOMIC_FORMAT,
	KEEL_CAUSE_NOT_TAKEN,
	KEEL_CAUSE_FLOW_CONTROL,
	KEEL_CAUSE_NO_QP,
	KEEL_CAUSE_PEER_HAS_NO_QP,
	KEEL_CAUSE_NO_PORT_NUMBER,
	KEEL_CAUSE_PEER_EXITED,
	KEEL_CAUSE_NO_CONTEXT,
	KEEL_CAUSE_BAD_CALL,
	KEEL_CAUSE_NO_LOOPBACK,
};

/* The positive FI_E* code that goes with a cause. */
int keel_cause_errno(int cause);
const char *keel_cause_text(int cause);
/* The same as fi_eq_strerror() and fi_cq_strerror() return it: in `buf`, if there is one. */
const char *keel_cause_strerror(int cause, char *buf, size_t len);
/* Whether the cause means that the network path has failed. */
bool keel_cause_is_path(int cause);

#endif
