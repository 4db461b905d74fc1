/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening the device, and what it says of itself. */
#include <fcntl.h>
#include <rdma/mlx5-abi.h>
#include <sys/param.h>

#include "adapter/state.h"
#include "control.h"
#include "kernel/command.h"
#include "kernel/events.h"

/* 16.35.1012 */
#define FIRMWARE_VERSION (16ULL << 32 | 35 << 16 | 1012)

int cx_get_context(struct cx_command *command)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *request = command->driver_in;
	struct ib_uverbs_get_context_resp *out = command->out;
	struct mlx5_ib_alloc_ucontext_resp *driver = command->driver_out;
	int fd;

	/* The library then asks again without it. */
	if (request->flags & MLX5_IB_ALLOC_UCTX_DEVX)
		return EOPNOTSUPP;
	fd = fcntl(command->context->async_fd, F_DUPFD_CLOEXEC, 0);
	out->async_fd = fd;
	out->num_comp_vectors = 1;
	/* With no `tot_bfregs`, the library allocates doorbell pages as it needs them. */
	*driver = (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = 1 << 18,
		.bf_reg_size = 2 * CX_BLUEFLAME_SIZE,
		.cache_line_size = 64,
		.max_sq_desc_sz = CX_MAX_SEND_WQE,
		.max_rq_desc_sz = CX_MAX_RECV_WQE,
		.max_send_wqebb = CX_MAX_WR,
		.max_recv_wr = CX_MAX_WR,
		.max_srq_recv_wr = CX_MAX_WR,
		.num_ports = 1,
		.response_length = sizeof(*driver),
		.cqe_version = 1,
		.cmds_supp_uhw =
			MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.log_uar_size = __builtin_ctz(CX_PAGE_SIZE),
		.num_uars_per_page = 1,
	};
	return cx_file_add(fd, &cx_async_ops, command->context);
}

/* The plain command's response is the start of the extended one's. */
int cx_query_device(struct cx_command *command)
{
	struct ib_uverbs_ex_query_device_resp *out = command->out;
	struct ibv_device_attr attr;
	int error = ibv_query_device(command->context, &attr);

	if (error)
		return error;
	out->base = (struct ib_uverbs_query_device_resp){
		.fw_ver = FIRMWARE_VERSION,
		.node_guid = attr.node_guid,
		.sys_image_guid = attr.sys_image_guid,
		.max_mr_size = attr.max_mr_size,
		.page_size_cap = ~(CX_PAGE_SIZE - 1ULL),
		.vendor_id = attr.vendor_id,
		.vendor_part_id = attr.vendor_part_id,
		.max_qp = attr.max_qp,
		.max_qp_wr = CX_MAX_WR,
		.device_cap_flags = attr.device_cap_flags,
		.max_sge = CX_MAX_SGE,
		.max_sge_rd = CX_MAX_SGE,
		.max_cq = attr.max_cq,
		.max_cqe = CX_MAX_CQE,
		.max_mr = attr.max_mr - attr.max_qp,
		.max_pd = attr.max_pd,
		.max_qp_rd_atom = attr.max_qp_rd_atom,
		.max_res_rd_atom = attr.max_res_rd_atom,
		.max_qp_init_rd_atom = attr.max_qp_init_rd_atom,
		.atomic_cap = attr.atomic_cap,
		.max_mw = attr.max_mw - attr.max_qp,
		.max_ah = attr.max_ah,
		.max_srq = attr.max_srq,
		.max_srq_wr = CX_MAX_WR - 1,
		.max_srq_sge = CX_MAX_SGE + 1,
		.max_pkeys = attr.max_pkeys,
		.phys_port_cnt = attr.phys_port_cnt,
	};
	out->device_cap_flags_ex = attr.device_cap_flags;
	out->response_length = MIN(sizeof(*out), command->out_size);
	return 0;
}

int cx_query_port(struct cx_command *command)
{
	const struct ib_uverbs_query_port *in = command->in;
	struct ib_uverbs_query_port_resp *out = command->out;
	struct ibv_port_attr attr = { 0 };
	int error = ibv_query_port(command->context, in->port_num,
				   (struct _compat_ibv_port_attr *)&attr);

	*out = (struct ib_uverbs_query_port_resp){
		.port_cap_flags = attr.port_cap_flags,
		.max_msg_sz = attr.max_msg_sz,
		.gid_tbl_len = attr.gid_tbl_len,
		.pkey_tbl_len = attr.pkey_tbl_len,
		.lid = attr.lid,
		.sm_lid = attr.sm_lid,
		.state = attr.state,
		.max_mtu = attr.max_mtu,
		.active_mtu = attr.active_mtu,
		.max_vl_num = attr.max_vl_num,
		.active_width = attr.active_width,
		.active_speed = attr.active_speed,
		.phys_state = attr.phys_state,
		.link_layer = attr.link_layer,
	};
	return error;
}

long keel_connectx_control(const char *command)
{
	return keel_sim_control(command);
}
