/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/monitor.h"

#include <netlink/socket.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "nic/control.h"
#include "nic/monitor/registry.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/proc.h"

#define ROUTINE_INTERVAL KEEL_SECOND
#define RETRY_INTERVAL (500 * KEEL_MILLISECOND)
#define NEVER UINT64_MAX

static struct {
	pthread_mutex_t lifecycle; /* starting and stopping; taken before the control thread's */
	pthread_mutex_t lock;
	unsigned int run; /* counts the starts, so that a child can tell its parent's observers */
	size_t users;	  /* observers */
	int epoll_fd, timer_fd, prompt_fd;
	/* One watch on `epoll_fd`: the control thread cannot add a watch for a new device. */
	struct keel_watch watch;
	struct nl_sock *netlink;
	atomic_uint prompt;		   /* enum fi_keel_source, or 0 */
	enum fi_keel_source source;	   /* what prompted the check in progress, or 0 */
	uint64_t next_check, next_routine; /* times */
	uint64_t next_retry;		   /* before which a failed connection prompts no check */
	bool retry_waits;		   /* one has come too early */
} monitor = { .lifecycle = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER };

static int listen_to(int fd)
{
	struct epoll_event readable = { .events = EPOLLIN };

	return epoll_ctl(monitor.epoll_fd, EPOLL_CTL_ADD, fd, &readable) ? keel_errno() : 0;
}

static void note_source(enum fi_keel_source source)
{
	if (!monitor.source)
		monitor.source = source;
}

static void handle_netdev(const struct keel_netdev *netdev)
{
	struct keel_device *device;
	struct keel_port *port;

	keel_registry_for_each_port(device, port) {
		if (keel_port_note_netdev(port, netdev))
			note_source(FI_KEEL_SOURCE_NETLINK);
	}
}

static void handle_addresses(void)
{
	struct keel_device *device;
	struct keel_port *port;

	keel_registry_for_each_port(device, port) {
		port->addresses_changed = true;
		note_source(FI_KEEL_SOURCE_NETLINK);
	}
}

static void read_netlink(void)
{
	struct keel_netdev netdev;
	struct keel_device *device;
	struct keel_port *port;

	if (monitor.netlink && keel_netlink_drain(monitor.netlink))
		return;
	/* Messages were lost, or there is no socket. Carrier counts still reveal flaps. */
	keel_registry_for_each_port(device, port) {
		port->addresses_changed = true;
		if (port->netdev.ifindex && keel_netdev_query(&netdev, port->netdev.ifindex))
			keel_port_note_netdev(port, &netdev);
	}
	if (monitor.netlink)
		note_source(FI_KEEL_SOURCE_NETLINK);
}

static void read_driver_events(void)
{
	struct keel_device *device;
	struct keel_port *port;

	keel_list_for_each(device, &keel_registry.devices, node) {
		if (device->context && !device->muted && !keel_device_read_events(device)) {
			keel_registry_stop_listening(device);
			device->muted = true;
			note_source(FI_KEEL_SOURCE_VERBS);
		}
		if (device->got_fatal_event && !device->failed)
			note_source(FI_KEEL_SOURCE_VERBS);
	}
	keel_registry_for_each_port(device, port) {
		if (port->prompt)
			note_source(port->prompt);
	}
}

static bool needs_routine(void)
{
	const struct keel_device *device;
	bool needed = !monitor.netlink || keel_registry_is_wanted(NULL);

	keel_list_for_each(device, &keel_registry.devices, node)
		needed |= keel_device_needs_routine(device);
	return needed;
}

static void schedule(uint64_t time)
{
	if (needs_routine())
		time = keel_min(time, monitor.next_routine);
	if (monitor.retry_waits)
		time = keel_min(time, monitor.next_retry);
	monitor.next_check = time;
	timerfd_settime(monitor.timer_fd, TFD_TIMER_ABSTIME,
			&(struct itimerspec){ .it_value = keel_timespec(time == NEVER ? 0 : time) },
			NULL);
}

/* The ports of the devices that `asker` wants are queried, whether or not anything prompts it. */
static void check_devices(const struct keel_observer *asker, bool scan)
{
	struct keel_check check = { .now = keel_now(),
				    .report = keel_registry_report,
				    .next = NEVER };
	struct keel_device *device;

	check.source = monitor.source ? monitor.source : FI_KEEL_SOURCE_TIMER;
	check.routine = check.now >= monitor.next_routine;
	if (check.routine) {
		/* On the whole second, so that the process's periodic timers share a wake-up. */
		monitor.next_routine = keel_round_up(check.now + 1, ROUTINE_INTERVAL);
		scan |= keel_registry_is_wanted(NULL);
	}
	keel_list_for_each(device, &keel_registry.devices, node) {
		check.gids_moved = false;
		check.thorough = asker && keel_observer_wants(asker, device->caps.name);
		keel_registry_find_interest(device->caps.name, &check);
		keel_device_check(device, &check);
		if (check.gids_moved)
			keel_registry_report_gids_moved(device->caps.name);
	}
	keel_ifaddrs_free(&check.interfaces);
	keel_registry_review(check.source, scan);
	schedule(check.next);
}

/* Thousands of connections may fail together, and again at each attempt. */
static enum fi_keel_source take_prompt(void)
{
	enum fi_keel_source source;
	eventfd_t unused;

	eventfd_read(monitor.prompt_fd, &unused);
	source = atomic_exchange(&monitor.prompt, 0);
	if (source && source != FI_KEEL_SOURCE_RETRY)
		return source;
	if (!source && !monitor.retry_waits)
		return 0;
	monitor.retry_waits = keel_now() < monitor.next_retry;
	if (monitor.retry_waits)
		return 0;
	monitor.next_retry = keel_now() + RETRY_INTERVAL;
	return FI_KEEL_SOURCE_RETRY;
}

