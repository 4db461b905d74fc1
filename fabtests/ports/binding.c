/* SPDX-License-Identifier: BSD-2-Clause */
/* A change of the GID table in the moment after an id has been bound. */
#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include "../common/traffic.h"
#include "watch.h"

static _Thread_local unsigned int binds_to_go;
static enum mac next_mac = OTHER_MAC;

/* The provider finds this before librdmacm's. */
int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	__typeof__(&rdma_bind_addr) real = dlvsym(RTLD_NEXT, "rdma_bind_addr", "RDMACM_1.0");
	int ret;

	require(real);
	ret = real(id, addr);
	/* The link-local address is in the one slot that the new MAC needs. */
	if (!ret && addr->sa_family == AF_INET && binds_to_go && !--binds_to_go) {
		cable_set_mac(next_mac);
		next_mac = next_mac == OTHER_MAC ? FIRST_MAC : OTHER_MAC;
	}
	return ret;
}

TEST(address, a_listener_whose_gid_moves_as_it_is_bound_leaks_no_slot)
{
	/* The first of a process binds more often than the later ones. */
	listener_open(&(struct config){ .type = FI_EP_MSG });
	for (unsigned int nth = 1;; nth++) {
		struct listener *listener;

		in_case("bind %u", nth);
		binds_to_go = nth;
		listener = listener_open(&(struct config){ .type = FI_EP_MSG });
		if (binds_to_go) {
			binds_to_go = 0;
			require(nth > 1);
			return;
		}
		spin_until(!cable_held_slots());
		pair_warm(connect_when_listening(listener));
	}
}
