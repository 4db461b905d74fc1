/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/registry.h"

#include <string.h>
#include <sys/epoll.h>

#include "util/log.h"

struct keel_registry keel_registry;

void keel_registry_init(int epoll_fd)
{
	keel_list_init(&keel_registry.observers);
	keel_list_init(&keel_registry.devices);
	keel_registry.epoll_fd = epoll_fd;
}

void keel_registry_stop_listening(const struct keel_device *device)
{
	if (device->context)
		epoll_ctl(keel_registry.epoll_fd, EPOLL_CTL_DEL, device->context->async_fd, NULL);
}

void keel_registry_find_interest(const char *device, struct keel_check *check)
{
	const struct keel_observer *observer;

	check->wants_changes = false;
	check->wants_pkeys = false;
	keel_list_for_each(observer, &keel_registry.observers, node) {
		if (!observer->changed || !keel_observer_wants(observer, device))
			continue;
		check->wants_changes = true;
		check->wants_pkeys |= observer->wants_pkeys;
	}
}

bool keel_registry_is_wanted(const char *device)
{
	struct keel_observer *observer;

	keel_list_for_each(observer, &keel_registry.observers, node) {
		if (keel_observer_wants(observer, device))
			return true;
	}
	return false;
}

void keel_registry_report(const struct keel_change *change)
{
	struct keel_observer *observer;

	keel_change_log(change);
	keel_list_for_each(observer, &keel_registry.observers, node) {
		if (observer->changed && keel_observer_wants(observer, change->entry.device))
			observer->changed(observer, change);
	}
}

void keel_registry_report_gids_moved(const char *device)
{
	struct keel_observer *observer;

	keel_list_for_each(observer, &keel_registry.observers, node) {
		if (observer->gids_moved && keel_observer_wants(observer, device))
			observer->gids_moved(observer);
	}
}

static void report_device(const struct keel_device *device, uint32_t event,
			  enum fi_keel_source source)
{
	struct keel_change change = keel_change_make(event, device->caps.name, 0, source);

	if (event == FI_KEEL_DEVICE_ADDED)
		change.entry.new_state = FI_KEEL_STATE_UP;
	else
		change.entry.old_state = device->failed ? FI_KEEL_STATE_FAILED : FI_KEEL_STATE_UP;
	if (event == FI_KEEL_DEVICE_FAILED)
		change.entry.new_state = FI_KEEL_STATE_FAILED;
	keel_registry_report(&change);
}

static struct keel_device *find_device(const char *name)
{
	struct keel_device *device;

	keel_list_for_each(device, &keel_registry.devices, node) {
		if (!strcmp(device->caps.name, name))
			return device;
	}
	return NULL;
}

static void drop_device(struct keel_device *device)
{
	keel_registry_stop_listening(device);
	keel_list_remove(&device->node);
	keel_device_close(device);
}

static bool is_listed(struct ibv_device **list, const struct keel_device *device)
{
	while (*list && strcmp(ibv_get_device_name(*list), device->caps.name) != 0)
		list++;
	return *list;
}

/* `source` is 0 if the device is not new, and an observer has only just asked for it. */
static void take_listed(struct ibv_device *listed, enum fi_keel_source source)
{
	struct keel_device *known = find_device(ibv_get_device_name(listed)), *device;

	if (known && known->context && !known->context_is_dead)
		return;
	device = keel_device_open(listed);
	if (!device)
		return;
	if (known && !device->context) {
		keel_device_close(device);
		return;
	}
	/* A new context works and the old one does not: it was removed and added between checks. */
	if (known && known->context) {
		source = source ? source : FI_KEEL_SOURCE_TIMER;
		report_device(known, FI_KEEL_DEVICE_REMOVED, source);
	} else if (known) {
		source = 0;
	}
	if (known)
		drop_device(known);
	if (device->context)
		epoll_ctl(keel_registry.epoll_fd, EPOLL_CTL_ADD, device->context->async_fd,
			  &(struct epoll_event){ .events = EPOLLIN });
	keel_list_append(&keel_registry.devices, &device->node);
	if (source)
		report_device(device, FI_KEEL_DEVICE_ADDED, source);
}

static int scan_devices(enum fi_keel_source source)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct keel_device *device, *next;

	/* A kernel with no RDMA stack may yet load one. */
	if (!list)
		return errno == ENOSYS ? 0 : keel_errno();
	keel_list_for_each_safe(device, next, &keel_registry.devices, node) {
		if (is_listed(list, device))
			continue;
		report_device(device, FI_KEEL_DEVICE_REMOVED,
			      source ? source : FI_KEEL_SOURCE_TIMER);
		drop_device(device);
	}
	for (struct ibv_device **listed = list; *listed; listed++) {
		if (keel_registry_is_wanted(ibv_get_device_name(*listed)))
			take_listed(*listed, source);
	}
	ibv_free_device_list(list);
	return 0;
}

static bool is_dead(const struct keel_device *device)
{
	return device->got_fatal_event || device->context_is_dead;
}

/* Removal also begins with a fatal event, so the list of devices decides which it is. */
void keel_registry_review(enum fi_keel_source source, bool scan)
{
	struct keel_device *device;

	keel_list_for_each(device, &keel_registry.devices, node)
		scan |= is_dead(device);
	if (scan)
		scan_devices(source);
	keel_list_for_each(device, &keel_registry.devices, node) {
		if (device->failed || !is_dead(device))
			continue;
		report_device(device, FI_KEEL_DEVICE_FAILED, source);
		device->failed = true;
	}
}

int keel_registry_add(struct keel_observer *observer)
{
	const struct keel_device *device;
	int ret;

	keel_list_append(&keel_registry.observers, &observer->node);
	ret = scan_devices(0);
	if (ret || !observer->device)
		return ret;
	device = find_device(observer->device);
	if (!device || device->failed)
		return -FI_ENODEV;
	return device->context ? 0 : device->error;
}

void keel_registry_remove(struct keel_observer *observer)
{
	struct keel_device *device, *next;

	keel_list_remove(&observer->node);
	keel_list_for_each_safe(device, next, &keel_registry.devices, node) {
		if (!keel_registry_is_wanted(device->caps.name))
			drop_device(device);
	}
}
