/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/device.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "nic/monitor/polling.h"
#include "util/clock.h"
#include "util/log.h"

/* Before Linux 5.10 the table takes a file for each entry, and two queries of the firmware. */
static bool table_is_due(struct keel_device *device, struct keel_check *check)
{
	bool due = check->thorough;

	for (size_t i = 0; i < device->port_count; i++) {
		struct keel_port *port = &device->ports[i];

		if (check->routine)
			keel_polling_look(port, check);
		due |= port->prompt || port->addresses_changed ||
		       (check->routine && keel_polling_needs_gids(port));
	}
	return due;
}

static int query_ports(struct keel_device *device, struct keel_check *check)
{
	struct keel_gids table = { 0 };
	bool due = table_is_due(device, check);
	int unread = due ? keel_gids_read(&table, device->context) : 0, ret = 0;

	/* Without its GIDs at the start, all of them would later seem to be new. */
	if (unread && device->port_count && !device->ports->started)
		return unread;
	for (size_t i = 0; i < device->port_count && !ret; i++)
		ret = keel_port_check(&device->ports[i], due && !unread ? &table : NULL, check);
	keel_gids_free(&table);
	return ret ? ret : unread;
}

static int start(struct keel_device *device)
{
	struct keel_check check = { .now = keel_now(),
				    .source = FI_KEEL_SOURCE_TIMER,
				    .thorough = true };
	int ret = keel_nic_caps_query(&device->caps, device->context);

	if (ret)
		return ret;
	if (fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK))
		return keel_errno();
	device->ports = calloc(device->caps.attr.phys_port_cnt, sizeof(*device->ports));
	if (!device->ports)
		return -FI_ENOMEM;
	device->port_count = device->caps.attr.phys_port_cnt;
	for (size_t i = 0; i < device->port_count; i++)
		device->ports[i] =
			(struct keel_port){ device->context, &device->caps, .number = i + 1 };
	return query_ports(device, &check);
}

static void stop(struct keel_device *device)
{
	while (device->port_count)
		keel_port_destroy(&device->ports[--device->port_count]);
	free(device->ports);
	device->ports = NULL;
	if (device->context)
		ibv_close_device(device->context);
	device->context = NULL;
}

struct keel_device *keel_device_open(struct ibv_device *verbs)
{
	struct keel_device *device = calloc(1, sizeof(*device));

	if (!device)
		return NULL;
	snprintf(device->caps.name, sizeof(device->caps.name), "%s", ibv_get_device_name(verbs));
	device->caps.family = "";
	device->context = ibv_open_device(verbs);
	device->error = device->context ? start(device) : keel_errno();
	if (device->error)
		stop(device);
	keel_identity_read(&device->identity, verbs, &device->caps);
	return device;
}

void keel_device_close(struct keel_device *device)
{
	stop(device);
	free(device);
}

bool keel_device_read_events(struct keel_device *device)
{
	struct ibv_async_event event;

	/* The context has no QP, CQ or SRQ, so every other event is a port's. */
	while (!ibv_get_async_event(device->context, &event)) {
		size_t index = (size_t)event.element.port_num - 1;

		if (event.event_type == IBV_EVENT_DEVICE_FATAL)
			device->got_fatal_event = true;
		else if (index < device->port_count)
			keel_port_note_driver_event(&device->ports[index], event.event_type);
		ibv_ack_async_event(&event);
	}
	return errno == EAGAIN || errno == EINTR;
}

/* Firmware that fails one query also gives EIO. A GID query involves only the kernel. */
static bool kernel_answers(struct ibv_context *context)
{
	struct keel_gids table;
	int ret = keel_gids_read(&table, context);

	keel_gids_free(&table);
	return ret != -FI_EIO && ret != -FI_ENODEV;
}

static bool is_in_trouble(const struct keel_device *device)
{
	return device->error || device->got_fatal_event || device->muted;
}

bool keel_device_needs_routine(const struct keel_device *device)
{
	bool needed = is_in_trouble(device);

	for (size_t i = 0; i < device->port_count; i++)
		needed |= keel_polling_is_needed(&device->ports[i]);
	return needed;
}

void keel_device_check(struct keel_device *device, struct keel_check *check)
{
	if (!device->context)
		return;
	check->thorough |= is_in_trouble(device);
	device->error = query_ports(device, check);
	device->context_is_dead = device->error == -FI_ENODEV ||
				  (device->error == -FI_EIO && !kernel_answers(device->context));
}
