/* SPDX-License-Identifier: BSD-2-Clause */
#include "owned.h"

#include <rdma/fi_eq.h>
#include <stdlib.h>

struct item {
	struct item *next;
	void *object;
};

/* Stacks, which are emptied in this order. Memory outlives whatever may still write to it. */
enum pile {
	ENDPOINTS,
	REGIONS,
	QUEUES,
	OTHER_FIDS,
	INFOS,
	MEMORY,
	PILES
};

static struct item *piles[PILES];

static void *push(enum pile pile, void *object)
{
	struct item *item = malloc(sizeof(*item));

	require(item && object);
	*item = (struct item){ .next = piles[pile], .object = object };
	piles[pile] = item;
	return object;
}

static void *pop(struct item **link)
{
	struct item *item = *link;
	void *object = item->object;

	*link = item->next;
	free(item);
	return object;
}

static enum pile pile_of(const struct fid *fid)
{
	switch (fid->fclass) {
	case FI_CLASS_EP:
	case FI_CLASS_SEP:
	case FI_CLASS_TX_CTX:
	case FI_CLASS_RX_CTX:
	case FI_CLASS_STX_CTX:
	case FI_CLASS_SRX_CTX:
		return ENDPOINTS;
	case FI_CLASS_MR:
		return REGIONS;
	case FI_CLASS_CQ:
		return QUEUES;
	default:
		return OTHER_FIDS;
	}
}

void own(struct fid *fid)
{
	push(pile_of(fid), fid);
}

struct fi_info *own_info(struct fi_info *info)
{
	return push(INFOS, info);
}

void *scratch(size_t len)
{
	return push(MEMORY, calloc(1, len));
}

int try_release(struct fid *fid)
{
	struct item **link = &piles[pile_of(fid)];

	while (*link && (*link)->object != fid)
		link = &(*link)->next;
	require(*link);
	return fi_close(pop(link));
}

void release(struct fid *fid)
{
	must(try_release(fid));
}

void release_all(void)
{
	for (int pile = ENDPOINTS; pile <= OTHER_FIDS; pile++)
		while (piles[pile])
			must(fi_close(pop(&piles[pile])));
	while (piles[INFOS])
		fi_freeinfo(pop(&piles[INFOS]));
	while (piles[MEMORY])
		free(pop(&piles[MEMORY]));
}

void progress(void)
{
	for (struct item *item = piles[QUEUES]; item; item = item->next)
		fi_cq_read(item->object, NULL, 0);
}

void progress_events(void)
{
	for (struct item *item = piles[OTHER_FIDS]; item; item = item->next) {
		const struct fid *fid = item->object;
		uint64_t entry[64];
		uint32_t event;

		if (fid->fclass == FI_CLASS_EQ)
			fi_eq_read(item->object, &event, entry, sizeof(entry), FI_PEEK);
	}
}
