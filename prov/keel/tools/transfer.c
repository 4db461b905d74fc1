/* SPDX-License-Identifier: BSD-2-Clause */
#include "transfer.h"

#include <limits.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "pattern.h"
#include "resources.h"
#include "util.h"

/* Two endpoints, so that the data has to cross a connection. */
struct loop {
	struct resources resources;
	struct fid_ep *sender, *receiver;
	fi_addr_t receiver_addr;
	uint8_t *sent, *received;
	int64_t deadline;
	bool permits_shm;
	struct transfer_result *result;
	struct failure *failure;
};

static bool introduce(struct loop *loop)
{
	struct sockaddr_storage name;
	size_t length = sizeof(name);

	if (!succeeds(loop->failure, "fi_getname",
		      fi_getname(&loop->receiver->fid, &name, &length)))
		return false;
	return fi_av_insert(loop->resources.av, &name, 1, &loop->receiver_addr, 0, NULL) == 1 ||
	       fail(loop->failure, "fi_av_insert", FI_EINVAL, "the endpoint's own name is refused");
}

static bool open_loop(struct loop *loop, const struct transfer *transfer)
{
	loop->sent = malloc(TRANSFER_LARGE);
	loop->received = malloc(TRANSFER_LARGE);
	if (!loop->sent || !loop->received)
		return fail(loop->failure, "malloc", FI_ENOMEM, fi_strerror(FI_ENOMEM));
	return resources_open(&loop->resources, transfer->device, transfer->address,
			      loop->failure) &&
	       resources_open_ep(&loop->resources, loop->permits_shm, &loop->sender,
				 loop->failure) &&
	       resources_open_ep(&loop->resources, loop->permits_shm, &loop->receiver,
				 loop->failure) &&
	       introduce(loop);
}

static void close_loop(struct loop *loop)
{
	if (loop->receiver)
		fi_close(&loop->receiver->fid);
	if (loop->sender)
		fi_close(&loop->sender->fid);
	resources_close(&loop->resources);
	free(loop->received);
	free(loop->sent);
}

static bool complete(struct loop *loop, const char *what, struct fi_cq_msg_entry *entry)
{
	ssize_t ret;

	do {
		int64_t left = loop->deadline - now_ms();

		if (left <= 0)
			return fail(loop->failure, what, FI_ETIMEDOUT,
				    "it did not complete in time");
		ret = fi_cq_sread(loop->resources.cq, entry, 1, NULL,
				  left < INT_MAX ? (int)left : INT_MAX);
	} while (ret == -FI_EAGAIN || ret == -FI_EINTR);
	if (ret == -FI_EAVAIL)
		return fail_with_cq_error(loop->failure, what, loop->resources.cq);
	return succeeds(loop->failure, "fi_cq_sread", ret);
}

static bool exchange(struct loop *loop, size_t size)
{
	struct fi_cq_msg_entry entry;
	size_t arrived = 0;
	char what[64];

	snprintf(what, sizeof(what), "a message of %zu bytes", size);
	pattern_fill(loop->sent, size, size);
	pattern_fill_inverse(loop->received, size, size);
	if (!succeeds(loop->failure, "fi_recv",
		      fi_recv(loop->receiver, loop->received, size, NULL, FI_ADDR_UNSPEC, NULL)) ||
	    !succeeds(loop->failure, "fi_send",
		      fi_send(loop->sender, loop->sent, size, NULL, loop->receiver_addr, NULL)))
		return false;
	for (int i = 0; i < 2; i++) {
		if (!complete(loop, what, &entry))
			return false;
		if (entry.flags & FI_RECV)
			arrived = entry.len;
	}
	if (arrived != size || !pattern_holds(loop->received, size, size))
		return fail(loop->failure, what, FI_EIO, "it arrived with other contents");
	return true;
}

static bool find_path(struct loop *loop)
{
	struct fi_keel_domain_totals domain;
	struct fi_keel_peer_totals peers;

	if (!succeeds(loop->failure, "fi_get_val",
		      fi_get_val(&loop->resources.domain->fid, FI_KEEL_DOMAIN_TOTALS, &domain)) ||
	    !succeeds(loop->failure, "fi_get_val",
		      fi_get_val(&loop->sender->fid, FI_KEEL_PEER_TOTALS, &peers)))
		return false;
	if (!loop->permits_shm && domain.bytes_local)
		return fail(loop->failure, "the adapter was not tested", FI_EOTHER,
			    "shared memory carried the messages");
	/* A connection that is not local has a QP. */
	if (domain.bytes_local >= TRANSFER_SMALL + TRANSFER_LARGE && peers.local == peers.connected)
		loop->result->path = TRANSFER_BY_SHM;
	return true;
}

static bool run_loop(struct loop *loop)
{
	if (loop->permits_shm && !ep_permits_shm(loop->sender)) {
		loop->result->path = TRANSFER_SHM_IS_OFF;
		return true;
	}
	return exchange(loop, TRANSFER_SMALL) && exchange(loop, TRANSFER_LARGE) && find_path(loop);
}

bool transfer_try(const struct transfer *transfer, struct transfer_result *result)
{
	struct loop loop = { .deadline = now_ms() + transfer->timeout_ms,
			     .permits_shm = transfer->permits_shm,
			     .result = result,
			     .failure = &result->failure };
	bool passed;

	*result = (struct transfer_result){ .path = TRANSFER_BY_ADAPTER };
	passed = open_loop(&loop, transfer) && run_loop(&loop);
	close_loop(&loop);
	return passed;
}
