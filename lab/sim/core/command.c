/* SPDX-License-Identifier: BSD-2-Clause */
#include <errno.h>
#include <net/ethernet.h>
#include <netinet/ether.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "control.h"
#include "core/address.h"
#include "core/cm.h"
#include "core/hotplug.h"
#include "core/port.h"
#include "core/release.h"
#include "core/transport.h"

enum {
	MAX_WORDS = 7,
	LAST_UNICAST_LID = 0xbfff
};

/* Each gets the words after its name; those that are missing are empty. */
typedef long command_function(const char *const *words);

/* A number that is not negative, or -EINVAL. */
static long number(const char *word)
{
	char *end;
	long value = strtol(word, &end, 0);

	return *word && !*end && value >= 0 ? value : -EINVAL;
}

/* 1 for the first choice, 0 for the second, or -EINVAL. */
static int choice(const char *word, const char *first, const char *second)
{
	if (!strcmp(word, first))
		return 1;
	return strcmp(word, second) ? -EINVAL : 0;
}

/* One that follows a real interface is changed there, so that netlink tells the same story. */
static struct sim_port *own_port(const char *name)
{
	struct sim_port *port = sim_port_named(name);

	return port && !port->follows_host ? port : NULL;
}

static long set_link(const char *const *words, void (*set)(struct sim_port *port, bool up))
{
	struct sim_port *port = own_port(words[0]);
	int up = choice(words[1], "up", "down");

	if (!port || up < 0)
		return -EINVAL;
	set(port, up);
	return 0;
}

static long set_carrier(const char *const *words)
{
	return set_link(words, sim_port_set_carrier);
}

static long set_admin(const char *const *words)
{
	return set_link(words, sim_port_set_admin);
}

static long set_path(const char *const *words)
{
	struct sim_port *one = sim_port_named(words[0]), *other = sim_port_named(words[1]);
	int up = choice(words[2], "up", "down");

	if (!one || !other || up < 0)
		return -EINVAL;
	sim_port_set_path(one, other, up);
	return 0;
}

static long set_speed(const char *const *words)
{
	struct sim_port *port = sim_port_named(words[0]);
	long speed = number(words[1]);

	if (!port || speed < 1 || speed > INT32_MAX)
		return -EINVAL;
	port->speed = speed;
	return 0;
}

static long set_slowdown(const char *const *words)
{
	struct sim_port *port = sim_port_named(words[0]);
	long factor = number(words[1]);

	if (!port || factor < 1 || factor > 1024)
		return -EINVAL;
	port->slowdown = factor;
	return 0;
}

static long set_mac(const char *const *words)
{
	struct sim_port *port = own_port(words[0]);
	struct ether_addr mac;

	if (!port || !ether_aton_r(words[1], &mac))
		return -EINVAL;
	sim_port_set_mac(port, mac.ether_addr_octet);
	return 0;
}

static long move_address(struct sim_port *to, const union ibv_gid *address)
{
	struct sim_port *port;
	long ret;

	sim_for_each_port(port) {
		if (sim_port_has_address(port, address))
			sim_port_delete_address(port, address);
	}
	ret = sim_port_add_address(to, address);
	sim_cm_announce_move(address);
	return ret;
}

static long set_port_range(const char *const *words)
{
	return sim_cm_set_port_range(number(words[0]));
}

static long change_address(const char *const *words)
{
	struct sim_port *port = own_port(words[1]);
	int add = choice(words[0], "add", "del");
	union ibv_gid address;

	if (!port || !sim_address_parse(&address, words[2]))
		return -EINVAL;
	if (add < 0)
		return strcmp(words[0], "move") ? -EINVAL : move_address(port, &address);
	return (add ? sim_port_add_address : sim_port_delete_address)(port, &address);
}

static struct sim_port *infiniband_port(const char *name)
{
	struct sim_port *port = sim_port_named(name);

	return port && sim_port_link(port) == SIM_INFINIBAND ? port : NULL;
}

static long assign_lid(const char *const *words, void (*set)(struct sim_port *port, uint16_t lid))
{
	struct sim_port *port = infiniband_port(words[0]);
	long lid = number(words[1]);

	if (!port || lid < 1 || lid > LAST_UNICAST_LID)
		return -EINVAL;
	set(port, lid);
	return 0;
}

static long set_lid(const char *const *words)
{
	return assign_lid(words, sim_port_set_lid);
}

static long set_sm_lid(const char *const *words)
{
	return assign_lid(words, sim_port_set_sm_lid);
}

static long change_pkey(const char *const *words)
{
	struct sim_port *port = infiniband_port(words[1]);
	int add = choice(words[0], "add", "del");
	long pkey = number(words[2]);

	if (!port || add < 0 || pkey < 1 || pkey > UINT16_MAX)
		return -EINVAL;
	return (add ? sim_port_add_pkey : sim_port_delete_pkey)(port, pkey);
}

