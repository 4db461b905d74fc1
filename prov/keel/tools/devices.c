/* SPDX-License-Identifier: BSD-2-Clause */
/* keelctl devices */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "json.h"
#include "machine.h"
#include "names.h"
#include "plugin.h"
#include "util.h"

enum column {
	DEVICE,
	PORT,
	STATE,
	LINK,
	INTERFACE,
	ADDRESS,
	GID,
	INLINE,
	NUMA,
	DATA_PATH,
	DEVICE_MEMORY,
	OFFLOADS,
	QUIRKS,
	COLUMNS
};

struct row {
	char cell[COLUMNS][sizeof(((struct fi_keel_device *)0)->quirks)];
};

static const struct row heading = { { "DEVICE", "PORT", "STATE", "LINK", "INTERFACE", "ADDRESS",
				      "GID", "INLINE", "NUMA", "PATH", "HMEM", "OFFLOADS",
				      "QUIRKS" } };

static void set_text(struct row *row, enum column column, const char *text)
{
	snprintf(row->cell[column], sizeof(row->cell[column]), "%s", text);
}

static void set_number(struct row *row, enum column column, uint32_t number)
{
	snprintf(row->cell[column], sizeof(row->cell[column]), "%u", number);
}

static const char *device_state(const struct fi_keel_device *device)
{
	return state_name(device_works(device) ? FI_KEEL_STATE_UP : FI_KEEL_STATE_FAILED);
}

static const struct fi_keel_data_path *data_path_of(const struct machine *machine,
						    const struct fi_keel_port *port)
{
	return &machine->data_paths[port - machine->ports];
}

/* `port` is NULL for a device that shows none. */
static void fill_row(struct row *row, const struct machine *machine,
		     const struct fi_keel_device *device, const struct fi_keel_port *port)
{
	set_text(row, DEVICE, device->name);
	set_text(row, STATE, port ? state_name(port->state) : device_state(device));
	if (!device->error)
		set_number(row, INLINE, device->inline_size);
	if (device->numa_node >= 0)
		set_number(row, NUMA, device->numa_node);
	set_text(row, DEVICE_MEMORY, device->device_memory);
	set_text(row, OFFLOADS, device->offloads);
	set_text(row, QUIRKS, device->quirks);
	if (!port)
		return;
	set_number(row, PORT, port->port);
	set_text(row, LINK, link_name(port->link));
	set_text(row, INTERFACE, port->interface);
	set_text(row, ADDRESS, address_text(&port->address).text);
	set_text(row, GID, gid_text(&port->gid).text);
	set_text(row, DATA_PATH, data_path_name(data_path_of(machine, port)->kind));
}

static void print_rows(const struct row *rows, size_t count)
{
	size_t width[COLUMNS] = { 0 };

	for (size_t i = 0; i < count; i++) {
		for (int column = 0; column < COLUMNS - 1; column++) {
			if (strlen(rows[i].cell[column]) > width[column])
				width[column] = strlen(rows[i].cell[column]);
		}
	}
	for (size_t i = 0; i < count; i++) {
		for (int column = 0; column < COLUMNS; column++) {
			const char *cell = rows[i].cell[column];

			printf("%-*s%s", (int)width[column], *cell ? cell : "-",
			       column < COLUMNS - 1 ? "  " : "\n");
		}
	}
}

static void print_obstacles(const struct machine *machine)
{
	for (size_t i = 0; i < machine->port_count; i++) {
		const struct fi_keel_port *port = &machine->ports[i];
		const char *obstacle = data_path_of(machine, port)->obstacle;

		if (*obstacle)
			printf("note: %s port %u takes no direct path, as %s\n", port->device,
			       port->port, obstacle);
	}
	for (size_t i = 0; i < machine->device_count; i++) {
		const struct fi_keel_device *device = &machine->devices[i];

		if (*device->device_memory_obstacle)
			printf("note: %s cannot reach device memory, as %s\n", device->name,
			       device->device_memory_obstacle);
	}
}

static bool print_table(const struct machine *machine)
{
	struct row *rows = calloc(1 + machine->device_count + machine->port_count, sizeof(*rows));
	size_t count = 0;

	if (!rows) {
		say("out of memory");
		return false;
	}
	rows[count++] = heading;
	for (size_t d = 0; d < machine->device_count; d++) {
		const struct fi_keel_device *device = &machine->devices[d];
		size_t before = count;

		for (size_t p = 0; p < machine->port_count; p++) {
			if (port_is_of(&machine->ports[p], device))
				fill_row(&rows[count++], machine, device, &machine->ports[p]);
		}
		if (count == before)
			fill_row(&rows[count++], machine, device, NULL);
	}
	print_rows(rows, count);
	print_obstacles(machine);
	free(rows);
	return true;
}

