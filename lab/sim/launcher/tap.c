/* SPDX-License-Identifier: BSD-2-Clause */
#include "launcher/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/ethernet.h"
#include "core/port.h"
#include "core/transport.h"
#include "launcher/netdev.h"

enum {
	/* From each side in one turn, so that a flood does not keep the lock. */
	BATCH = 64
};

static int taps[SIM_MAX_DEVICES][SIM_MAX_PORTS][SIM_SIDES];

static int *taps_of(const struct sim_port *port)
{
	return taps[port->device][port->number - 1];
}

/* With no offloads asked for, the kernel hands over whole frames, with their sums filled in. */
static int open_tap(const char *name)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI };
	int fd, ret;

	if (!*name || strlen(name) >= sizeof(request.ifr_name))
		return -EINVAL;
	memcpy(request.ifr_name, name, strlen(name));
	fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return -errno;
	if (!ioctl(fd, TUNSETIFF, &request))
		return fd;
	ret = -errno;
	close(fd);
	return ret;
}

int sim_tap_attach(struct sim_port *port, const char *interface, const char *wire)
{
	const char *const names[SIM_SIDES] = { [SIM_KERNEL] = interface, [SIM_WIRE] = wire };
	int *fds = taps_of(port);

	if (sim_port_link(port) == SIM_INFINIBAND || port->follows_host)
		return -EINVAL;
	for (enum sim_side side = 0; side < SIM_SIDES; side++) {
		fds[side] = open_tap(names[side]);
		if (fds[side] < 0)
			return fds[side];
	}
	return sim_outbox_open(port) ? sim_netdev_back(port, interface) : -ENOMEM;
}

static void empty_outbox(struct sim_port *port)
{
	const struct sim_frame *frame;

	while ((frame = sim_outbox_take(port))) {
		/* A device that is down gives EIO, and loses the frame as a cable would. */
		if (write(taps_of(port)[frame->side], frame->bytes, frame->len) < 0 && errno != EIO)
			sim_log("sim%u: port %u: cannot write a frame: error -%d", port->device,
				port->number, errno);
	}
}

static void take_in(struct sim_port *port, enum sim_side side)
{
	struct sim_qp *failed = NULL;
	struct sim_frame frame;

	for (int i = 0; i < BATCH; i++) {
		ssize_t len = read(taps_of(port)[side], frame.bytes, sizeof(frame.bytes));

		if (len <= 0)
			return;
		frame.len = len;
		if (side == SIM_KERNEL)
			sim_frame_from_kernel(port, &frame);
		else
			failed = sim_frame_from_wire(port, &frame);
		if (failed)
			sim_qp_fail(failed);
		empty_outbox(port);
	}
}

void sim_tap_carry(void)
{
	struct sim_port *port;

	sim_for_each_port(port) {
		if (!port->outbox.depth)
			continue;
		empty_outbox(port);
		take_in(port, SIM_KERNEL);
		take_in(port, SIM_WIRE);
	}
}
