/* SPDX-License-Identifier: BSD-2-Clause */
/* What fi_info says of an adapter, and which adapter comes first. */
#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/mman.h>

#include "watch.h"

static void check_nic(const struct fid_nic *nic)
{
	struct ibv_context *context = cable_open_device();
	struct ibv_device_attr device;
	struct ibv_port_attr port;

	must(ibv_query_device(context, &device));
	must(ibv_query_port(context, 1, &port));
	must(ibv_close_device(context));
	require(nic && nic->device_attr && nic->bus_attr && nic->link_attr);
	require(nic->device_attr->name && nic->device_attr->firmware && nic->device_attr->driver);
	must(strcmp(nic->device_attr->name, cable_device()));
	must(strcmp(nic->device_attr->firmware, device.fw_ver));
	require(*nic->device_attr->driver);
	require(nic->device_attr->vendor_id);
	require_eq(strtoul(nic->device_attr->vendor_id, NULL, 16), device.vendor_id);
	/* rxe is on no bus, nor is a simulated device unless it is given one. */
	require_eq(nic->bus_attr->bus_type, FI_BUS_UNKNOWN);
	require_eq(nic->link_attr->state, FI_LINK_UP);
	require_eq(nic->link_attr->mtu, 128 << port.active_mtu);
	require(nic->link_attr->speed >= 1000000000);
}

TEST(nic, every_entry_describes_its_adapter)
{
	for (const struct fi_info *info = entries_for(bare_hints()); info; info = info->next)
		check_nic(info->nic);
}

TEST(nic, a_copy_outlives_the_original_and_can_be_printed)
{
	struct fi_info *info, *copy;
	const char *text;

	must(fi_getinfo(API_VERSION, NULL, NULL, 0, bare_hints(), &info));
	copy = own_info(fi_dupinfo(info));
	fi_freeinfo(info);
	copy = own_info(fi_dupinfo(copy));
	check_nic(copy->nic);
	text = strstr(fi_tostr(copy, FI_TYPE_INFO), "nic:");
	require(text && strstr(text, cable_device()) && strstr(text, "FI_LINK_UP"));
	require(strstr(text, copy->nic->device_attr->firmware));
}

/* hwloc writes a set as words of 32 bits, the highest first. */
static void print_sets(int fd, int cpu, int other_cpu, unsigned int nodes)
{
	for (int i = 0; i < 2; i++) {
		dprintf(fd, " %scpuset=\"", i ? "complete_" : "");
		for (int word = MAX(cpu, other_cpu) / 32; word >= 0; word--)
			dprintf(fd, "0x%08x%s",
				(cpu / 32 == word ? 1U << cpu % 32 : 0) |
					(other_cpu / 32 == word ? 1U << other_cpu % 32 : 0),
				word ? "," : "");
		dprintf(fd, "\" %snodeset=\"0x%x\"", i ? "complete_" : "", nodes);
	}
}

static void print_socket(int fd, int socket, int cpu, const char *device)
{
	dprintf(fd, "<object type=\"Package\" os_index=\"%d\"", socket);
	print_sets(fd, cpu, cpu, 1U << socket);
	dprintf(fd, ">\n<object type=\"NUMANode\" os_index=\"%d\"", socket);
	print_sets(fd, cpu, cpu, 1U << socket);
	dprintf(fd, "/>\n<object type=\"PU\" os_index=\"%d\"", cpu);
	print_sets(fd, cpu, cpu, 1U << socket);
	dprintf(fd, "/>\n<object type=\"OSDev\" name=\"%s\" osdev_type=\"3\"/>\n</object>\n",
		device);
}

/* The first two CPUs that the process may use. With only one, the second is imaginary. */
static void choose_cpus(int cpus[2])
{
	cpu_set_t allowed;
	int count = 0;

	must(sched_getaffinity(0, sizeof(allowed), &allowed));
	for (int cpu = 0; cpu < CPU_SETSIZE && count < 2; cpu++) {
		if (CPU_ISSET(cpu, &allowed))
			cpus[count++] = cpu;
	}
	if (count < 2)
		cpus[1] = cpus[0] + 1;
}