static long arm(uint64_t *countdown, const char *word)
{
	long count = number(word);

	if (count < 0)
		return count;
	*countdown = count;
	return 0;
}

static long lose_events(const char *const *words)
{
	return arm(&sim_world->faults.lose_events, words[0]);
}

static long repeat_events(const char *const *words)
{
	return arm(&sim_world->faults.repeat_events, words[0]);
}

/* False unless the word is KEY=N, with N from 1 to `most`. */
static bool read_amount(const char *word, const char *key, long most, uint32_t *amount)
{
	long value = strncmp(word, key, strlen(key)) ? 0 : number(word + strlen(key));

	if (value < 1 || value > most)
		return false;
	*amount = value;
	return true;
}

static bool read_break_word(const char *word, struct sim_break *how)
{
	static const char *const moments[] = {
		[SIM_BREAK_BEFORE] = "before",
		[SIM_BREAK_WITHIN] = "within",
		[SIM_BREAK_AFTER] = "after",
	};

	for (size_t i = 0; i < SIM_COUNT_OF(moments); i++) {
		if (!strcmp(word, moments[i])) {
			how->moment = i;
			return true;
		}
	}
	if (!strcmp(word, "both")) {
		how->both = true;
		return true;
	}
	return read_amount(word, "requests=", SIM_MAX_UNACKED, &how->requests) ||
	       read_amount(word, "packets=", SIM_PSN_MASK, &how->packets);
}

static long break_qp(const char *const *words)
{
	struct sim_break how = { .requests = 1, .packets = 1 };

	if (number(words[0]) < 0)
		return -EINVAL;
	for (size_t i = 1; i < MAX_WORDS - 1 && *words[i]; i++) {
		if (!read_break_word(words[i], &how))
			return -EINVAL;
	}
	sim_transport_end_break();
	sim_world->faults.how = how;
	return arm(&sim_world->faults.break_qp, words[0]);
}

static long break_now(const char *const *words)
{
	sim_transport_end_break();
	return 0;
}

static long break_again(const char *const *words)
{
	return arm(&sim_world->faults.break_again, words[0]);
}

static long break_handshake(const char *const *words)
{
	return arm(&sim_world->faults.break_handshake, words[0]);
}

static long hold_requests(const char *const *words)
{
	long ret = arm(&sim_world->faults.hold_requests, words[0]);

	sim_cm_retry();
	return ret;
}

static long corrupt(const char *const *words)
{
	long bit = *words[1] ? number(words[1]) : 0;

	if (bit < 0)
		return bit;
	sim_world->faults.corrupt_bit = bit;
	return arm(&sim_world->faults.corrupt, words[0]);
}

static long fail_call(const char *const *words)
{
	long error = *words[1] ? number(words[1]) : ENOMEM;

	if (error <= 0)
		return -EINVAL;
	sim_world->faults.fail_errno = (int)error;
	return arm(&sim_world->faults.fail_call, words[0]);
}

static long on_device(const char *name, int (*act)(struct sim_device *device))
{
	struct sim_device *device = sim_device_named(name);

	return device ? act(device) : -EINVAL;
}

static long fail_device(const char *const *words)
{
	return on_device(words[0], sim_device_fail);
}

static long fail_cqs(const char *const *words)
{
	return on_device(words[0], sim_device_fail_cqs);
}

static long fail_srqs(const char *const *words)
{
	return on_device(words[0], sim_device_fail_srqs);
}

static long remove_device(const char *const *words)
{
	return on_device(words[0], sim_device_remove);
}

static long add_device(const char *const *words)
{
	return on_device(words[0], sim_device_restore);
}

static long power_off(const char *const *words)
{
	struct sim_process *process;

	sim_for_each(SIM_PROCESS, process) {
		if (process->pid == number(words[0])) {
			process->powered_off = true;
			sim_world->any_powered_off = true;
			return 0;
		}
	}
	return -ESRCH;
}

/* The world is locked meanwhile, so the child cannot be stopped with the lock in its hands. */
static long stop_child(const char *const *words)
{
	pid_t child = (pid_t)number(words[0]);
	siginfo_t info;

	if (child <= 0 || waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT))
		return -ESRCH;
	return kill(child, SIGSTOP) || waitid(P_PID, child, &info, WSTOPPED | WEXITED | WNOWAIT)
		       ? -errno
		       : 0;
}