/* Messages about other interfaces wake the thread too, and cost no query. */
static void catch_up(const struct keel_observer *asker)
{
	static const struct keel_observer of_all;
	bool scan = asker && keel_registry_is_wanted(NULL);

	monitor.source = take_prompt();
	scan |= monitor.source == FI_KEEL_SOURCE_VERBS;
	if (monitor.source)
		asker = &of_all;
	read_driver_events();
	read_netlink();
	if (asker || monitor.source || keel_now() >= monitor.next_check)
		check_devices(asker, scan);
	else if (monitor.retry_waits && monitor.next_retry < monitor.next_check)
		schedule(monitor.next_check);
}

static void run_watch(struct keel_watch *watch)
{
	pthread_mutex_lock(&monitor.lock);
	catch_up(NULL);
	pthread_mutex_unlock(&monitor.lock);
}

void keel_monitor_prompt(enum fi_keel_source source)
{
	unsigned int none = 0;

	/* rdma_cm's report of a removal must replace any other pending prompt. */
	if (source == FI_KEEL_SOURCE_VERBS)
		atomic_store(&monitor.prompt, source);
	else
		atomic_compare_exchange_strong(&monitor.prompt, &none, source);
	eventfd_write(monitor.prompt_fd, 1);
}

static void close_descriptors(void)
{
	int *fds[] = { &monitor.epoll_fd, &monitor.timer_fd, &monitor.prompt_fd };

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(fds); i++) {
		if (*fds[i] >= 0)
			close(*fds[i]);
		*fds[i] = -1;
	}
}

/* The devices and the socket are the parent's. The child may start a monitor of its own. */
static void forget_in_child(void)
{
	if (monitor.users)
		close_descriptors();
	monitor.users = 0;
	monitor.run++;
	monitor.watch.ready = NULL;
	pthread_mutex_init(&monitor.lifecycle, NULL);
	pthread_mutex_init(&monitor.lock, NULL);
}

static void stop(void)
{
	keel_watch_remove(&monitor.watch);
	nl_socket_free(monitor.netlink);
	monitor.netlink = NULL;
	close_descriptors();
}

static void explain_failure(int error)
{
	keel_warn(FABRIC, "ports cannot be watched: %s%s", fi_strerror(-error),
		  keel_descriptor_advice(error));
}

static int start(void)
{
	static const struct keel_netlink_ops netlink_ops = { handle_netdev, handle_addresses };
	static bool has_fork_handler; /* under the lifecycle lock */
	int ret = 0;

	if (!has_fork_handler)
		has_fork_handler = !pthread_atfork(NULL, NULL, forget_in_child);
	monitor.run++;
	monitor.next_routine = 0;
	monitor.retry_waits = false;
	monitor.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	keel_registry_init(monitor.epoll_fd);
	monitor.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	monitor.prompt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (monitor.epoll_fd < 0 || monitor.timer_fd < 0 || monitor.prompt_fd < 0 ||
	    listen_to(monitor.timer_fd) || listen_to(monitor.prompt_fd))
		ret = keel_errno();
	monitor.netlink = ret ? NULL : keel_netlink_listen(&netlink_ops);
	if (monitor.netlink)
		ret = listen_to(nl_socket_get_fd(monitor.netlink));
	if (!ret)
		ret = keel_watch_add(&monitor.watch, monitor.epoll_fd, run_watch);
	if (ret) {
		explain_failure(ret);
		stop();
	}
	return ret;
}

int keel_monitor_observe(struct keel_observer *observer)
{
	int ret;

	observer->run = 0;
	pthread_mutex_lock(&monitor.lifecycle);
	ret = monitor.users ? 0 : start();
	if (!ret) {
		monitor.users++;
		pthread_mutex_lock(&monitor.lock);
		catch_up(observer);
		observer->run = monitor.run;
		ret = keel_registry_add(observer);
		if (*keel_descriptor_advice(ret))
			explain_failure(ret);
		/* A new device may need the timer, and a new observer the partition tables. */
		check_devices(NULL, false);
		pthread_mutex_unlock(&monitor.lock);
	}
	pthread_mutex_unlock(&monitor.lifecycle);
	if (ret)
		keel_monitor_forget(observer);
	return ret;
}

void keel_monitor_forget(struct keel_observer *observer)
{
	pthread_mutex_lock(&monitor.lifecycle);
	if (observer->run && observer->run == monitor.run) {
		pthread_mutex_lock(&monitor.lock);
		keel_registry_remove(observer);
		pthread_mutex_unlock(&monitor.lock);
		if (!--monitor.users)
			stop();
	}
	observer->run = 0;
	pthread_mutex_unlock(&monitor.lifecycle);
}

void keel_monitor_want_pkeys(struct keel_observer *observer, bool wanted)
{
	if (atomic_exchange(&observer->wants_pkeys, wanted) || !wanted)
		return;
	pthread_mutex_lock(&monitor.lifecycle);
	if (observer->run && observer->run == monitor.run) {
		pthread_mutex_lock(&monitor.lock);
		catch_up(observer);
		pthread_mutex_unlock(&monitor.lock);
	}
	pthread_mutex_unlock(&monitor.lifecycle);
}

int keel_monitor_inspect(int (*read)(struct keel_list *devices, void *argument), void *argument)
{
	struct keel_observer observer = { 0 };
	int ret = keel_monitor_observe(&observer);

	if (ret)
		return ret;
	pthread_mutex_lock(&monitor.lock);
	ret = read(&keel_registry.devices, argument);
	pthread_mutex_unlock(&monitor.lock);
	keel_monitor_forget(&observer);
	return ret;
}
