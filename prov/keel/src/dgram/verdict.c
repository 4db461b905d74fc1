/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/verdict.h"

#include <string.h>

#include "nic/cause.h"
#include "util/clock.h"
#include "util/log.h"

static int count_verdict(struct fi_keel_dgram_totals *totals, enum fi_keel_verdict verdict)
{
	switch (verdict) {
	case FI_KEEL_VERIFIED_BY_ADAPTER:
		totals->verified_by_adapter++;
		return KEEL_CAUSE_NONE;
	case FI_KEEL_VERIFIED_IN_SOFTWARE:
		totals->verified_in_software++;
		return KEEL_CAUSE_NONE;
	case FI_KEEL_NO_SUM_SENT:
		totals->no_sum_sent++;
		return KEEL_CAUSE_NONE;
	case FI_KEEL_BAD_IP_HEADER:
		totals->bad_ip_header++;
		return KEEL_CAUSE_BAD_IP_HEADER;
	default:
		totals->bad_udp_sum++;
		return KEEL_CAUSE_BAD_UDP_SUM;
	}
}

int keel_verdict_count(struct keel_dgram *dgram, const struct keel_frame *frame)
{
	struct fi_keel_dgram_totals *totals = &dgram->totals;
	int cause;

	if (unlikely(frame->status != KEEL_FRAME_CHECKED)) {
		totals->truncated += frame->status == KEEL_FRAME_TRUNCATED;
		totals->fragments += frame->status == KEEL_FRAME_FRAGMENT;
		totals->foreign += frame->status == KEEL_FRAME_FOREIGN;
		return KEEL_CAUSE_NONE;
	}
	totals->wrong_length += frame->wrong_length;
	totals->ip_options += frame->has_options;
	cause = count_verdict(totals, frame->verdict);
	if (unlikely(cause) && totals->bad_ip_header + totals->bad_udp_sum == 1)
		keel_warn(EP_DATA, "%s: %s; later ones are only counted, in FI_KEEL_DGRAM_TOTALS",
			  keel_addr_text(&dgram->addr).text, keel_cause_text(cause));
	return cause;
}

void keel_verdict_announce(struct keel_dgram *dgram, const struct keel_frame *frame,
			   const struct keel_dgram_sender *sender, void *context, int cause)
{
	struct fi_keel_csum_entry entry = {
		.head = { .eq = { .fid = &dgram->ep.fid.fid, .context = context },
			  .size = sizeof(entry),
			  .time = keel_wall_clock() },
		.verdict = frame->verdict,
		.len = frame->len,
		.source = sender->handle,
	};

	memcpy(&entry.source_addr, &sender->addr, sizeof(sender->addr));
	keel_eq_notify(dgram->ep.eq, keel_verdict_event(cause), &entry.head);
}
