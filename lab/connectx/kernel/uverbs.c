/* SPDX-License-Identifier: BSD-2-Clause */
#include "kernel/uverbs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "adapter/state.h"
#include "kernel/command.h"
#include "kernel/files.h"
#include "kernel/methods.h"
#include "trap/pages.h"

enum {
	PART_SIZE = 512
};

#define PLAIN(name) IB_USER_VERBS_CMD_##name
#define EXTENDED(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)
#define SIZE(name) sizeof(struct ib_uverbs_##name)

/* The sizes say where the driver's parts begin. An extended command gives them itself. */
static const struct handler {
	uint32_t number;
	int (*run)(struct cx_command *command);
	size_t in_size, out_size;
} handlers[] = {
	{ PLAIN(GET_CONTEXT), cx_get_context, SIZE(get_context), SIZE(get_context_resp) },
	{ PLAIN(QUERY_DEVICE), cx_query_device, SIZE(query_device), SIZE(query_device_resp) },
	{ EXTENDED(QUERY_DEVICE), cx_query_device, 0, 0 },
	{ PLAIN(QUERY_PORT), cx_query_port, SIZE(query_port), SIZE(query_port_resp) },
	{ PLAIN(ALLOC_PD), cx_alloc_pd, SIZE(alloc_pd), SIZE(alloc_pd_resp) },
	{ PLAIN(DEALLOC_PD), cx_dealloc_pd, SIZE(dealloc_pd), 0 },
	{ PLAIN(REG_MR), cx_reg_mr, SIZE(reg_mr), SIZE(reg_mr_resp) },
	{ PLAIN(DEREG_MR), cx_dereg_mr, SIZE(dereg_mr), 0 },
	{ PLAIN(ALLOC_MW), cx_alloc_mw, SIZE(alloc_mw), SIZE(alloc_mw_resp) },
	{ PLAIN(DEALLOC_MW), cx_dealloc_mw, SIZE(dealloc_mw), 0 },
	{ PLAIN(CREATE_AH), cx_create_ah, SIZE(create_ah), SIZE(create_ah_resp) },
	{ PLAIN(DESTROY_AH), cx_destroy_ah, SIZE(destroy_ah), 0 },
	{ PLAIN(CREATE_COMP_CHANNEL), cx_create_comp_channel, SIZE(create_comp_channel),
	  SIZE(create_comp_channel_resp) },
	{ PLAIN(CREATE_CQ), cx_create_cq, SIZE(create_cq), SIZE(create_cq_resp) },
	{ EXTENDED(CREATE_CQ), cx_create_cq_ex, 0, 0 },
	{ PLAIN(DESTROY_CQ), cx_destroy_cq, SIZE(destroy_cq), SIZE(destroy_cq_resp) },
	{ PLAIN(CREATE_SRQ), cx_create_srq, SIZE(create_srq), SIZE(create_srq_resp) },
	{ PLAIN(MODIFY_SRQ), cx_modify_srq, SIZE(modify_srq), 0 },
	{ PLAIN(QUERY_SRQ), cx_query_srq, SIZE(query_srq), SIZE(query_srq_resp) },
	{ PLAIN(DESTROY_SRQ), cx_destroy_srq, SIZE(destroy_srq), SIZE(destroy_srq_resp) },
	{ PLAIN(CREATE_QP), cx_create_qp, SIZE(create_qp), SIZE(create_qp_resp) },
	{ PLAIN(MODIFY_QP), cx_modify_qp, SIZE(modify_qp), 0 },
	{ EXTENDED(MODIFY_QP), cx_modify_qp, 0, 0 },
	{ PLAIN(QUERY_QP), cx_query_qp, SIZE(query_qp), SIZE(query_qp_resp) },
	{ PLAIN(DESTROY_QP), cx_destroy_qp, SIZE(destroy_qp), SIZE(destroy_qp_resp) },
};

/* A request or a response: the core's part, and then the driver's. */
struct message {
	uint8_t *bytes;
	size_t core_size, size;
};

static int run(const struct handler *handler, struct ibv_context *context, struct message request,
	       struct message response)
{
	struct {
		_Alignas(uint64_t) uint8_t in[PART_SIZE], driver_in[PART_SIZE];
		uint8_t out[PART_SIZE], driver_out[PART_SIZE];
	} parts = { 0 };
	struct cx_command command = { context,	 parts.in,	   parts.driver_in,
				      parts.out, parts.driver_out, response.core_size };
	int error;

	if (request.core_size > request.size || request.size > PART_SIZE ||
	    response.core_size > response.size || response.core_size > PART_SIZE ||
	    response.size - response.core_size > PART_SIZE)
		return EINVAL;
	memcpy(parts.in, request.bytes, request.core_size);
	memcpy(parts.driver_in, request.bytes + request.core_size,
	       request.size - request.core_size);
	error = handler->run(&command);
	if (error || !response.size)
		return error;
	memcpy(response.bytes, parts.out, response.core_size);
	memcpy(response.bytes + response.core_size, parts.driver_out,
	       response.size - response.core_size);
	return 0;
}

static const struct handler *find_handler(uint32_t number)
{
	for (size_t i = 0; i < SIM_COUNT_OF(handlers); i++) {
		if (handlers[i].number == number)
			return &handlers[i];
	}
	return NULL;
}

static int write_command(int fd, void *context, const void *data, size_t len)
{
	const struct ib_uverbs_cmd_hdr *header = data;
	const struct ib_uverbs_ex_cmd_hdr *extension = (const void *)(header + 1);
	const struct handler *handler =
		len < sizeof(*header) ? NULL : find_handler(header->command);
	struct message request, response;

	if (!handler)
		return EOPNOTSUPP;
	if (!(header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED)) {
		request = (struct message){ (uint8_t *)(header + 1), handler->in_size,
					    len - sizeof(*header) };
		response = (struct message){ NULL, handler->out_size, header->out_words * 4UL };
	} else if (len >= sizeof(*header) + sizeof(*extension)) {
		request = (struct message){ (uint8_t *)(extension + 1), header->in_words * 8UL,
					    len - sizeof(*header) - sizeof(*extension) };
		response = (struct message){ NULL, header->out_words * 8UL,
					     (header->out_words + extension->provider_out_words) *
						     8UL };
	} else {
		return EINVAL;
	}
	/* Both forms have the response's address straight after the header. */
	if (response.size)
		response.bytes = (uint8_t *)(uintptr_t)extension->response;
	return run(handler, context, request, response);
}

static void *map_page(void *context, off_t offset)
{
	return cx_page_map(sim_context_of(context)->object.ref, offset / CX_PAGE_SIZE);
}

static void close_device(int fd, void *context)
{
	cx_page_free_all(sim_context_of(context)->object.ref);
	cx_files_disown(context);
	ibv_close_device(context);
	close(fd);
}

static const struct cx_file_ops ops = {
	.write = write_command, .ioctl = cx_invoke_method, .mmap = map_page, .close = close_device
};

int cx_uverbs_open(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	int error = devices && *devices ? errno : ENODEV, fd;

	ibv_free_device_list(devices);
	if (!context)
		return -error;
	fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	error = cx_file_add(fd, &ops, context);
	if (error)
		close_device(fd, context);
	return error ? -error : fd;
}
