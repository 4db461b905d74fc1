/* SPDX-License-Identifier: BSD-2-Clause */
#include "cable.h"

#include <arpa/inet.h>
#include <glob.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/check.h"
#include "../sim/sim.h"

#define VETH_ADDRESS "192.0.2.1"
#define SIM_ADDRESS "127.42.1.1"

/* More slots than a leak of one for each change of the MAC would take. */
#define PROBED_SLOTS 48

/* Longer than keel's thread takes to notice a broken QP and to start a new connection. */
#define CM_QUIET_MS 400

enum end {
	NEAR,
	FAR
};

static bool is_simulated(void)
{
	return getenv("KEEL_SIM_WORLD");
}

bool cable_is_seen_by_netlink(void)
{
	return getenv("FABTESTS_CABLE");
}

const char *cable_device(void)
{
	return is_simulated() ? "sim0" : "rxe0";
}

struct ibv_context *cable_open_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context;

	require(list && list[0]);
	must(strcmp(ibv_get_device_name(list[0]), cable_device()));
	context = ibv_open_device(list[0]);
	ibv_free_device_list(list);
	require(context);
	return context;
}

static struct ifreq request_for(enum end end)
{
	const char *names = getenv("FABTESTS_CABLE");
	const char *comma = names ? strchr(names, ',') : NULL;
	struct ifreq request = { 0 };

	require(comma);
	if (end == NEAR)
		snprintf(request.ifr_name, IFNAMSIZ, "%.*s", (int)(comma - names), names);
	else
		snprintf(request.ifr_name, IFNAMSIZ, "%s", comma + 1);
	return request;
}

static struct ifreq control(unsigned long command, struct ifreq request)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	require(fd >= 0);
	must(ioctl(fd, command, &request));
	close(fd);
	return request;
}

static bool is_running(void)
{
	return control(SIOCGIFFLAGS, request_for(NEAR)).ifr_flags & IFF_RUNNING;
}

static void set_end(enum end end, bool up)
{
	struct ifreq request = control(SIOCGIFFLAGS, request_for(end));

	request.ifr_flags = (short)(up ? request.ifr_flags | IFF_UP : request.ifr_flags & ~IFF_UP);
	control(SIOCSIFFLAGS, request);
	spin_until(is_running() == up);
}

void cable_set_carrier(bool up)
{
	if (cable_is_seen_by_netlink())
		set_end(FAR, up);
	else
		sim("carrier sim0:1 %s", up ? "up" : "down");
}

void cable_set_admin(bool up)
{
	if (cable_is_seen_by_netlink())
		set_end(NEAR, up);
	else
		sim("admin sim0:1 %s", up ? "up" : "down");
}

void cable_flap(int times)
{
	while (times--) {
		cable_set_carrier(false);
		cable_set_carrier(true);
	}
}

union ibv_gid cable_address_gid(void)
{
	union ibv_gid gid;

	require(inet_pton(AF_INET6,
			  cable_is_seen_by_netlink() ? "::ffff:" VETH_ADDRESS
						     : "::ffff:" SIM_ADDRESS,
			  gid.raw) == 1);
	return gid;
}

/* The MAC is 02:42:00:00:00:xx. */
union ibv_gid cable_default_gid(enum mac mac)
{
	return (union ibv_gid){ .raw = { 0xfe, 0x80, [9] = 0x42, 0, 0xff, 0xfe, 0, 0, mac } };
}

/*
 * How many of the slots from `first` to `last` hold the GID. An empty one reads as zeros.
 * ibv_query_gid() would hold its slot for a moment, which can cost the port its default GID.
 */
static int count_slots(union ibv_gid wanted, int first, int last)
{
	struct ibv_context *context = cable_open_device();
	struct ibv_gid_entry entries[4 * PROBED_SLOTS];
	ssize_t used = ibv_query_gid_table(context, entries, ARRAY_SIZE(entries), 0);
	union ibv_gid slots[PROBED_SLOTS + 1] = { 0 };
	int count = 0;

	require(used >= 0);
	for (ssize_t i = 0; i < used; i++) {
		if (entries[i].port_num == 1 && entries[i].gid_index < ARRAY_SIZE(slots))
			slots[entries[i].gid_index] = entries[i].gid;
	}
	for (int slot = first; slot <= last; slot++)
		count += !memcmp(slots[slot].raw, wanted.raw, sizeof(wanted.raw));
	must(ibv_close_device(context));
	return count;
}

static bool has_gid(union ibv_gid gid)
{
	return count_slots(gid, 0, PROBED_SLOTS);
}