static const char *log_line(uint64_t nth)
{
	uint64_t kept = sim_world->log_count < SIM_LOG_LINES ? sim_world->log_count : SIM_LOG_LINES;

	return nth < kept ? sim_world->log[(sim_world->log_count - kept + nth) % SIM_LOG_LINES]
			  : NULL;
}

static long print_log(const char *const *words)
{
	const char *line;

	for (uint64_t nth = 0; (line = log_line(nth)); nth++)
		puts(line);
	return 0;
}

static long count_log_lines(const char *text)
{
	const char *line;
	long count = 0;

	for (uint64_t nth = 0; (line = log_line(nth)); nth++)
		count += strstr(line, text) != NULL;
	return count;
}

static long count_objects(const char *name)
{
	static const char *const names[SIM_PROCESS] = {
		[SIM_ID] = "ids",     [SIM_QP] = "qps",		  [SIM_AH] = "ahs",
		[SIM_SRQ] = "srqs",   [SIM_MR] = "mrs",		  [SIM_CQ] = "cqs",
		[SIM_PD] = "pds",     [SIM_CHANNEL] = "channels", [SIM_CONTEXT] = "contexts",
		[SIM_FLOW] = "flows",
	};
	bool all = !strcmp(name, "objects"), windows = !strcmp(name, "mws"), known = false;
	const struct sim_object *object;
	long count = 0;

	for (enum sim_kind kind = 0; kind < SIM_PROCESS; kind++) {
		if (!all && strcmp(names[kind], windows ? "mrs" : name) != 0)
			continue;
		known = true;
		sim_for_each(kind, object) {
			bool is_window =
				kind == SIM_MR && ((const struct sim_mr *)object)->window_type;

			count += !object->internal && (all || is_window == windows);
		}
	}
	return known ? count : -EINVAL;
}

static long count_held_gids(void)
{
	const struct sim_port *port;
	long count = 0;

	sim_for_each_port(port)
		count += sim_port_count_held_gids(port);
	return count;
}

/* -EINVAL if there is none of that name. */
static long attribute_of(const struct sim_qp *qp, const char *name)
{
	const struct ibv_qp_attr *attr = &qp->attr;

	if (!strcmp(name, "ece"))
		return qp->ece;
	if (!strcmp(name, "mtu"))
		return 128L << attr->path_mtu;
	if (!strcmp(name, "retry-count"))
		return attr->retry_cnt;
	if (!strcmp(name, "timeout"))
		return attr->timeout;
	if (!strcmp(name, "rnr-timer"))
		return attr->min_rnr_timer;
	if (!strcmp(name, "traffic-class"))
		return attr->ah_attr.grh.traffic_class;
	return strcmp(name, "service-level") ? -EINVAL : attr->ah_attr.sl;
}

static long count_deepest_srq(void)
{
	const struct sim_srq *srq;
	long most = 0;

	sim_for_each(SIM_SRQ, srq) {
		if (srq->queue.posted - srq->queue.taken > most)
			most = srq->queue.posted - srq->queue.taken;
	}
	return most;
}

static long count_qps_with(const char *name, long value)
{
	const struct sim_qp *qp;
	long count = 0;

	if (value < 0 || attribute_of(&(struct sim_qp){ 0 }, name) < 0)
		return -EINVAL;
	sim_for_each(SIM_QP, qp)
		count += qp->type == IBV_QPT_RC && qp->attr.qp_state == IBV_QPS_RTS &&
			 attribute_of(qp, name) == value;
	return count;
}

static bool is_open_to_peers(const struct sim_mr *mr)
{
	const struct sim_qp *qp;

	sim_for_each(SIM_QP, qp) {
		const struct sim_qp *peer = sim_get(SIM_QP, qp->attr.dest_qp_num);

		if (qp->pd == mr->pd && peer && peer->object.context != qp->object.context)
			return mr->access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
	}
	return false;
}

static long count_open_mrs(void)
{
	const struct sim_mr *mr;
	long count = 0;

	sim_for_each(SIM_MR, mr)
		count += is_open_to_peers(mr);
	return count;
}

static long count_cqs_on_vector(long vector)
{
	const struct sim_cq *cq;
	long count = 0;

	sim_for_each(SIM_CQ, cq)
		count += cq->channel && cq->vector == vector;
	return vector < 0 ? -EINVAL : count;
}

static long count_devices_with(const char *key, const char *value)
{
	char assignment[128];
	long count = 0;

	snprintf(assignment, sizeof(assignment), "%s=%s", key, value);
	for (unsigned int i = 0; i < sim_world->device_count; i++) {
		const struct sim_profile *profile = &sim_world->devices[i].profile;
		struct sim_profile changed = *profile;

		if (sim_profile_set(&changed, assignment))
			return -EINVAL;
		count += !memcmp(&changed, profile, sizeof(changed));
	}
	return count;
}

