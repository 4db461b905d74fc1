/* SPDX-License-Identifier: BSD-2-Clause */
#include "trap/probe.h"

#include <link.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "adapter/dma.h"
#include "adapter/doorbell.h"
#include "adapter/engine.h"
#include "adapter/report.h"
#include "adapter/wqe.h"
#include "connectx_probe.h"
#include "core/memory.h"

enum poster {
	ANYONE,
	LIBMLX5,
	PROGRAM
};

static struct keel_connectx_watcher watcher;
static uint8_t posters[CX_MAX_PAGES];
static _Atomic uintptr_t libmlx5_start, libmlx5_end;
static _Thread_local sim_ref ringing; /* the QP whose requests the watcher has been shown */

static int find_libmlx5(struct dl_phdr_info *object, size_t size, void *unused)
{
	if (!strstr(object->dlpi_name, "/libmlx5"))
		return 0;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
			libmlx5_start = object->dlpi_addr + segment->p_vaddr;
			libmlx5_end = libmlx5_start + segment->p_memsz;
		}
	}
	return 1;
}

void cx_probe_note_mapping(uint32_t page)
{
	const char *poster = getenv(KEEL_CONNECTX_POSTER);

	dl_iterate_phdr(find_libmlx5, NULL);
	if (!poster || !*poster)
		posters[page] = ANYONE;
	else
		posters[page] = strcmp(poster, "libmlx5") ? PROGRAM : LIBMLX5;
}

static bool is_loopback(const struct sim_qp *qp)
{
	const struct sim_qp *peer = sim_get(SIM_QP, qp->attr.dest_qp_num);

	return peer == qp ||
	       (peer && peer->object.context == qp->object.context && peer->pd != qp->pd);
}

/* False unless it is an RC QP that is connected to a peer. */
static bool find_unannounced(sim_ref ref, uint16_t *first, uint16_t *end)
{
	const struct sim_qp *qp;
	bool found;

	sim_lock();
	qp = cx_find_qp(ref);
	found = qp && qp->type == IBV_QPT_RC && !is_loopback(qp) && cx_read_send_record(qp, end);
	if (found)
		*first = cx_qp_of(ref)->sends.announced;
	sim_unlock();
	return found;
}

/* Returns the WQE's blocks, or 0 if it cannot be read. */
static uint16_t show_request(sim_ref ref, uint16_t index)
{
	union {
		struct sim_send send;
		char room[sizeof(struct sim_send) + SIM_MAX_SGE * sizeof(struct ibv_sge)];
	} decoded;
	struct sim_send *send = &decoded.send;
	const struct sim_qp *qp;
	struct cx_wqe wqe;
	bool valid;

	sim_lock();
	qp = cx_find_qp(ref);
	valid = qp && cx_wqe_read(&wqe, qp, index) && !cx_wqe_decode(&wqe, qp, send);
	if (valid && send->wr.num_sge &&
	    send->sge[0].lkey == sim_key_of(sim_get(SIM_MR, cx_qp_of(ref)->ring_mr)))
		send->wr.send_flags |= IBV_SEND_INLINE;
	sim_unlock();
	if (!valid)
		return 0;
	send->wr.sg_list = send->sge;
	watcher.request(ref, &send->wr);
	return wqe.blocks;
}

static void see_doorbell(uint32_t page, enum poster poster, sim_ref qp)
{
	uint16_t index, end, blocks = 1;

	if (!find_unannounced(qp, &index, &end))
		return;
	if (posters[page] && posters[page] != poster) {
		cx_report("QP %#x: %s has posted, against " KEEL_CONNECTX_POSTER, qp,
			  poster == LIBMLX5 ? "libmlx5" : "the program");
		abort();
	}
	if (poster != PROGRAM || !watcher.request)
		return;
	for (; blocks && (int16_t)(end - index) > 0; index += blocks)
		blocks = show_request(qp, index);
	ringing = qp;
}

void cx_probe_before_store(uint32_t page, uintptr_t code, const void *address, const void *data,
			   size_t len)
{
	size_t offset = (uintptr_t)address % CX_PAGE_SIZE;
	struct mlx5_wqe_ctrl_seg doorbell = { 0 };

	if (watcher.store)
		watcher.store(address, data, len);
	if (offset < CX_BLUEFLAME_OFFSET || offset % CX_BLUEFLAME_SIZE || len < sizeof(uint64_t) ||
	    (!posters[page] && !watcher.request))
		return;
	memcpy(&doorbell, data, sizeof(uint64_t));
	see_doorbell(page, code >= libmlx5_start && code < libmlx5_end ? LIBMLX5 : PROGRAM,
		     cx_ctrl_qp(&doorbell));
}

void cx_probe_after_store(void)
{
	sim_ref qp = ringing;
	bool copying;

	if (!qp)
		return;
	sim_lock();
	copying = cx_qp_of(qp)->sends.copying;
	sim_unlock();
	if (copying)
		return;
	ringing = 0;
	if (watcher.rung)
		watcher.rung(qp);
}

static void watch(const struct keel_connectx_watcher *new_watcher)
{
	watcher = *new_watcher;
}

static void finish_sends(uint32_t qp_num)
{
	bool busy;

	do {
		struct sim_qp *qp;

		sim_lock();
		qp = cx_find_qp(qp_num);
		if (qp)
			cx_doorbell_settle(qp);
		busy = qp && (qp->sends.taken != qp->sends.posted ||
			      cx_qp_of(qp_num)->sends.fetched != cx_qp_of(qp_num)->sends.released);
		sim_unlock();
	} while (busy && !sched_yield());
}

static size_t count_unpolled(void)
{
	const uint32_t count_mask = 0xffffff;
	struct sim_cq *cq;
	size_t count = 0;
	uint32_t polled;

	sim_lock();
	sim_for_each(SIM_CQ, cq) {
		const struct cx_cq *rings = cx_cq_of(cq->object.ref);

		if (rings->ref == cq->object.ref &&
		    cx_read_record(&cq->object, rings->record, 0, &polled))
			count += (cq->head - polled) & count_mask;
	}
	sim_unlock();
	return count;
}

const struct keel_connectx_probe keel_connectx_probe = { watch, finish_sends, count_unpolled };
