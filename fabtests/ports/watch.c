/* SPDX-License-Identifier: BSD-2-Clause */
#include "watch.h"

#include <time.h>

struct fid_fabric *bare_fabric(void *context)
{
	struct fi_fabric_attr attr = { .name = "",
				       .prov_name = "keel",
				       .api_version = API_VERSION };
	struct fid_fabric *fabric;

	must(fi_fabric(&attr, &fabric, context));
	return fabric;
}

void subscribe(struct fid_eq *eq, uint64_t mask)
{
	must(fi_set_val(&eq->fid, FI_KEEL_EQ_SUBSCRIBE, &mask));
}

struct fid_eq *watch(uint64_t mask)
{
	struct fid_fabric *fabric = bare_fabric(NULL);
	struct fid_eq *eq;

	own(&fabric->fid);
	eq = eq_open(fabric, FI_WAIT_UNSPEC);
	subscribe(eq, mask);
	return eq;
}

struct fi_keel_port_entry await_entry_at(const char *file, int line, struct fid_eq *eq,
					 uint32_t event)
{
	struct fi_keel_port_entry entry;
	uint32_t got;

	require_eq_at(file, line, "the entry's length",
		      fi_eq_sread(eq, &got, &entry, sizeof(entry), PATIENCE_MS, 0), sizeof(entry));
	require_eq_at(file, line, "the event", got, event);
	return entry;
}

static void await_link_at(const char *file, int line, struct fid_eq *eq, bool up)
{
	struct fi_keel_port_entry entry =
		await_entry_at(file, line, eq, up ? FI_KEEL_PORT_UP : FI_KEEL_PORT_DOWN);

	must(strcmp(entry.device, cable_device()));
	require_eq(entry.port, 1);
	require_eq(entry.old_state, up ? FI_KEEL_STATE_DOWN : FI_KEEL_STATE_UP);
	require_eq(entry.new_state, up ? FI_KEEL_STATE_UP : FI_KEEL_STATE_DOWN);
}

void await_flaps_at(const char *file, int line, struct fid_eq *eq, int times)
{
	for (int i = 0; i < 2 * times; i++) {
		in_case("change %d", i + 1);
		await_link_at(file, line, eq, i % 2);
	}
}

void flap_in_step(struct fid_eq *eq, int times)
{
	for (int i = 0; i < 2 * times; i++) {
		in_case("change %d", i + 1);
		cable_set_carrier(i % 2);
		await_link_at(__FILE__, __LINE__, eq, i % 2);
	}
}

void require_no_entry_at(const char *file, int line, struct fid_eq *eq, int ms)
{
	struct fi_keel_port_entry entry = { 0 };
	uint32_t event = 0;
	ssize_t len;

	sleep_ms(ms);
	len = fi_eq_read(eq, &event, &entry, sizeof(entry), 0);
	if (len != -FI_EAGAIN)
		fail_at(file, line, "stray entry: length %zd, event %#x, source %u", len, event,
			entry.head.source);
}

bool has_entry(struct fid_eq *eq)
{
	uint64_t entry[FI_KEEL_ENTRY_MAX / sizeof(uint64_t)];
	uint32_t event;

	return fi_eq_read(eq, &event, entry, sizeof(entry), FI_PEEK) != -FI_EAGAIN;
}

struct fi_keel_port port_now(struct fid *fid)
{
	struct fi_keel_port ports[8];
	struct fi_keel_list list = { .items = ports,
				     .item_size = sizeof(*ports),
				     .count = ARRAY_SIZE(ports) };

	must(fi_get_val(fid, FI_KEEL_PORTS, &list));
	for (size_t i = 0; i < list.count; i++) {
		if (!strcmp(ports[i].device, cable_device()) && ports[i].port == 1)
			return ports[i];
	}
	fail("%s has no port 1", cable_device());
}

bool is_gid(struct fi_keel_address address, union ibv_gid gid)
{
	return address.type == FI_KEEL_GID_ROCE_V2 &&
	       !memcmp(address.raw, gid.raw, sizeof(gid.raw));
}

int64_t wall_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

struct pair connect_when_listening(struct listener *listener)
{
	for (int64_t deadline = now_ms() + PATIENCE_MS;; sleep_ms(100)) {
		struct node *client = client_connect(listener, NULL, 0);

		spin_until(has_entry(listener->eq) || has_entry(client->eq));
		if (has_entry(listener->eq))
			return listener_accept(listener, client);
		require(now_ms() < deadline);
	}
}
