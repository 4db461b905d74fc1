/* SPDX-License-Identifier: BSD-2-Clause */
#include "transfer.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "names.h"
#include "plugin.h"
#include "util.h"

/* FI_OPT_SHARED_MEMORY_PERMITTED, which libfabric 1.17 lacks. */
#define OPT_SHARED_MEMORY_PERMITTED (FI_OPT_XPU_TRIGGER + 2)

/* Two endpoints, so that the data has to cross a connection. */
struct loop {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *sender, *receiver;
	fi_addr_t receiver_addr;
	uint8_t *sent, *received;
	int64_t deadline;
	bool permits_shm;
	struct transfer_result *result;
};

static bool fail(struct loop *loop, const char *what, int error, const char *reason)
{
	loop->result->error = error;
	snprintf(loop->result->text, sizeof(loop->result->text), "%s: %s", what, reason);
	return false;
}

static bool succeeds(struct loop *loop, const char *call, ssize_t ret)
{
	return ret >= 0 || fail(loop, call, (int)-ret, fi_strerror((int)-ret));
}

/* A plug-in that lacks the option has no shared memory. */
static bool forbid_shm(struct loop *loop, struct fid_ep *ep)
{
	int ret = fi_setopt(&ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED,
			    &(bool){ false }, sizeof(bool));

	return ret == -FI_ENOPROTOOPT || succeeds(loop, "fi_setopt", ret);
}

static bool is_shm_permitted(struct fid_ep *ep)
{
	bool permitted = false;

	return !fi_getopt(&ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED, &permitted,
			  &(size_t){ sizeof(permitted) }) &&
	       permitted;
}

static bool open_endpoint(struct loop *loop, struct fi_info *info, struct fid_ep **ep)
{
	return succeeds(loop, "fi_endpoint", fi_endpoint(loop->domain, info, ep, NULL)) &&
	       succeeds(loop, "fi_ep_bind", fi_ep_bind(*ep, &loop->av->fid, 0)) &&
	       succeeds(loop, "fi_ep_bind", fi_ep_bind(*ep, &loop->cq->fid, FI_SEND | FI_RECV)) &&
	       (loop->permits_shm || forbid_shm(loop, *ep)) &&
	       succeeds(loop, "fi_enable", fi_enable(*ep));
}

static bool introduce(struct loop *loop)
{
	struct sockaddr_storage name;
	size_t length = sizeof(name);

	if (!succeeds(loop, "fi_getname", fi_getname(&loop->receiver->fid, &name, &length)))
		return false;
	return fi_av_insert(loop->av, &name, 1, &loop->receiver_addr, 0, NULL) == 1 ||
	       fail(loop, "fi_av_insert", FI_EINVAL, "the endpoint's own name is refused");
}

static bool open_loop(struct loop *loop, struct fi_info *info)
{
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av = { .type = FI_AV_TABLE };

	loop->sent = malloc(TRANSFER_LARGE);
	loop->received = malloc(TRANSFER_LARGE);
	if (!loop->sent || !loop->received)
		return fail(loop, "malloc", FI_ENOMEM, fi_strerror(FI_ENOMEM));
	return succeeds(loop, "fi_fabric", fi_fabric(info->fabric_attr, &loop->fabric, NULL)) &&
	       succeeds(loop, "fi_domain", fi_domain(loop->fabric, info, &loop->domain, NULL)) &&
	       succeeds(loop, "fi_av_open", fi_av_open(loop->domain, &av, &loop->av, NULL)) &&
	       succeeds(loop, "fi_cq_open", fi_cq_open(loop->domain, &cq, &loop->cq, NULL)) &&
	       open_endpoint(loop, info, &loop->sender) &&
	       open_endpoint(loop, info, &loop->receiver) && introduce(loop);
}

static void close_loop(struct loop *loop)
{
	if (loop->receiver)
		fi_close(&loop->receiver->fid);
	if (loop->sender)
		fi_close(&loop->sender->fid);
	if (loop->cq)
		fi_close(&loop->cq->fid);
	if (loop->av)
		fi_close(&loop->av->fid);
	if (loop->domain)
		fi_close(&loop->domain->fid);
	if (loop->fabric)
		fi_close(&loop->fabric->fid);
	free(loop->received);
	free(loop->sent);
}

static bool fail_with_cq_error(struct loop *loop, const char *what)
{
	struct fi_cq_err_entry error = { 0 };
	char text[256];

	return succeeds(loop, "fi_cq_readerr", fi_cq_readerr(loop->cq, &error, 0)) &&
	       fail(loop, what, error.err,
		    fi_cq_strerror(loop->cq, error.prov_errno, error.err_data, text, sizeof(text)));
}

