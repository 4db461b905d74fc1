/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls that need no world: names for numbers, and features that the simulator does not have. */
#include <errno.h>

#include "verbs/handles.h"

#define NAME_IN(names, value) \
	((size_t)(value) < SIM_COUNT_OF(names) && (names)[value] ? (names)[value] : "unknown")
#define NAMED(constant) [constant] = #constant

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
	static const char *const names[] = {
		NAMED(IBV_WC_SUCCESS),		 NAMED(IBV_WC_LOC_LEN_ERR),
		NAMED(IBV_WC_LOC_QP_OP_ERR),	 NAMED(IBV_WC_LOC_PROT_ERR),
		NAMED(IBV_WC_WR_FLUSH_ERR),	 NAMED(IBV_WC_MW_BIND_ERR),
		NAMED(IBV_WC_REM_INV_REQ_ERR),	 NAMED(IBV_WC_REM_ACCESS_ERR),
		NAMED(IBV_WC_REM_OP_ERR),	 NAMED(IBV_WC_RETRY_EXC_ERR),
		NAMED(IBV_WC_RNR_RETRY_EXC_ERR),
	};

	return NAME_IN(names, status);
}

const char *ibv_event_type_str(enum ibv_event_type event)
{
	static const char *const names[] = {
		NAMED(IBV_EVENT_CQ_ERR),
		NAMED(IBV_EVENT_QP_FATAL),
		NAMED(IBV_EVENT_QP_REQ_ERR),
		NAMED(IBV_EVENT_QP_ACCESS_ERR),
		NAMED(IBV_EVENT_DEVICE_FATAL),
		NAMED(IBV_EVENT_PORT_ACTIVE),
		NAMED(IBV_EVENT_PORT_ERR),
		NAMED(IBV_EVENT_GID_CHANGE),
		NAMED(IBV_EVENT_LID_CHANGE),
		NAMED(IBV_EVENT_SM_CHANGE),
		NAMED(IBV_EVENT_PKEY_CHANGE),
		NAMED(IBV_EVENT_SRQ_LIMIT_REACHED),
		NAMED(IBV_EVENT_QP_LAST_WQE_REACHED),
	};

	return NAME_IN(names, event);
}

const char *ibv_port_state_str(enum ibv_port_state port_state)
{
	static const char *const names[] = {
		[IBV_PORT_DOWN] = "down", [IBV_PORT_ACTIVE] = "active"
	};

	return NAME_IN(names, port_state);
}

const char *ibv_node_type_str(enum ibv_node_type node_type)
{
	static const char *const names[] = { NAMED(IBV_NODE_CA), NAMED(IBV_NODE_RNIC) };

	return NAME_IN(names, node_type);
}

/* No page is pinned, so a fork disturbs nothing. */
int ibv_fork_init(void)
{
	return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	return 0;
}

int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size)
{
	errno = ENOENT;
	return -1;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return NULL;
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return EOPNOTSUPP;
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return EOPNOTSUPP;
}