static long count_on_port(const char *name, const struct sim_port *port)
{
	const struct sim_id *id;
	long count = 0;

	if (!strcmp(name, "bytes"))
		return (long)port->bytes;
	sim_for_each(SIM_ID, id)
		count += id->state == SIM_ID_LISTENING && id->object.device == port->device &&
			 id->port == port->number;
	return strcmp(name, "listeners") ? -EINVAL : count;
}

static long count(const char *const *words)
{
	const struct sim_counts *counts = &sim_world->counts;
	const struct {
		const char *name;
		uint64_t value;
	} totals[] = {
		{ "refused-qps", counts->refused_qps },
		{ "broken-qps", counts->broken_qps },
		{ "broken-handshakes", counts->broken_handshakes },
		{ "posts", counts->posts },
		{ "doorbells", counts->doorbells },
		{ "wqe-blocks", counts->wqe_blocks },
		{ "send-cqes", counts->send_cqes },
		{ "scattered-cqes", counts->scattered_cqes },
		{ "bytes", counts->bytes },
		{ "reads", counts->reads },
		{ "registrations", counts->registrations },
		{ "window-allocations", counts->window_allocations },
		{ "device-opens", counts->device_opens },
		{ "path-queries", counts->path_queries },
		{ "requests", counts->requests },
		{ "calls", counts->calls },
		{ "failed-calls", counts->failed_calls },
		{ "port-queries", counts->port_queries },
		{ "device-queries", counts->device_queries },
		{ "gid-queries", counts->gid_queries },
		{ "pkey-queries", counts->pkey_queries },
		{ "sums-filled", counts->sums_filled },
		{ "sums-verified", counts->sums_verified },
		{ "frames-steered", counts->frames_steered },
		{ "corrupted", counts->corrupted },
	};

	if (sim_port_named(words[1]))
		return count_on_port(words[0], sim_port_named(words[1]));
	for (size_t i = 0; i < SIM_COUNT_OF(totals); i++) {
		if (!strcmp(words[0], totals[i].name))
			return (long)totals[i].value;
	}
	if (!strcmp(words[0], "devices-with"))
		return count_devices_with(words[1], words[2]);
	if (!strcmp(words[0], "open-mrs"))
		return count_open_mrs();
	if (!strcmp(words[0], "deepest-srq"))
		return count_deepest_srq();
	if (!strcmp(words[0], "cqs-on-vector"))
		return count_cqs_on_vector(number(words[1]));
	if (!strcmp(words[0], "qps-with"))
		return count_qps_with(words[1], number(words[2]));
	return strcmp(words[0], "held-gids") ? count_objects(words[0]) : count_held_gids();
}

static long run(const char *command)
{
	static const char count_log[] = "count log ";
	static const struct {
		const char *name;
		command_function *function;
	} commands[] = {
		{ "carrier", set_carrier },
		{ "admin", set_admin },
		{ "path", set_path },
		{ "speed", set_speed },
		{ "slow", set_slowdown },
		{ "mac", set_mac },
		{ "address", change_address },
		{ "port-range", set_port_range },
		{ "lid", set_lid },
		{ "sm-lid", set_sm_lid },
		{ "pkey", change_pkey },
		{ "lose-events", lose_events },
		{ "repeat-events", repeat_events },
		{ "break-qp", break_qp },
		{ "break-now", break_now },
		{ "break-again", break_again },
		{ "break-handshake", break_handshake },
		{ "hold-requests", hold_requests },
		{ "corrupt", corrupt },
		{ "fail-call", fail_call },
		{ "fatal", fail_device },
		{ "cq-error", fail_cqs },
		{ "srq-error", fail_srqs },
		{ "remove", remove_device },
		{ "add", add_device },
		{ "power-off", power_off },
		{ "stop", stop_child },
		{ "count", count },
		{ "log", print_log },
	};
	const char *words[MAX_WORDS];
	char copy[256], *rest;

	if (!strncmp(command, count_log, strlen(count_log)))
		return count_log_lines(command + strlen(count_log));
	snprintf(copy, sizeof(copy), "%s", command);
	for (size_t i = 0; i < MAX_WORDS; i++) {
		const char *word = strtok_r(i ? NULL : copy, " ", &rest);

		words[i] = word ? word : "";
	}
	for (size_t i = 0; i < SIM_COUNT_OF(commands); i++) {
		if (!strcmp(words[0], commands[i].name))
			return commands[i].function(words + 1);
	}
	return -EINVAL;
}

long keel_sim_control(const char *command)
{
	long result;

	if (!sim_world_attach())
		return -ENODEV;
	sim_lock();
	sim_release_the_dead();
	result = run(command);
	sim_unlock();
	return result;
}