static bool complete(struct loop *loop, const char *what, struct fi_cq_msg_entry *entry)
{
	ssize_t ret;

	do {
		int64_t left = loop->deadline - now_ms();

		if (left <= 0)
			return fail(loop, what, FI_ETIMEDOUT, "it did not complete in time");
		ret = fi_cq_sread(loop->cq, entry, 1, NULL, left < INT_MAX ? (int)left : INT_MAX);
	} while (ret == -FI_EAGAIN || ret == -FI_EINTR);
	if (ret == -FI_EAVAIL)
		return fail_with_cq_error(loop, what);
	return succeeds(loop, "fi_cq_sread", ret);
}

/* No two pages are alike, so a piece in the wrong place shows; so does a byte left unwritten. */
static void fill(struct loop *loop, size_t size)
{
	uint32_t state = size;

	for (size_t i = 0; i < size; i++) {
		state = state * 1664525 + 1013904223;
		loop->sent[i] = state >> 24;
		loop->received[i] = ~loop->sent[i];
	}
}

static bool exchange(struct loop *loop, size_t size)
{
	struct fi_cq_msg_entry entry;
	size_t arrived = 0;
	char what[64];

	snprintf(what, sizeof(what), "a message of %zu bytes", size);
	fill(loop, size);
	if (!succeeds(loop, "fi_recv",
		      fi_recv(loop->receiver, loop->received, size, NULL, FI_ADDR_UNSPEC, NULL)) ||
	    !succeeds(loop, "fi_send",
		      fi_send(loop->sender, loop->sent, size, NULL, loop->receiver_addr, NULL)))
		return false;
	for (int i = 0; i < 2; i++) {
		if (!complete(loop, what, &entry))
			return false;
		if (entry.flags & FI_RECV)
			arrived = entry.len;
	}
	if (arrived != size || memcmp(loop->sent, loop->received, size) != 0)
		return fail(loop, what, FI_EIO, "it arrived with other contents");
	return true;
}

static bool find_path(struct loop *loop)
{
	struct fi_keel_domain_totals domain;
	struct fi_keel_peer_totals peers;

	if (!succeeds(loop, "fi_get_val",
		      fi_get_val(&loop->domain->fid, FI_KEEL_DOMAIN_TOTALS, &domain)) ||
	    !succeeds(loop, "fi_get_val",
		      fi_get_val(&loop->sender->fid, FI_KEEL_PEER_TOTALS, &peers)))
		return false;
	if (!loop->permits_shm && domain.bytes_local)
		return fail(loop, "the adapter was not tested", FI_EOTHER,
			    "shared memory carried the messages");
	/* A connection that is not local has a QP. */
	if (domain.bytes_local >= TRANSFER_SMALL + TRANSFER_LARGE && peers.local == peers.connected)
		loop->result->path = TRANSFER_BY_SHM;
	return true;
}

static bool run_loop(struct loop *loop)
{
	if (loop->permits_shm && !is_shm_permitted(loop->sender)) {
		loop->result->path = TRANSFER_SHM_IS_OFF;
		return true;
	}
	return exchange(loop, TRANSFER_SMALL) && exchange(loop, TRANSFER_LARGE) && find_path(loop);
}

bool transfer_try(const struct transfer *transfer, struct transfer_result *result)
{
	struct loop loop = { .deadline = now_ms() + transfer->timeout_ms,
			     .permits_shm = transfer->permits_shm,
			     .result = result };
	struct fi_info *offers = NULL;
	bool passed;

	*result = (struct transfer_result){ .path = TRANSFER_BY_ADAPTER };
	if (!succeeds(&loop, "fi_getinfo",
		      plugin_get_offers(transfer->device, transfer->address, &offers)))
		return false;
	passed = open_loop(&loop, offers) && run_loop(&loop);
	close_loop(&loop);
	fi_freeinfo(offers);
	return passed;
}

const char *transfer_remedy(const struct transfer_result *result)
{
	switch (result->error) {
	case FI_ENOMEM:
	case FI_EPERM:
		return "run again with FI_LOG_LEVEL=warn, which names the limit; most often it is "
		       "`ulimit -l`";
	case FI_ETIMEDOUT:
		return "allow more time with --timeout; if that does not help, see dmesg, and "
		       "run again with FI_LOG_LEVEL=info";
	default:
		return "see dmesg, and run again with FI_LOG_LEVEL=info for the cause";
	}
}
