/* SPDX-License-Identifier: BSD-2-Clause */
/* Listing, opening and querying devices, and their asynchronous events. */
#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/channel.h"
#include "core/port.h"
#include "core/release.h"
#include "core/speed.h"
#include "verbs/handles.h"

/* In ibv_query_gid_type()'s numbering. */
enum {
	SYSFS_GID_IB = 0,
	SYSFS_GID_ROCE_V2 = 1
};

/* By index, so a device that comes back is another one here too. */
static struct ibv_device devices[SIM_DEVICE_INDEXES];
static bool may_destroy_when_cut_off;

static unsigned int number_of(const struct ibv_device *device)
{
	return (device - devices) % SIM_MAX_DEVICES;
}

static void describe_devices(void)
{
	/* libibverbs too reads it only once. */
	may_destroy_when_cut_off = getenv("RDMAV_ALLOW_DISASSOC_DESTROY");
	for (unsigned int i = 0; i < SIM_DEVICE_INDEXES; i++) {
		unsigned int number = number_of(&devices[i]);
		bool iwarp = sim_world->devices[number].profile.link == SIM_IWARP;

		devices[i].node_type = iwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
		devices[i].transport_type = iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
		snprintf(devices[i].name, sizeof(devices[i].name), "sim%u", number);
		snprintf(devices[i].dev_name, sizeof(devices[i].dev_name), "uverbs%u", number);
		if (sim_world->devices[number].profile.pci)
			snprintf(devices[i].ibdev_path, sizeof(devices[i].ibdev_path), "%s/sim%u",
				 sim_world->folder, number);
	}
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct ibv_device **list = NULL;
	int count = 0, error;

	if (num_devices)
		*num_devices = 0;
	if (!sim_world_attach()) {
		errno = ENOSYS;
		return NULL;
	}
	pthread_once(&once, describe_devices);
	error = sim_begin_call(NULL);
	if (!error)
		list = calloc(SIM_MAX_DEVICES + 1, sizeof(struct ibv_device *));
	for (unsigned int i = 0; list && i < sim_world->device_count; i++) {
		if (!sim_world->devices[i].removed)
			list[count++] = &devices[sim_world->devices[i].index];
	}
	if (num_devices)
		*num_devices = count;
	sim_end_call(error);
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

int ibv_get_device_index(struct ibv_device *device)
{
	return (int)(device - devices);
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
	return htobe64(0x0242000000000001ULL + number_of(device));
}

static int query_port(struct ibv_context *context, uint8_t port_num,
		      struct ibv_port_attr *port_attr, size_t size);

static int open_context(struct sim_context_handle *handle, struct ibv_device *device)
{
	struct sim_context *context = sim_create(SIM_CONTEXT, NULL);
	struct sim_channel *channel;

	if (!context)
		return ENOMEM;
	context->object.device = number_of(device);
	context->object.context = context->object.ref;
	channel = sim_channel_create(&context->object);
	if (!channel) {
		sim_forget(SIM_CONTEXT, &context->object);
		return EMFILE;
	}
	channel->object.internal = true;
	context->async_channel = channel->object.ref;
	handle->context = context;
	sim_world->counts.device_opens++;
	/* For what is not here, the header's inline functions use the oldest calls. */
	handle->verbs = (struct verbs_context){ .sz = sizeof(handle->verbs),
						.query_port = query_port,
						.ibv_create_flow = sim_create_flow,
						.ibv_destroy_flow = sim_destroy_flow };
	handle->verbs.context = (struct ibv_context){
		.device = device,
		.ops = { .poll_cq = sim_poll_cq,
			 .req_notify_cq = sim_req_notify_cq,
			 .post_send = sim_post_send,
			 .post_recv = sim_post_recv,
			 .post_srq_recv = sim_post_srq_recv,
			 .alloc_mw = sim_alloc_mw,
			 .bind_mw = sim_bind_mw,
			 .dealloc_mw = sim_dealloc_mw },
		.cmd_fd = -1,
		.async_fd = channel->fd,
		.num_comp_vectors = (int)sim_profile_of(&context->object)->vectors,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.abi_compat = __VERBS_ABI_IS_EXTENDED,
	};
	return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct sim_context_handle *handle = malloc(sizeof(*handle));
	const struct sim_device *hardware = &sim_world->devices[number_of(device)];
	int error = sim_begin_call(NULL);

	if (!error && (hardware->removed || device != &devices[hardware->index]))
		error = ENOENT;
	if (!error && hardware->failed)
		error = EIO;
	if (!error)
		error = handle ? open_context(handle, device) : ENOMEM;
	if (error) {
		free(handle);
		sim_end_call(error);
		return NULL;
	}
	sim_end_call(0);
	return &handle->verbs.context;
}

int sim_begin_destroy(struct ibv_context *context)
{
	sim_lock();
	return sim_context_of(context)->object.cut_off && !may_destroy_when_cut_off ? EIO : 0;
}

/* Their owner was not allowed to destroy them, so a leak checker should not blame it. */
static void free_stranded_handles(const struct sim_context *context)
{
	struct sim_object *object;

	for (enum sim_kind kind = SIM_QP; kind <= SIM_CHANNEL; kind++) {
		sim_for_each(kind, object) {
			if (object->context != context->object.ref ||
			    (kind == SIM_CHANNEL && object->internal))
				continue;
			free(object->user);
			if (kind == SIM_CHANNEL)
				sim_channel_close((struct sim_channel *)object);
		}
	}
}

int ibv_close_device(struct ibv_context *context)
{
	struct sim_context *object = sim_context_of(context);

	sim_lock();
	if (object->object.cut_off)
		free_stranded_handles(object);
	sim_release_context(object);
	sim_channel_close(sim_get(SIM_CHANNEL, object->async_channel));
	sim_forget(SIM_CONTEXT, &object->object);
	sim_unlock();
	free(sim_context_handle_of(context));
	return 0;
}

static uint16_t pkey_slots(enum sim_link link)
{
	return link == SIM_INFINIBAND ? SIM_PKEY_SLOTS : 1;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	const struct sim_profile *profile = sim_profile_of(&sim_context_of(context)->object);
	int error = sim_begin_on(context);

	sim_world->counts.device_queries++;
	if (sim_end_call(error))
		return error;
	*device_attr = (struct ibv_device_attr){
		.node_guid = ibv_get_device_guid(context->device),
		.sys_image_guid = ibv_get_device_guid(context->device),
		.max_mr_size = ~0ULL,
		.page_size_cap = SIM_PAGE_SIZE,
		.vendor_id = profile->vendor_id,
		.vendor_part_id = profile->vendor_part_id,
		.max_qp = (int)profile->max_qp,
		.max_qp_wr = (int)profile->max_qp_wr,
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID,
		.max_sge = (int)profile->max_sge,
		.max_sge_rd = (int)MIN(profile->max_sge_rd, profile->max_sge),
		.max_cq = SIM_MAX_OBJECTS - 1,
		.max_cqe = (int)profile->max_cqe,
		.max_mr = SIM_MAX_OBJECTS - 1,
		.max_pd = SIM_MAX_OBJECTS - 1,
		.max_qp_rd_atom = (int)profile->max_reads,
		.max_res_rd_atom = (int)profile->max_reads * SIM_MAX_QPS,
		.max_qp_init_rd_atom = (int)profile->max_reads,
		.atomic_cap = profile->no_atomics ? IBV_ATOMIC_NONE : IBV_ATOMIC_HCA,
		.max_ah = profile->no_ud ? 0 : SIM_MAX_OBJECTS - 1,
		.max_pkeys = pkey_slots(profile->link),
		.phys_port_cnt = profile->ports,
	};
	snprintf(device_attr->fw_ver, sizeof(device_attr->fw_ver), "simulated %s", profile->name);
	if (profile->link != SIM_IWARP)
		device_attr->device_cap_flags |= IBV_DEVICE_RC_RNR_NAK_GEN;
	if (profile->raw_packets)
		device_attr->device_cap_flags |= IBV_DEVICE_MANAGED_FLOW_STEERING;
	/* Whatever the link, and whether or not UD can do it. */
	if (profile->csum && !profile->no_csum)
		device_attr->device_cap_flags |= IBV_DEVICE_UD_IP_CSUM | IBV_DEVICE_RAW_IP_CSUM;
	if (profile->no_windows != 1) {
		device_attr->device_cap_flags |=
			IBV_DEVICE_MEM_WINDOW |
			(profile->no_type_2_flag ? 0 : IBV_DEVICE_MEM_WINDOW_TYPE_2B);
		device_attr->max_mw = SIM_MAX_OBJECTS - 1;
	}
	if (!profile->no_srq) {
		device_attr->max_srq = SIM_MAX_OBJECTS - 1;
		device_attr->max_srq_wr = device_attr->max_qp_wr;
		device_attr->max_srq_sge = device_attr->max_sge;
	}
	return 0;
}

/* Copies a port out from under the lock, and counts the query. */
static int read_port(struct ibv_context *context, unsigned int number, struct sim_port *copy,
		     uint64_t *count)
{
	int error = sim_begin_on(context);
	const struct sim_port *port = sim_port_get(sim_context_of(context)->object.device, number);

	++*count;
	if (!error && !port)
		error = EINVAL;
	if (!error)
		*copy = *port;
	sim_end_call(error);
	return error;
}

/* With the field for XDR, which older headers lack. */
union port_attr {
	struct ibv_port_attr attr;
	struct {
		char older_fields[offsetof(struct ibv_port_attr, port_cap_flags2) + 2];
		uint32_t active_speed_ex;
	};
};

static int query_port(struct ibv_context *context, uint8_t port_num,
		      struct ibv_port_attr *port_attr, size_t size)
{
	enum {
		PHYSICAL_DISABLED = 3,
		PHYSICAL_UP = 5,
		SPEED_NDR = 128,
		/* What mlx5 reports of an Ethernet port that has no link. */
		GIGABITS_WHEN_DOWN = 40
	};
	struct sim_lanes lanes;
	union port_attr wide;
	struct sim_port port;
	int error = read_port(context, port_num, &port, &sim_world->counts.port_queries);
	bool up, infiniband;

	if (error)
		return error;
	up = sim_port_is_up(&port);
	infiniband = sim_port_link(&port) == SIM_INFINIBAND;
	lanes = sim_lanes_for(up ? port.speed : GIGABITS_WHEN_DOWN);
	memset(&wide, 0, sizeof(wide));
	wide.attr = (struct ibv_port_attr){
		.state = up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = sim_mtu_of(port.device),
		.gid_tbl_len = SIM_GID_SLOTS,
		.port_cap_flags = IBV_PORT_CM_SUP,
		.max_msg_sz = sim_world->devices[port.device].profile.max_msg_size,
		.pkey_tbl_len = pkey_slots(sim_port_link(&port)),
		.lid = infiniband ? port.lid : 0,
		.sm_lid = infiniband ? port.sm_lid : 0,
		.lmc = infiniband ? sim_world->devices[port.device].profile.lmc : 0,
		.max_vl_num = 1,
		.active_width = lanes.width,
		.active_speed = MIN(lanes.speed, SPEED_NDR),
		.phys_state = up ? PHYSICAL_UP : PHYSICAL_DISABLED,
		.link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
	};
	wide.active_speed_ex = lanes.speed;
	memcpy(port_attr, &wide, MIN(size, sizeof(wide)));
	return 0;
}

/* This call's struct ends before the newer fields. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
			  offsetof(struct ibv_port_attr, flags));
}

static int describe_gid(const struct sim_port *port, uint32_t index, struct ibv_gid_entry *entry)
{
	bool roce = sim_port_link(port) == SIM_ROCE;

	if (index >= SIM_GID_SLOTS)
		return EINVAL;
	if (!port->gids[index].valid)
		return ENODATA;
	*entry =
		(struct ibv_gid_entry){ port->gids[index].gid, index, port->number,
					roce ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB,
					sim_port_link(port) == SIM_INFINIBAND ? 0 : port->ifindex };
	return 0;
}

static int query_gid(struct ibv_context *context, uint32_t number, uint32_t index,
		     struct ibv_gid_entry *entry)
{
	struct sim_port port;
	int error = read_port(context, number, &port, &sim_world->counts.gid_queries);

	return error ? error : describe_gid(&port, index, entry);
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	return flags ? EINVAL : query_gid(context, port_num, gid_index, entry);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t entry_size)
{
	size_t count = 0;

	for (uint32_t number = 1; sim_port_get(sim_context_of(context)->object.device, number);
	     number++) {
		struct ibv_gid_entry entry;
		struct sim_port port;
		int error = read_port(context, number, &port, &sim_world->counts.gid_queries);

		if (error)
			return -error;
		for (uint32_t index = 0; index < SIM_GID_SLOTS; index++) {
			if (describe_gid(&port, index, &entry))
				continue;
			if (count == max_entries)
				return -EINVAL;
			memcpy((char *)entries + count++ * entry_size, &entry, sizeof(entry));
		}
	}
	return (ssize_t)count;
}

/* The older calls give zeros for an empty slot. */
static int query_gid_or_zeros(struct ibv_context *context, uint8_t number, uint32_t index,
			      struct ibv_gid_entry *entry)
{
	int error;

	memset(entry, 0, sizeof(*entry));
	error = query_gid(context, number, index, entry);
	if (!error || error == ENODATA)
		return 0;
	errno = error;
	return -1;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	struct ibv_gid_entry entry;
	int ret = query_gid_or_zeros(context, port_num, index, &entry);

	*gid = entry.gid;
	return ret;
}

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index, int *type)
{
	struct ibv_gid_entry entry;
	int ret = query_gid_or_zeros(context, port_num, index, &entry);

	*type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? SYSFS_GID_ROCE_V2 : SYSFS_GID_IB;
	return ret;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	struct sim_port port;

	if (read_port(context, port_num, &port, &sim_world->counts.pkey_queries) || index < 0 ||
	    index >= pkey_slots(sim_port_link(&port)))
		return -1;
	*pkey = htobe16(port.pkeys[index]);
	return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
	__be16 found;

	for (int index = 0; !ibv_query_pkey(context, port_num, index, &found); index++) {
		if (found == pkey)
			return index;
	}
	return -1;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	const struct sim_object *object;
	struct sim_event taken;
	int error;

	sim_lock();
	error = sim_channel_wait(sim_context_of(context)->async_channel, &taken);
	if (error) {
		sim_end_call(error);
		return -1;
	}
	*event = (struct ibv_async_event){ .event_type = taken.type,
					   .element.port_num = taken.status };
	object = sim_get(taken.kind, taken.about);
	if (object && taken.kind == SIM_QP) {
		event->element.qp = object->user;
		((struct sim_qp_handle *)object->user)->async_events++;
	} else if (object && taken.kind == SIM_CQ) {
		event->element.cq = object->user;
		((struct sim_cq_handle *)object->user)->async_events++;
	} else if (object) {
		event->element.srq = object->user;
		((struct sim_srq_handle *)object->user)->async_events++;
	}
	return sim_end_call(0);
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct ibv_qp *qp = event->element.qp;
	struct ibv_cq *cq = event->element.cq;
	struct ibv_srq *srq = event->element.srq;

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		sim_acknowledge(&qp->mutex, &qp->cond, &qp->events_completed, 1);
		break;
	case IBV_EVENT_CQ_ERR:
		sim_acknowledge(&cq->mutex, &cq->cond, &cq->async_events_completed, 1);
		break;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		sim_acknowledge(&srq->mutex, &srq->cond, &srq->events_completed, 1);
		break;
	default:
		break;
	}
}
