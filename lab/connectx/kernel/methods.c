/* SPDX-License-Identifier: BSD-2-Clause */
#include "kernel/methods.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>

#include "adapter/state.h"
#include "kernel/command.h"
#include "trap/pages.h"
#include "verbs/handles.h"

/* One that the library left out reads as 0, and takes no output. */
static struct ib_uverbs_attr *attribute(struct ib_uverbs_ioctl_hdr *call, uint16_t id)
{
	static struct ib_uverbs_attr absent;

	for (uint16_t i = 0; i < call->num_attrs; i++) {
		if (call->attrs[i].attr_id == id)
			return &call->attrs[i];
	}
	absent = (struct ib_uverbs_attr){ 0 };
	return &absent;
}

static void put(struct ib_uverbs_ioctl_hdr *call, uint16_t id, const void *value, size_t size)
{
	struct ib_uverbs_attr *output = attribute(call, id);

	if (output->len < size)
		return;
	memcpy((void *)(uintptr_t)output->data, value, size);
	output->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

static int allocate_page(struct ibv_context *context, struct ib_uverbs_ioctl_hdr *call)
{
	uint64_t type = attribute(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE)->data;
	int page = cx_page_allocate(sim_context_of(context)->object.ref,
				    type == MLX5_IB_UAPI_UAR_ALLOC_TYPE_BF);

	if (page < 0)
		return -page;
	attribute(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE)->data = page;
	put(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, &page, sizeof(page));
	put(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, &(uint32_t){ CX_PAGE_SIZE },
	    sizeof(uint32_t));
	put(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET,
	    &(uint64_t){ (uint64_t)page * CX_PAGE_SIZE }, sizeof(uint64_t));
	return 0;
}

static int free_page(struct ibv_context *context, struct ib_uverbs_ioctl_hdr *call)
{
	return cx_page_free(sim_context_of(context)->object.ref,
			    attribute(call, MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE)->data);
}

/* The kernel's GID entry is laid out as the library's. */
static int query_gid(struct ibv_context *context, struct ib_uverbs_ioctl_hdr *call)
{
	struct ibv_gid_entry entry;
	int error = ibv_query_gid_ex(
		context, attribute(call, UVERBS_ATTR_QUERY_GID_ENTRY_PORT)->data,
		attribute(call, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX)->data, &entry, 0);

	if (!error)
		put(call, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, &entry, sizeof(entry));
	return error;
}

static int query_gid_table(struct ibv_context *context, struct ib_uverbs_ioctl_hdr *call)
{
	const struct ib_uverbs_attr *table =
		attribute(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
	int64_t count = ibv_query_gid_table(context, (void *)(uintptr_t)table->data,
					    table->len / sizeof(struct ibv_gid_entry), 0);

	if (count < 0)
		return (int)-count;
	put(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, &count, sizeof(count));
	return 0;
}

static int register_dmabuf(struct ibv_context *context, struct ib_uverbs_ioctl_hdr *call)
{
	struct ibv_pd *pd = cx_handle(&(struct cx_command){ .context = context }, SIM_PD,
				      attribute(call, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE)->data);
	struct ibv_mr *mr;

	if (!pd)
		return EINVAL;
	mr = ibv_reg_dmabuf_mr(pd, attribute(call, UVERBS_ATTR_REG_DMABUF_MR_OFFSET)->data,
			       attribute(call, UVERBS_ATTR_REG_DMABUF_MR_LENGTH)->data,
			       attribute(call, UVERBS_ATTR_REG_DMABUF_MR_IOVA)->data,
			       (int)attribute(call, UVERBS_ATTR_REG_DMABUF_MR_FD)->data,
			       (int)attribute(call, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS)->data);
	if (!mr)
		return errno;
	attribute(call, UVERBS_ATTR_REG_DMABUF_MR_HANDLE)->data = mr->handle;
	put(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, &mr->lkey, sizeof(mr->lkey));
	put(call, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, &mr->rkey, sizeof(mr->rkey));
	return 0;
}

int cx_invoke_method(void *context, unsigned long request, void *argument)
{
	static const struct {
		uint16_t object, method;
		int (*run)(struct ibv_context *context, struct ib_uverbs_ioctl_hdr *call);
	} methods[] = {
		{ MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, allocate_page },
		{ MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, free_page },
		{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, query_gid },
		{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, query_gid_table },
		{ UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR, register_dmabuf },
	};
	struct ib_uverbs_ioctl_hdr *call = argument;

	if ((uint32_t)request != RDMA_VERBS_IOCTL)
		return ENOTTY;
	for (size_t i = 0; i < SIM_COUNT_OF(methods); i++) {
		if (methods[i].object == call->object_id && methods[i].method == call->method_id)
			return methods[i].run(context, call);
	}
	return EPROTONOSUPPORT;
}
