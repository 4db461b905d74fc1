/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric's objects, for any provider, asked for as an MPI library would. Any error is fatal. */
#ifndef BENCH_FABRIC_H
#define BENCH_FABRIC_H

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "port.h"

#define FABRIC(call) fabric_check((ssize_t)(call), #call)

struct host {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
};

struct fabric_port {
	struct port port;
	struct host host;
	struct fid_ep *ep;
	struct fid_cq *cq;
	struct fid_av *av;
	size_t inject_size;
	struct fi_context2 *contexts;
	uint16_t next_context;
	void *desc; /* of the port's buffers, once they are registered */

	/* For FI_EP_RDM. */
	fi_addr_t peer;
	uint64_t remote_key;

	struct fid_ep *rx_context; /* `ep` is then the transmit context */

	/* For FI_EP_MSG. */
	struct fid_eq *eq;
	bool connected;
};

__attribute__((noreturn)) void fabric_fail(ssize_t error, const char *call);

static inline ssize_t fabric_check(ssize_t result, const char *call)
{
	if (__builtin_expect(result < 0, 0))
		fabric_fail(result, call);
	return result;
}

static inline struct fabric_port *fabric_port_of(struct port *port)
{
	return (struct fabric_port *)port;
}

/* One that is not in use, as long as no operation outlasts 65,535 later ones. */
static inline void *fabric_context(struct fabric_port *port)
{
	return &port->contexts[port->next_context++];
}

struct fi_info *fabric_getinfo(enum fi_ep_type type);
struct host fabric_open_host(struct fi_info *info);
/* An enabled FI_EP_RDM endpoint, with a CQ and an AV of its own, and no buffers. */
struct fabric_port *fabric_open_rdm(const struct host *host, struct name *name);

#endif