static void write_gids(struct json *json, const struct machine *machine,
		       const struct fi_keel_port *port)
{
	json_open(json, "gids", '[');
	for (size_t i = 0; i < machine->gid_count; i++) {
		const struct fi_keel_gid *gid = &machine->gids[i];

		if (!gid_is_of(gid, port) || gid->address.type == FI_KEEL_GID_IP)
			continue;
		json_open(json, NULL, '{');
		json_number(json, "index", gid->index);
		json_string(json, "gid", gid_text(&gid->address).text);
		json_string(json, "type", gid_type_name(gid->address.type));
		json_number_or_null(json, "ifindex", gid->address.ifindex, gid->address.ifindex);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void write_port(struct json *json, const struct machine *machine,
		       const struct fi_keel_port *port)
{
	bool has_lids = port->link == FI_KEEL_LINK_INFINIBAND;

	json_open(json, NULL, '{');
	json_number(json, "port", port->port);
	json_string(json, "state", state_name(port->state));
	json_string(json, "link", link_name(port->link));
	json_string(json, "interface", port->interface);
	json_string(json, "address", address_text(&port->address).text);
	json_string(json, "gid", gid_text(&port->gid).text);
	json_string(json, "gid_type", gid_type_name(port->gid.type));
	json_bool(json, "gid_missing", port->flags & FI_KEEL_PORT_GID_MISSING);
	json_number(json, "mtu", port->mtu);
	json_number_or_null(json, "speed", port->speed, port->speed);
	json_number_or_null(json, "lid", has_lids, port->lid);
	json_number_or_null(json, "sm_lid", has_lids, port->sm_lid);
	json_string(json, "data_path", data_path_name(data_path_of(machine, port)->kind));
	json_string(json, "direct_path_obstacle", data_path_of(machine, port)->obstacle);
	write_gids(json, machine, port);
	json_close(json, '}');
}

static void write_device(struct json *json, const struct machine *machine,
			 const struct fi_keel_device *device)
{
	json_open(json, NULL, '{');
	json_string(json, "name", device->name);
	json_string(json, "state", device_state(device));
	json_string(json, "error", device->error ? fi_strerror((int)device->error) : NULL);
	json_string(json, "driver", device->driver);
	json_string(json, "firmware", device->firmware);
	json_number(json, "vendor_id", device->vendor_id);
	json_number(json, "part_id", device->part_id);
	json_string(json, "pci_address", device->pci_address);
	json_number_or_null(json, "numa_node", device->numa_node >= 0, device->numa_node);
	json_number_or_null(json, "inline_size", !device->error, device->inline_size);
	json_words(json, "offloads", device->offloads);
	json_words(json, "quirks", device->quirks);
	json_words(json, "device_memory", device->device_memory);
	json_string(json, "device_memory_obstacle", device->device_memory_obstacle);
	json_open(json, "ports", '[');
	for (size_t i = 0; i < machine->port_count; i++) {
		if (port_is_of(&machine->ports[i], device))
			write_port(json, machine, &machine->ports[i]);
	}
	json_close(json, ']');
	json_close(json, '}');
}

static void print_json(const struct machine *machine)
{
	struct json json = { 0 };

	json_open(&json, NULL, '{');
	json_open(&json, "devices", '[');
	for (size_t i = 0; i < machine->device_count; i++)
		write_device(&json, machine, &machine->devices[i]);
	json_close(&json, ']');
	json_close(&json, '}');
}

static int show(const struct machine *machine, bool as_json)
{
	int status = STATUS_NO;

	if (as_json)
		print_json(machine);
	else if (machine->device_count && !print_table(machine))
		return STATUS_TROUBLE;
	fflush(stdout);

	if (!machine->device_count)
		say("there is no RDMA device; `keelctl doctor` says more");
	for (size_t i = 0; i < machine->device_count; i++) {
		if (device_works(&machine->devices[i]))
			status = STATUS_YES;
		else
			say("%s cannot be used; `keelctl doctor` says why",
			    machine->devices[i].name);
	}
	return status;
}

int run_devices(const struct options *options)
{
	int status = STATUS_TROUBLE;
	struct fid_fabric *fabric;
	struct machine machine;

	if (!plugin_open_any(&fabric))
		return status;
	if (machine_read(&machine, fabric)) {
		if (machine_read_data_paths(&machine))
			status = show(&machine, options->json);
		machine_free(&machine);
	}
	fi_close(&fabric->fid);
	return status;
}