/* The messages that the kernel's connection manager has sent and received on the port. */
static unsigned long count_cm_messages(void)
{
	unsigned long total = 0;
	glob_t counters;
	char text[32];

	must(glob("/sys/class/infiniband/rxe0/ports/1/cm_[rt]x_msgs/*", 0, NULL, &counters));
	for (size_t i = 0; i < counters.gl_pathc; i++) {
		FILE *counter = fopen(counters.gl_pathv[i], "re");

		require(counter && fgets(text, sizeof(text), counter));
		total += strtoul(text, NULL, 10);
		fclose(counter);
	}
	globfree(&counters);
	return total;
}

static bool cm_stays_quiet(void)
{
	unsigned long before = count_cm_messages();

	sleep_ms(CM_QUIET_MS);
	return count_cm_messages() == before;
}

/*
 * rxe's GSI QP fails for good if a message that it has queued loses its GID, whatever program the
 * message is for. So on rxe a GID goes only between handshakes; on the simulator it goes at once.
 */
static void await_quiet_cm(void)
{
	if (!is_simulated())
		spin_until(cm_stays_quiet());
}

void cable_request_mac(enum mac mac)
{
	const char bytes[] = { 0x02, 0x42, 0, 0, 0, (char)mac };
	struct ifreq request;

	if (!cable_is_seen_by_netlink()) {
		sim("mac sim0:1 02:42:00:00:00:%02x", mac);
		return;
	}
	await_quiet_cm();
	request = request_for(NEAR);
	request.ifr_hwaddr.sa_family = ARPHRD_ETHER;
	memcpy(request.ifr_hwaddr.sa_data, bytes, sizeof(bytes));
	control(SIOCSIFHWADDR, request);
}

void cable_set_mac(enum mac mac)
{
	cable_request_mac(mac);
	spin_until(count_slots(cable_default_gid(mac), 0, 0) && has_gid(cable_address_gid()));
}

static int new_script(void)
{
	int script = memfd_create("script", MFD_CLOEXEC);

	require(script >= 0);
	return script;
}

/* Has ip(8) run the script, and closes it. */
static void run_script(int script, char *family)
{
	char *const words[] = { "ip", family, "-batch", "-", NULL };
	posix_spawn_file_actions_t actions;
	pid_t child;
	int status;

	must(lseek(script, 0, SEEK_SET));
	must(posix_spawn_file_actions_init(&actions));
	must(posix_spawn_file_actions_adddup2(&actions, script, STDIN_FILENO));
	must(posix_spawnp(&child, words[0], &actions, NULL, words, environ));
	posix_spawn_file_actions_destroy(&actions);
	close(script);
	require_eq(waitpid(child, &status, 0), child);
	must(status);
}

/* Adds or deletes the hosts from 1 to `count` of a /24. */
static void change_addresses(bool add, const char *network, int count)
{
	const struct ifreq near = request_for(NEAR);
	int script = new_script();

	/* Deleting a network's first address takes the others with it, so that goes last. */
	for (int i = 0; i < count; i++)
		dprintf(script, "address %s %s.%d/24 dev %s\n", add ? "add" : "del", network,
			add ? i + 1 : count - i, near.ifr_name);
	run_script(script, "-4");
}

/* The rule for local addresses comes first, so it is moved behind the new one. */
void cable_set_ipv6_route(bool present)
{
	int script = new_script();

	if (present)
		dprintf(script, "rule add pref 0 table local\nrule del pref 2\nrule del pref 1\n");
	else
		dprintf(script, "rule add pref 1 to " CABLE_IPV6_ADDRESS " unreachable\n"
				"rule add pref 2 table local\nrule del pref 0\n");
	run_script(script, "-6");
}

void cable_set_address(bool present)
{
	if (!present)
		await_quiet_cm();
	if (cable_is_seen_by_netlink())
		change_addresses(present, "192.0.2", 1);
	else
		sim("address %s sim0:1 " SIM_ADDRESS, present ? "add" : "del");
	spin_until(has_gid(cable_address_gid()) == present);
}

/* Linux gives a new address the lowest slot that is free, so a gap among new ones is held. */
long cable_held_slots(void)
{
	const union ibv_gid none = { 0 };
	const union ibv_gid first_probe = { .raw = { [10] = 0xff, 0xff, 198, 51, 100, 1 } };
	int gaps;

	if (is_simulated())
		return sim("count held-gids");
	change_addresses(true, "198.51.100", PROBED_SLOTS);
	spin_until(!count_slots(none, PROBED_SLOTS, PROBED_SLOTS));
	gaps = count_slots(none, 0, PROBED_SLOTS);
	change_addresses(false, "198.51.100", PROBED_SLOTS);
	spin_until(!has_gid(first_probe));
	return gaps;
}
