/* SPDX-License-Identifier: BSD-2-Clause */
#include "launcher/machine.h"

#include <err.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/world.h"

#define PCI_FORMAT "0000:%02x:00.0"

enum {
	SET_WORD_BITS = 32,
	OPEN_FOLDERS = 4
};

static pid_t launcher;

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

/* A child that could not run its command exits too. */
static void remove_files(void)
{
	if (getpid() == launcher)
		nftw(sim_world->folder, remove_file, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static FILE *create(const char *path)
{
	FILE *file = fopen(path, "we");

	if (!file)
		err(EXIT_FAILURE, "cannot write %s", path);
	return file;
}

static void make_device_folder(unsigned int number)
{
	const struct sim_profile *profile = &sim_world->devices[number].profile;
	char folder[sizeof(sim_world->folder) + 16], path[PATH_MAX], link[PATH_MAX], address[32];
	FILE *node;

	snprintf(address, sizeof(address), PCI_FORMAT, profile->pci);
	snprintf(folder, sizeof(folder), "%s/sim%u", sim_world->folder, number);
	snprintf(path, sizeof(path), "%s/%s", folder, address);
	snprintf(link, sizeof(link), "%s/device", folder);
	if (mkdir(folder, 0755) || mkdir(path, 0755) || symlink(address, link))
		err(EXIT_FAILURE, "cannot make %s", folder);
	snprintf(path, sizeof(path), "%s/device/numa_node", folder);
	node = create(path);
	fprintf(node, "%u\n", profile->numa);
	fclose(node);
}

/* hwloc writes a set as words of 32 bits, the highest first. */
static void print_set(FILE *xml, const char *name, const cpu_set_t *set)
{
	bool started = false;

	fprintf(xml, " %s=\"", name);
	for (int word = CPU_SETSIZE / SET_WORD_BITS - 1; word >= 0; word--) {
		uint32_t bits = 0;

		for (int bit = 0; bit < SET_WORD_BITS; bit++)
			bits |= (uint32_t) !!CPU_ISSET(word * SET_WORD_BITS + bit, set) << bit;
		started |= bits;
		if (started)
			fprintf(xml, "0x%08x%s", bits, word ? "," : "\"");
	}
}

static void open_object(FILE *xml, const char *type, int index, const cpu_set_t *cpus,
			unsigned int nodes)
{
	fprintf(xml, "<object type=\"%s\" os_index=\"%d\"", type, index);
	print_set(xml, "cpuset", cpus);
	print_set(xml, "complete_cpuset", cpus);
	fprintf(xml, " nodeset=\"0x%x\" complete_nodeset=\"0x%x\">\n", nodes, nodes);
}

static void print_adapter(FILE *xml, unsigned int number)
{
	unsigned int bus = sim_world->devices[number].profile.pci;

	fprintf(xml,
		"<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" "
		"bridge_pci=\"0000:[%02x-%02x]\">\n"
		"<object type=\"PCIDev\" pci_busid=\"" PCI_FORMAT "\" "
		"pci_type=\"0207 [0000:0000] [0000:0000] 00\">\n"
		"<object type=\"OSDev\" name=\"sim%u\" osdev_type=\"3\"/>\n</object>\n</object>\n",
		bus, bus, bus, number);
}

static void print_socket(FILE *xml, unsigned int socket, const cpu_set_t *cpus)
{
	open_object(xml, "Package", (int)socket, cpus, 1U << socket);
	open_object(xml, "NUMANode", (int)socket, cpus, 1U << socket);
	fputs("</object>\n", xml);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		cpu_set_t one;

		if (!CPU_ISSET(cpu, cpus))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		open_object(xml, "Core", cpu, &one, 1U << socket);
		open_object(xml, "PU", cpu, &one, 1U << socket);
		fputs("</object>\n</object>\n", xml);
	}
	for (unsigned int i = 0; i < sim_world->device_count; i++) {
		if (sim_world->devices[i].profile.pci &&
		    sim_world->devices[i].profile.numa == socket)
			print_adapter(xml, i);
	}
	fputs("</object>\n", xml);
}

/* The CPUs that this process may use, in equal runs. If they are too few, some are imaginary. */
static void print_topology(FILE *xml, unsigned int sockets)
{
	cpu_set_t all, of_socket[SIM_MAX_SOCKETS] = { 0 };
	unsigned int nth = 0;

	if (sched_getaffinity(0, sizeof(all), &all))
		err(EXIT_FAILURE, "cannot list the CPUs");
	for (int cpu = CPU_SETSIZE - (int)sockets; CPU_COUNT(&all) < (int)sockets; cpu++)
		CPU_SET(cpu, &all);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &all))
			CPU_SET(cpu, &of_socket[nth * sockets / CPU_COUNT(&all)]);
		nth += !!CPU_ISSET(cpu, &all);
	}
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	      "<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n<topology version=\"2.0\">\n",
	      xml);
	open_object(xml, "Machine", 0, &all, (1U << sockets) - 1);
	for (unsigned int socket = 0; socket < sockets; socket++)
		print_socket(xml, socket, &of_socket[socket]);
	fputs("</object>\n</topology>\n", xml);
}

static void make_folder(void)
{
	const char *parent = getenv("TMPDIR");

	snprintf(sim_world->folder, sizeof(sim_world->folder), "%s/keel-sim-XXXXXX",
		 parent && *parent == '/' ? parent : "/tmp");
	if (!mkdtemp(sim_world->folder))
		err(EXIT_FAILURE, "cannot make %s", sim_world->folder);
	launcher = getpid();
	atexit(remove_files);
}

void sim_machine_describe(void)
{
	unsigned int sockets = 0;
	char path[PATH_MAX];
	FILE *xml;

	for (unsigned int i = 0; i < sim_world->device_count; i++) {
		if (!sim_world->devices[i].profile.pci)
			continue;
		if (!sockets)
			make_folder();
		make_device_folder(i);
		sockets = MAX(sockets, sim_world->devices[i].profile.numa + 1);
	}
	if (!sockets || getenv("HWLOC_XMLFILE"))
		return;
	snprintf(path, sizeof(path), "%s/topology.xml", sim_world->folder);
	xml = create(path);
	print_topology(xml, sockets);
	fclose(xml);
	setenv("HWLOC_XMLFILE", path, 1);
	/* Otherwise hwloc would neither bind a process nor say where it is bound. */
	setenv("HWLOC_THISSYSTEM", "1", 1);
}
