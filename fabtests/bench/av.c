/* SPDX-License-Identifier: BSD-2-Clause */
/* What an address costs in the AV of an enabled endpoint. Nothing is sent to any of them. */
#include <netinet/in.h>

#include "fabric.h"

enum {
	BATCH = 1000,
	PORTS = 100
};

/* 198.18.0.0/15 is set aside for benchmarks. */
#define FIRST_HOST 0xc6120000U
#define MOST_ADDRESSES ((1UL << 17) * PORTS)

static void insert(struct fid_av *av, unsigned long from, unsigned long to)
{
	struct sockaddr_in batch[BATCH];

	while (from < to) {
		int count = 0;

		for (; count < BATCH && from < to; from++)
			batch[count++] = (struct sockaddr_in){
				.sin_family = AF_INET,
				.sin_port = htons(1 + from % PORTS),
				.sin_addr.s_addr = htonl(FIRST_HOST + from / PORTS),
			};
		FABRIC(fi_av_insert(av, batch, count, NULL, 0, NULL) - count);
	}
}

void measure_av(void)
{
	struct host host = fabric_open_host(fabric_getinfo(FI_EP_RDM));
	unsigned long all = options.crowd, tenth = all / 10;
	struct fabric_port *port = fabric_open_rdm(&host, &(struct name){ 0 });
	double resident = status_kib("VmRSS:"), start, middle, end;
	long qps = simulator_count("qps");

	if (host.info->addr_format != FI_SOCKADDR_IN || !tenth || all > MOST_ADDRESSES)
		die("av needs an IPv4 address, and a --crowd from 10 to %lu", MOST_ADDRESSES);
	start = seconds_now();
	insert(port->av, 0, tenth);
	middle = seconds_now();
	insert(port->av, tenth, all);
	end = seconds_now();
	port_poll(&port->port);
	report("av-time", tenth, (middle - start) / (double)tenth * 1e9);
	report("av-time", all, (end - start) / (double)all * 1e9);
	report("av-bytes", 0, (status_kib("VmRSS:") - resident) * KIB / (double)all);
	if (qps >= 0)
		report("av-connections", 0, (double)(simulator_count("qps") - qps));
}
