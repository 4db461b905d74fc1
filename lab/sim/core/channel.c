/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* For reading and writing, so that the pipe needs one descriptor, and never lacks either end. */
static int reopen_pipe(pid_t pid, int fd)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	return open(path, O_RDWR | O_CLOEXEC);
}

struct sim_channel *sim_channel_create(const struct sim_object *parent)
{
	struct sim_channel *channel;
	int ends[2], fd;

	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	fd = reopen_pipe(getpid(), ends[0]);
	close(ends[0]);
	close(ends[1]);
	if (fd < 0)
		return NULL;
	channel = sim_create(SIM_CHANNEL, parent);
	if (!channel) {
		close(fd);
		errno = ENOMEM;
		return NULL;
	}
	channel->fd = fd;
	return channel;
}

void sim_channel_close(struct sim_channel *channel)
{
	close(channel->fd);
	sim_block_free(&channel->events);
	sim_forget(SIM_CHANNEL, &channel->object);
}

static struct sim_event *events_of(const struct sim_channel *channel)
{
	return sim_block_data(&channel->events);
}

static bool make_room(struct sim_channel *channel)
{
	size_t count = channel->tail - channel->head;
	struct sim_block old = channel->events, grown;

	if ((channel->tail + 1) * sizeof(struct sim_event) <= (size_t)old.count * SIM_PAGE_SIZE)
		return true;
	if (!sim_block_allocate(&grown, (2 * count + 1) * sizeof(struct sim_event)))
		return false;
	memcpy(sim_block_data(&grown), events_of(channel) + channel->head,
	       count * sizeof(struct sim_event));
	channel->events = grown;
	channel->head = 0;
	channel->tail = count;
	sim_block_free(&old);
	return true;
}

/* It may be repeated. False if this process could not do it. */
static bool ring(const struct sim_channel *channel)
{
	const struct sim_process *owner = sim_get(SIM_PROCESS, channel->object.process);
	int fd = owner ? reopen_pipe(owner->pid, channel->fd) : -1, held;
	bool rung;

	if (fd < 0)
		return !owner || errno == ENOENT;
	/* After an exec, the number may stand for something else. */
	rung = fcntl(fd, F_GETPIPE_SZ) <= 0 || (!ioctl(fd, FIONREAD, &held) && held) ||
	       write(fd, "", 1) == 1;
	close(fd);
	return rung;
}

void sim_channel_post(sim_ref ref, const struct sim_event *event)
{
	struct sim_channel *channel = sim_get(SIM_CHANNEL, ref);

	if (!channel || !make_room(channel))
		return;
	events_of(channel)[channel->tail] = *event;
	if (channel->tail++ == channel->head && !ring(channel))
		sim_world->ring_is_owed = true;
}

void sim_channel_ring_owed(void)
{
	const struct sim_channel *channel;

	if (!sim_world->ring_is_owed)
		return;
	sim_world->ring_is_owed = false;
	sim_for_each(SIM_CHANNEL, channel) {
		if (channel->head != channel->tail)
			ring(channel);
	}
}

/* The event descriptor of a context that is cut off wakes its reader for ever, to give EIO. */
static bool is_hung_up(const struct sim_channel *channel)
{
	return channel->object.cut_off && channel->object.internal;
}

static void hush(struct sim_channel *channel)
{
	char byte;
	int held;

	channel->head = 0;
	channel->tail = 0;
	if (is_hung_up(channel))
		return;
	if (!ioctl(channel->fd, FIONREAD, &held) && held && read(channel->fd, &byte, 1) != 1)
		sim_log("a channel of process %d stays readable", getpid());
}

bool sim_channel_take(sim_ref ref, enum sim_kind kind, sim_ref about, struct sim_event *event)
{
	struct sim_channel *channel = sim_get(SIM_CHANNEL, ref);

	for (uint32_t i = channel ? channel->head : 0; channel && i < channel->tail; i++) {
		struct sim_event *events = events_of(channel);

		if (about && (events[i].kind != kind || events[i].about != about))
			continue;
		*event = events[i];
		memmove(&events[channel->head + 1], &events[channel->head],
			(i - channel->head) * sizeof(*events));
		if (++channel->head == channel->tail)
			hush(channel);
		return true;
	}
	return false;
}

int sim_channel_wait(sim_ref ref, struct sim_event *event)
{
	while (!sim_channel_take(ref, SIM_KINDS, 0, event)) {
		const struct sim_channel *channel = sim_get(SIM_CHANNEL, ref);
		struct pollfd pipe_end = { .fd = channel ? channel->fd : -1, .events = POLLIN };

		if (!channel)
			return EBADF;
		if (is_hung_up(channel))
			return EIO;
		if (fcntl(channel->fd, F_GETFL) & O_NONBLOCK)
			return EAGAIN;
		sim_unlock();
		/* A signal restarts the wait, as it does the real read() under SA_RESTART. */
		poll(&pipe_end, 1, -1);
		sim_lock();
	}
	return 0;
}

void sim_raise(enum sim_kind kind, const struct sim_object *object, enum ibv_event_type type)
{
	const struct sim_context *context = sim_get(SIM_CONTEXT, object->context);

	if (context)
		sim_channel_post(
			context->async_channel,
			&(struct sim_event){ .type = type, .kind = kind, .about = object->ref });
}

void sim_raise_on_device(unsigned int device, unsigned int port, enum ibv_event_type type)
{
	const struct sim_event event = { .type = type, .status = (int)port, .kind = SIM_CONTEXT };
	struct sim_context *context;

	sim_for_each(SIM_CONTEXT, context) {
		if (context->object.device == device && !context->object.cut_off)
			sim_channel_post(context->async_channel, &event);
	}
}
