/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Prints a line whenever an RDMA port goes down or comes up, until it is killed.
 *
 *	cc -I PREFIX/include watch_ports.c -o watch_ports -lfabric
 *	FI_PROVIDER_PATH=PREFIX/lib/libfabric ./watch_ports
 */
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_keel.h>
#include <stdio.h>
#include <stdlib.h>

static void check(const char *call, ssize_t ret)
{
	if (ret < 0) {
		fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-ret));
		exit(EXIT_FAILURE);
	}
}

int main(void)
{
	/* This fabric needs no port to be up. One from fi_getinfo() serves as well. */
	struct fi_fabric_attr fabric_attr = {
		.name = "",
		.prov_name = "keel",
		.api_version = FI_VERSION(1, 17),
	};
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };
	uint64_t mask = FI_KEEL_SUB(FI_KEEL_PORT_DOWN) | FI_KEEL_SUB(FI_KEEL_PORT_UP);
	struct fid_fabric *fabric;
	struct fid_eq *eq;

	check("fi_fabric", fi_fabric(&fabric_attr, &fabric, NULL));
	check("fi_eq_open", fi_eq_open(fabric, &eq_attr, &eq, NULL));
	check("fi_set_val", fi_set_val(&eq->fid, FI_KEEL_EQ_SUBSCRIBE, &mask));
	fputs("subscribed\n", stderr);

	for (;;) {
		/* A later keel may make the entry longer, up to FI_KEEL_ENTRY_MAX. */
		union {
			struct fi_keel_port_entry port;
			char room[FI_KEEL_ENTRY_MAX];
		} entry;
		uint32_t event;
		ssize_t ret = fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0);

		if (ret == -FI_EAGAIN || ret == -FI_EINTR)
			continue;
		check("fi_eq_sread", ret);
		printf("%s port %u is %s\n", entry.port.device, entry.port.port,
		       event == FI_KEEL_PORT_UP ? "up" : "down");
		fflush(stdout);
	}
}
