/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/identity.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/compiler.h"

/* The last part of the path that a link in the device's folder leads to; empty if there is none. */
static const char *follow(const struct ibv_device *device, const char *link, char *target)
{
	char path[PATH_MAX];
	ssize_t len;

	snprintf(path, sizeof(path), "%s/%s", device->ibdev_path, link);
	len = *device->ibdev_path ? readlink(path, target, PATH_MAX - 1) : 0;
	target[len > 0 ? len : 0] = '\0';
	return basename(target);
}

/* As in 0000:3b:00.1. */
static bool parse_pci(struct fi_pci_attr *pci, const char *text)
{
	static const char separators[] = "::.";
	unsigned long field[sizeof(separators)];

	for (size_t i = 0; i < sizeof(separators); i++) {
		char *end;

		field[i] = strtoul(text, &end, 16);
		if (end == text || *end != separators[i])
			return false;
		text = end + 1;
	}
	*pci = (struct fi_pci_attr){ field[0], field[1], field[2], field[3] };
	return true;
}

static int read_numa_node(const struct ibv_device *device)
{
	char path[PATH_MAX], line[16];
	FILE *file;
	int node;

	snprintf(path, sizeof(path), "%s/device/numa_node", device->ibdev_path);
	file = *device->ibdev_path ? fopen(path, "re") : NULL;
	if (!file)
		return -1;
	node = fgets(line, sizeof(line), file) ? (int)strtol(line, NULL, 10) : -1;
	fclose(file);
	return node;
}

void keel_identity_read(struct keel_identity *identity, const struct ibv_device *device,
			const struct keel_nic_caps *caps)
{
	char target[PATH_MAX];
	const char *driver;

	*identity = (struct keel_identity){ .numa_node = read_numa_node(device) };
	identity->on_pci = parse_pci(&identity->pci, follow(device, "device", target));
	driver = follow(device, "device/driver", target);
	snprintf(identity->driver, sizeof(identity->driver), "%.*s", FI_KEEL_NAME_MAX - 1,
		 *driver ? driver : caps->family);
}

/* Both fields have one bit set. */
uint64_t keel_port_speed(const struct ibv_port_attr *attr)
{
	static const uint8_t lanes[] = { 1, 4, 8, 12, 2 };
	static const uint32_t megabits[] = {
		2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000
	};
	size_t width = ffs(attr->active_width), speed = ffs(attr->active_speed);

	if (!width || width > KEEL_ARRAY_SIZE(lanes) || !speed)
		return 0;
	return 1000000ULL * megabits[speed - 1] * lanes[width - 1];
}
