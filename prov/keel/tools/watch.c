/* SPDX-License-Identifier: BSD-2-Clause */
/* keelctl watch */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "entry.h"
#include "plugin.h"
#include "util.h"

enum {
	/* What a step returns in place of an exit code. */
	GO_ON = -1,
	EQ_SIZE = 4096,
};

struct watch {
	const struct options *options;
	struct fid_fabric *fabric;
	struct fid_eq *eq;
	int eq_fd;
	int64_t deadline; /* 0 for none */
	uint64_t printed, dropped;
};

static volatile sig_atomic_t stopping;
/* Wakes poll(), even if the signal came just before it, or to another thread. */
static int stop_fd;

static void stop(int number)
{
	const uint64_t one = 1;
	int saved = errno;

	stopping = 1;
	if (write(stop_fd, &one, sizeof(one)) < 0)
		errno = saved;
}

/* No SA_RESTART, so that a signal also ends a write to a pipe that nobody reads. */
static bool catch_signals(void)
{
	struct sigaction action = { .sa_handler = stop };

	stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (stop_fd < 0) {
		say("cannot make an eventfd: %s", strerror(errno));
		return false;
	}
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	return true;
}

static int give_up(const char *what, ssize_t ret)
{
	say("cannot %s: %s", what, fi_strerror((int)-ret));
	return STATUS_TROUBLE;
}

static int flush_line(void)
{
	int error;

	if (!fflush(stdout) && !ferror(stdout))
		return GO_ON;
	error = errno;
	/* Otherwise exit() would try the write again. */
	__fpurge(stdout);
	clearerr(stdout);
	return error == EPIPE || stopping ? STATUS_YES : give_up("write the output", -error);
}

static void admit_drops(struct watch *watch, uint64_t dropped)
{
	if (dropped <= watch->dropped)
		return;
	say("%" PRIu64 " entries were dropped, because the output was not read in time",
	    dropped - watch->dropped);
	watch->dropped = dropped;
}

static int print_entry(struct watch *watch, uint32_t event, const struct fi_keel_port_entry *entry)
{
	int status;

	admit_drops(watch, entry->head.dropped);
	if (watch->options->json)
		entry_print_json(event, entry);
	else
		entry_print_text(event, entry);
	status = flush_line();
	if (status == GO_ON && ++watch->printed == watch->options->count)
		return STATUS_YES;
	return status;
}

static int poll_timeout(const struct watch *watch)
{
	int64_t left = watch->deadline - now_ms();

	if (!watch->deadline)
		return -1;
	if (left > INT_MAX)
		return INT_MAX;
	return left > 0 ? (int)left : 0;
}

static int await_entry(struct watch *watch)
{
	/* Even with no events requested, poll() reports when stdout's reader has gone. */
	struct pollfd fds[] = {
		{ .fd = STDOUT_FILENO },
		{ .fd = watch->eq_fd, .events = POLLIN },
		{ .fd = stop_fd, .events = POLLIN },
	};
	struct fid *fid = &watch->eq->fid;
	uint64_t dropped;
	int ret = fi_trywait(watch->fabric, &fid, 1);

	if (ret)
		return ret == -FI_EAGAIN ? GO_ON : give_up("wait for the EQ", ret);
	/* No later entry may come to tell of them. */
	if (!fi_get_val(fid, FI_KEEL_EQ_DROPPED, &dropped))
		admit_drops(watch, dropped);
	if (poll(fds, COUNT_OF(fds), poll_timeout(watch)) < 0 && errno != EINTR)
		return give_up("wait for the EQ", -errno);
	return fds[0].revents ? STATUS_YES : GO_ON;
}

static int step(struct watch *watch)
{
	union {
		struct fi_keel_port_entry port;
		char room[FI_KEEL_ENTRY_MAX];
	} entry;
	uint32_t event;
	ssize_t ret;

	if (stopping)
		return STATUS_YES;
	if (!poll_timeout(watch)) {
		if (!watch->options->count)
			return STATUS_YES;
		say("the time ran out after %" PRIu64 " of %" PRIu64 " entries", watch->printed,
		    watch->options->count);
		return STATUS_NO;
	}
	ret = fi_eq_read(watch->eq, &event, &entry, sizeof(entry), 0);
	if (ret == -FI_EAGAIN)
		return await_entry(watch);
	if (ret < 0)
		return give_up("read the EQ", ret);
	/* An entry of any other kind may have another layout. */
	if (event < FI_KEEL_PORT_DOWN || event > FI_KEEL_DEVICE_REMOVED)
		return GO_ON;
	return print_entry(watch, event, &entry.port);
}

static int follow(struct watch *watch)
{
	uint64_t mask = FI_KEEL_SUB_PORTS;
	int ret = fi_control(&watch->eq->fid, FI_GETWAIT, &watch->eq_fd);

	if (ret)
		return give_up("get the EQ's descriptor", ret);
	ret = fi_set_val(&watch->eq->fid, FI_KEEL_EQ_SUBSCRIBE, &mask);
	if (ret)
		return give_up("subscribe", ret);
	say("subscribed; watching every port and device");
	if (watch->options->timeout_ms)
		watch->deadline = now_ms() + watch->options->timeout_ms;
	do {
		ret = step(watch);
	} while (ret == GO_ON);
	return ret;
}

int run_watch(const struct options *options)
{
	struct fi_eq_attr attr = { .size = EQ_SIZE, .wait_obj = FI_WAIT_FD };
	struct watch watch = { .options = options };
	int ret, status;

	if (!catch_signals() || !plugin_open_any(&watch.fabric))
		return STATUS_TROUBLE;
	ret = fi_eq_open(watch.fabric, &attr, &watch.eq, NULL);
	if (ret) {
		status = give_up("open an EQ", ret);
	} else {
		status = follow(&watch);
		fi_close(&watch.eq->fid);
	}
	fi_close(&watch.fabric->fid);
	return status;
}
