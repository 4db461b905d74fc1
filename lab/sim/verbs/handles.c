/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs/handles.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/channel.h"
#include "core/release.h"

void *sim_create_with_handle(enum sim_kind kind, struct ibv_context *context, size_t handle_size)
{
	void *handle = calloc(1, handle_size);
	struct sim_object *object =
		handle ? sim_create(kind, &sim_context_of(context)->object) : NULL;

	if (object)
		object->user = handle;
	else
		free(handle);
	return object;
}

void *sim_end_create(enum sim_kind kind, void *created, int error)
{
	struct sim_object *object = created;
	void *handle = object ? object->user : NULL;

	if (!error && object) {
		sim_unlock();
		return handle;
	}
	if (object)
		sim_release(kind, object);
	free(handle);
	sim_end_call(error ? error : ENOMEM);
	return NULL;
}

void sim_destroy(enum sim_kind kind, struct sim_object *object)
{
	const struct sim_context *context = sim_get(SIM_CONTEXT, object->context);
	sim_ref ref = object->ref;
	struct sim_event unread;

	sim_release(kind, object);
	while (context && sim_channel_take(context->async_channel, kind, ref, &unread))
		;
}

bool sim_is_capable(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

void sim_acknowledge(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged,
		     uint32_t count)
{
	pthread_mutex_lock(mutex);
	*acknowledged += count;
	pthread_cond_broadcast(cond);
	pthread_mutex_unlock(mutex);
}

void sim_await_acknowledgement(pthread_mutex_t *mutex, pthread_cond_t *cond,
			       const uint32_t *acknowledged, uint32_t read)
{
	pthread_mutex_lock(mutex);
	while (*acknowledged != read)
		pthread_cond_wait(cond, mutex);
	pthread_mutex_unlock(mutex);
}