/* Gives hwloc a machine with a CPU and an adapter on each of two sockets. Returns its path. */
static const char *pretend_two_sockets(const int cpus[2], const char *first, const char *second)
{
	static char path[32];
	int fd = memfd_create("topology", MFD_CLOEXEC);

	require(fd >= 0);
	dprintf(fd, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM "
		    "\"hwloc2.dtd\">\n"
		    "<topology version=\"2.0\">\n<object type=\"Machine\" os_index=\"0\"");
	print_sets(fd, cpus[0], cpus[1], 3);
	dprintf(fd, ">\n");
	print_socket(fd, 0, cpus[0], first);
	print_socket(fd, 1, cpus[1], second);
	dprintf(fd, "</object>\n</topology>\n");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	must(setenv("HWLOC_XMLFILE", path, 1));
	return path;
}

/* Binds every thread, as taskset does. */
static bool bind_process(int cpu)
{
	DIR *threads = opendir("/proc/self/task");
	const struct dirent *entry;
	bool bound = true;
	cpu_set_t set;

	require(threads);
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	while ((entry = readdir(threads)))
		bound &= !sched_setaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof(set),
					    &set);
	closedir(threads);
	return bound;
}

static void require_order(int socket, const char *on_first, const char *on_second)
{
	const char *near = socket ? on_second : on_first, *far = socket ? on_first : on_second;
	struct fi_info *hints = hints_for(&(struct config){ .type = FI_EP_RDM });
	const struct fi_info *info;
	int cpus[2] = { 0 };

	choose_cpus(cpus);
	pretend_two_sockets(cpus, on_first, on_second);
	if (!bind_process(cpus[socket]))
		skip_test("this needs two CPUs");
	/* The kind of address counts for more than distance. */
	hints->addr_format = FI_SOCKADDR_IN;
	info = entries_for(hints);
	must(strcmp(info->nic->device_attr->name, near));
	while (info && !strcmp(info->nic->device_attr->name, near))
		info = info->next;
	require(info);
	for (; info; info = info->next)
		must(strcmp(info->nic->device_attr->name, far));
}

TEST(two_adapters, a_process_on_the_first_socket_gets_its_adapter_first)
{
	require_order(0, "sim0", "sim1");
}

TEST(two_adapters, a_process_on_the_second_socket_gets_its_adapter_first)
{
	require_order(1, "sim0", "sim1");
}

TEST(two_adapters, the_order_follows_the_topology_and_not_the_names)
{
	require_order(0, "sim1", "sim0");
}

/* hwloc then treats the file as it does a topology that it has discovered. */
TEST(two_adapters, the_nearest_is_first_in_the_machines_own_topology_too)
{
	must(setenv("HWLOC_THISSYSTEM", "1", 1));
	require_order(1, "sim0", "sim1");
}

static bool loads_topology(void)
{
	int cpus[2] = { 0 }, watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	struct inotify_event event;
	bool opened;

	choose_cpus(cpus);
	require(inotify_add_watch(watcher, pretend_two_sockets(cpus, "sim0", "sim1"), IN_OPEN) >=
		0);
	open_warm_pair(.type = FI_EP_RDM);
	opened = read(watcher, &event, sizeof(event)) > 0;
	close(watcher);
	return opened;
}

TEST(two_adapters, the_topology_is_loaded_once)
{
	require(loads_topology());
	require(!loads_topology());
}

TEST(two_adapters, the_order_follows_a_process_that_moves)
{
	int cpus[2] = { 0 };

	choose_cpus(cpus);
	pretend_two_sockets(cpus, "sim0", "sim1");
	for (int socket = 0; socket < 2; socket++) {
		if (!bind_process(cpus[socket]))
			skip_test("this needs two CPUs");
		must(strcmp(entries_for(hints_for(&(struct config){ .type = FI_EP_RDM }))
				    ->nic->device_attr->name,
			    socket ? "sim1" : "sim0"));
	}
}

TEST(one_adapter, the_topology_is_not_loaded)
{
	require(!loads_topology());
}
