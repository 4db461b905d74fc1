/* SPDX-License-Identifier: BSD-2-Clause */
/* The contexts that the library shares with the whole process, and address look-up. */
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rsocket.h>
#include <stdlib.h>

#include "core/address.h"
#include "core/cm_route.h"
#include "rdmacm/handles.h"
#include "verbs/handles.h"

/* By index: the context of a device that has gone stays open, for those who still use it. */
static struct {
	pthread_mutex_t lock;
	struct ibv_context *contexts[SIM_DEVICE_INDEXES];
	struct ibv_pd *pds[SIM_DEVICE_INDEXES];
} shared = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* They are the parent's. */
static void forget_in_child(void)
{
	memset(&shared, 0, sizeof(shared));
	pthread_mutex_init(&shared.lock, NULL);
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

static void hide_from_counts(struct sim_object *object)
{
	sim_lock();
	object->internal = true;
	sim_unlock();
}

static struct ibv_context *open_device(unsigned int index)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (struct ibv_device **device = list; list && *device; device++) {
		if (ibv_get_device_index(*device) == (int)index)
			context = ibv_open_device(*device);
	}
	ibv_free_device_list(list);
	if (context)
		hide_from_counts(&sim_context_of(context)->object);
	return context;
}

struct ibv_context *cm_context(unsigned int device)
{
	struct ibv_context *context;
	unsigned int index;
	bool usable;

	pthread_mutex_lock(&shared.lock);
	sim_lock();
	index = sim_world->devices[device].index;
	context = shared.contexts[index];
	usable = context && !sim_context_of(context)->object.cut_off;
	sim_unlock();
	if (!usable && (context = open_device(index))) {
		shared.contexts[index] = context;
		shared.pds[index] = NULL;
	}
	pthread_mutex_unlock(&shared.lock);
	return context;
}

struct ibv_pd *cm_default_pd(struct ibv_context *context)
{
	int index = ibv_get_device_index(context->device);
	struct ibv_pd *pd;

	pthread_mutex_lock(&shared.lock);
	pd = shared.pds[index];
	if (!pd && (pd = ibv_alloc_pd(context)))
		hide_from_counts(sim_object_of(SIM_PD, pd));
	shared.pds[index] = pd;
	pthread_mutex_unlock(&shared.lock);
	return pd;
}

struct ibv_context **rdma_get_devices(int *num_devices)
{
	struct ibv_context **list =
		sim_world_attach() ? calloc(SIM_MAX_DEVICES + 1, sizeof(struct ibv_context *))
				   : NULL;
	int count = 0;

	for (unsigned int i = 0; list && i < sim_world->device_count; i++) {
		list[count] = cm_context(i);
		count += list[count] != NULL;
	}
	if (num_devices)
		*num_devices = count;
	return list;
}

void rdma_free_devices(struct ibv_context **list)
{
	free(list);
}

static int look_up(const char *node, const char *service, const struct rdma_addrinfo *hints,
		   struct sim_address *address)
{
	bool infiniband = hints->ai_family == AF_IB;
	struct addrinfo *found, wanted = {
		.ai_family = infiniband ? AF_INET6 : hints->ai_family,
		.ai_socktype = SOCK_STREAM,
		.ai_flags = (hints->ai_flags & RAI_PASSIVE ? AI_PASSIVE : 0) |
			    (hints->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
	};
	int ret = getaddrinfo(node, service, &wanted, &found);

	if (ret)
		return ret;
	sim_address_read(address, found->ai_addr);
	if (infiniband)
		address->family = AF_IB;
	freeaddrinfo(found);
	return 0;
}

static bool store(struct sockaddr **addr, socklen_t *len, const struct sim_address *address,
		  int space)
{
	struct sockaddr_storage *storage;

	if (!address->family)
		return true;
	storage = malloc(sizeof(*storage));
	if (storage)
		*len = sim_address_write(storage, address, space);
	*addr = (struct sockaddr *)storage;
	return storage;
}

int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
		     struct rdma_addrinfo **res)
{
	const struct rdma_addrinfo given = hints ? *hints : (struct rdma_addrinfo){ 0 };
	struct sim_address source, dest;
	struct rdma_addrinfo *info;
	int ret = 0;

	if (!sim_world_attach() || (!node && !service && !hints))
		return cm_result(sim_world ? EINVAL : ENODEV);
	sim_address_read(&source, given.ai_src_len ? given.ai_src_addr : NULL);
	sim_address_read(&dest, given.ai_dst_len ? given.ai_dst_addr : NULL);
	if (node || service)
		ret = look_up(node, service, &given,
			      given.ai_flags & RAI_PASSIVE ? &source : &dest);
	if (ret)
		return ret;
	sim_lock();
	if (dest.family && !source.family && !sim_cm_choose_source(&dest, &source))
		source.family = AF_UNSPEC;
	sim_unlock();

	info = calloc(1, sizeof(*info));
	if (!info)
		return cm_result(ENOMEM);
	info->ai_flags = given.ai_flags;
	info->ai_family = source.family ? source.family : dest.family;
	info->ai_port_space = given.ai_port_space ? given.ai_port_space : RDMA_PS_TCP;
	info->ai_qp_type = info->ai_port_space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC;
	if (!store(&info->ai_src_addr, &info->ai_src_len, &source, info->ai_port_space) ||
	    !store(&info->ai_dst_addr, &info->ai_dst_len, &dest, info->ai_port_space)) {
		rdma_freeaddrinfo(info);
		return cm_result(ENOMEM);
	}
	*res = info;
	return 0;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
	while (res) {
		struct rdma_addrinfo *next = res->ai_next;

		free(res->ai_src_addr);
		free(res->ai_dst_addr);
		free(res);
		res = next;
	}
}

/* There are no rsockets, so every descriptor is an ordinary one. */
int rpoll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	return poll(fds, nfds, timeout);
}
