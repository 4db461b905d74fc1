/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rma_event.h"

#include <stdlib.h>

void keel_rma_event_count(struct keel_ep *ep, struct keel_mr *const *regions, size_t count,
			  uint64_t rights, int cause)
{
	void (*add_one)(struct keel_cntr *) = cause ? keel_cntr_count_error : keel_cntr_count;
	struct keel_cntr *counted[2 * KEEL_IOV_LIMIT];
	size_t counted_count = 0;

	for (size_t i = 0; i < 2 * count; i++) {
		const struct keel_mr *region = regions[i / 2];
		bool written = i % 2;
		struct keel_cntr *cntr;
		size_t earlier = 0;

		if (!region || !(rights & (written ? FI_REMOTE_WRITE : FI_REMOTE_READ)))
			continue;
		cntr = written ? region->write_cntr : region->read_cntr;
		while (earlier < counted_count && counted[earlier] != cntr)
			earlier++;
		if (earlier == counted_count) {
			counted[counted_count++] = cntr;
			add_one(cntr);
		}
	}
	add_one(rights & FI_REMOTE_READ ? ep->remote_read_cntr : ep->remote_write_cntr);
}

struct early_data {
	struct keel_list node;
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
};

static KEEL_NOINLINE void keep_early_data(struct keel_remote *remote,
					  const struct fi_cq_tagged_entry *entry)
{
	struct early_data *early = malloc(sizeof(*early));

	if (!early) {
		keel_link_end(&remote->link, KEEL_CAUSE_NO_MEMORY);
		return;
	}
	*early = (struct early_data){ .entry = *entry, .source = remote->source->addr };
	keel_list_append(&remote->engine->early_data, &early->node);
}

void keel_rma_event_flush_early_data(struct keel_engine *engine)
{
	struct early_data *early, *next;

	keel_list_for_each_safe(early, next, &engine->early_data, node) {
		if (engine->ep->rx.cq)
			keel_cq_write(engine->ep->rx.cq, &early->entry, early->source);
		free(early);
	}
	keel_list_init(&engine->early_data);
	engine->awaits_rx_cq = false;
}

void keel_rma_event_report_data(struct keel_remote *remote, const struct keel_header *header,
				size_t len, uint64_t flags)
{
	const struct fi_cq_tagged_entry entry = { .flags = flags | FI_REMOTE_CQ_DATA,
						  .len = len,
						  .data = keel_header_data(header) };
	struct keel_cq *cq = remote->engine->ep->rx.cq;

	if (!(header->flags & KEEL_HEADER_DATA))
		return;
	if (unlikely(remote->engine->awaits_rx_cq))
		keep_early_data(remote, &entry);
	else if (cq)
		keel_cq_write(cq, &entry, remote->source->addr);
}
