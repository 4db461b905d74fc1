/* SPDX-License-Identifier: BSD-2-Clause */
#include "departures.h"

#define VENDOR_RXE 0xffffff

static const struct {
	int adapter, rxe;
} outcomes[] = {
	/* rxe frees a slot when the work is done, not when a completion is polled. */
	[POST_BEHIND_UNPOLLED_SENDS] = { ENOMEM, 0 },
	/* rxe never raises IBV_EVENT_QP_ACCESS_ERR. */
	[TARGET_HEARS_OF_VIOLATION] = { true, false },
	/* rxe takes any failure to copy into a receive for a malformed work request. */
	[SHORT_RECEIVE_AT_SENDER] = { IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR },
	[SHORT_RECEIVE_AT_RECEIVER] = { IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_QP_OP_ERR },
	[BAD_RECEIVE_KEY_AT_RECEIVER] = { IBV_WC_LOC_PROT_ERR, IBV_WC_LOC_QP_OP_ERR },
	/* Neither sends it. rxe cites the specification (C10-93.1.1) for keeping quiet. */
	[DATAGRAM_ABOVE_MTU] = { IBV_WC_LOC_LEN_ERR, IBV_WC_SUCCESS },
	/* rxe checks only the range of the region under the window. */
	[WRITE_BEYOND_WINDOW] = { IBV_WC_REM_ACCESS_ERR, IBV_WC_SUCCESS },
	/* rxe fails the QP first, and then flushes the culprit with the rest. */
	[BAD_SOURCE_KEY] = { IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR },
	[BAD_BIND] = { IBV_WC_MW_BIND_ERR, IBV_WC_WR_FLUSH_ERR },
	/* Any unsuccessful completion should wake a CQ armed for solicited ones. */
	[FLUSH_IS_SOLICITED] = { true, false },
	/* rxe passes on the kernel's bit, which has another meaning in libibverbs. */
	[FLAG_OF_INVALIDATION] = { IBV_WC_WITH_INV, IBV_WC_IP_CSUM_OK },
};

int outcome(const struct end *end, enum departure departure)
{
	struct ibv_device_attr attr;

	must(ibv_query_device(end->context, &attr));
	return attr.vendor_id == VENDOR_RXE ? outcomes[departure].rxe : outcomes[departure].adapter;
}
