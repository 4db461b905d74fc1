/* SPDX-License-Identifier: BSD-2-Clause */
#include "departures.h"

#define VENDOR_RXE 0xffffff
#define VENDOR_SIW 0x626d74

/* Only an IB_TEST asks. No outcome has this value. */
#define NOT_ON_IWARP (-1)

static const struct {
	int adapter, rxe, siw;
} outcomes[] = {
	/* rxe and siw free a slot when the work is done, not when a completion is polled. */
	[POST_BEHIND_UNPOLLED_SENDS] = { ENOMEM, 0, 0 },
	/* rxe never raises IBV_EVENT_QP_ACCESS_ERR. */
	[TARGET_HEARS_OF_VIOLATION] = { true, false, NOT_ON_IWARP },
	/* rxe takes any failure to copy into a receive for a malformed work request. */
	[SHORT_RECEIVE_AT_SENDER] = { IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR, IBV_WC_SUCCESS },
	[SHORT_RECEIVE_AT_RECEIVER] = { IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_QP_OP_ERR,
					IBV_WC_LOC_LEN_ERR },
	[BAD_RECEIVE_KEY_AT_RECEIVER] = { IBV_WC_LOC_PROT_ERR, IBV_WC_LOC_QP_OP_ERR, NOT_ON_IWARP },
	/* Neither sends it. rxe cites the specification (C10-93.1.1) for keeping quiet. */
	[DATAGRAM_ABOVE_MTU] = { IBV_WC_LOC_LEN_ERR, IBV_WC_SUCCESS, NOT_ON_IWARP },
	/* rxe checks only the range of the region under the window. */
	[WRITE_BEYOND_WINDOW] = { IBV_WC_REM_ACCESS_ERR, IBV_WC_SUCCESS, NOT_ON_IWARP },
	/* rxe fails the QP first, and then flushes the culprit with the rest. */
	[BAD_SOURCE_KEY] = { IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR, NOT_ON_IWARP },
	[BAD_BIND] = { IBV_WC_MW_BIND_ERR, IBV_WC_WR_FLUSH_ERR, NOT_ON_IWARP },
	/* Any unsuccessful completion should wake a CQ armed for solicited ones. */
	[FLUSH_IS_SOLICITED] = { true, false, NOT_ON_IWARP },
	/* rxe passes on the kernel's bit, which has another meaning in libibverbs. */
	[FLAG_OF_INVALIDATION] = { IBV_WC_WITH_INV, IBV_WC_IP_CSUM_OK, NOT_ON_IWARP },
	/* On iWARP a write completes when TCP has it. siw passes on no reason for a refusal. */
	[REFUSED_WRITE] = { IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR, IBV_WC_SUCCESS },
	[REFUSED_READ] = { IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR },
	[LAST_WQE_IS_REPORTED] = { true, true, false },
	/* siw makes its TCP connection within rdma_connect(). */
	[CONNECT_TO_NOBODY] = { 0, 0, ECONNREFUSED },
	[REJECTION_FAILS_QP] = { false, false, true },
	/* The kernel's iw_cm cannot take a request back. */
	[DESTROY_AWAITS_ANSWER] = { false, false, true },
	/* siw completes a send as it leaves, and a read when its answer has come. */
	[SEND_OVERTAKES_READ] = { false, false, true },
	[FENCED_READ_IS_TAKEN] = { true, true, false },
	/* siw takes the length from a segment that an earlier request has left behind. */
	[EMPTY_READ_IS_SAFE] = { true, true, false },
	[BARE_RECEIVE_IS_TAKEN] = { true, true, false },
	/* libsiw puts it in the queue, at which the kernel never looks again. */
	[LATE_WORK_IS_FLUSHED] = { true, true, false },
};

int outcome(enum departure departure)
{
	struct ibv_context *context = device_open(0);
	struct ibv_device_attr attr;

	must(ibv_query_device(context, &attr));
	must(ibv_close_device(context));
	if (attr.vendor_id == VENDOR_SIW)
		return outcomes[departure].siw;
	return attr.vendor_id == VENDOR_RXE ? outcomes[departure].rxe : outcomes[departure].adapter;
}

bool on_iwarp(void)
{
	struct ibv_context *context = device_open(0);
	bool iwarp = is_iwarp(context);

	must(ibv_close_device(context));
	return iwarp;
}

void skip_on_iwarp(void)
{
	if (on_iwarp())
		cr_skip_test("iWARP has no such rule");
}
