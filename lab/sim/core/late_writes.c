/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/late_writes.h"

#include <sys/param.h>

/* A write that does not fit pushes the earlier ones. */
#define ROOM ((size_t)1 << 20)

struct late_write {
	void *address;
	size_t len;
	uint8_t bytes[];
};

static size_t size_of(size_t len)
{
	return sizeof(struct late_write) + roundup(len, sizeof(size_t));
}

static struct late_write *write_at(const struct sim_qp *qp, size_t offset)
{
	return (void *)((char *)sim_block_data(&qp->late_writes) + offset);
}

void sim_writes_push(struct sim_qp *qp)
{
	size_t end = qp->late_size;

	/* First, so that nothing lands twice if this process is killed meanwhile. */
	qp->late_size = 0;
	for (size_t at = 0; at < end; at += size_of(write_at(qp, at)->len)) {
		struct late_write *write = write_at(qp, at);
		const struct sim_span from = sim_span_own(write->bytes, write->len);
		struct sim_span to = sim_span_own(write->address, write->len);

		to.pid = sim_pid_of(&qp->object);
		if (to.pid)
			sim_copy(&to, &from);
	}
}

void sim_writes_push_domain(const struct sim_object *pd)
{
	struct sim_qp *qp;

	if (!sim_profile_of(pd)->late_writes)
		return;
	sim_for_each(SIM_QP, qp) {
		if (qp->pd == pd->ref)
			sim_writes_push(qp);
	}
}

int sim_write_place(struct sim_qp *target, const struct sim_span *to, const struct sim_span *from)
{
	struct late_write *write;
	int error;

	if (!from->len || !sim_profile_of(&target->object)->late_writes)
		return sim_copy(to, from);
	if (target->late_size + size_of(from->len) > ROOM)
		sim_writes_push(target);
	if (size_of(from->len) > ROOM ||
	    (!target->late_writes.count && !sim_block_allocate(&target->late_writes, ROOM)))
		return sim_copy(to, from);
	write = write_at(target, target->late_size);
	write->address = to->iov[0].iov_base;
	write->len = from->len;
	error = sim_gather(write->bytes, from);
	if (!error)
		target->late_size += size_of(from->len);
	return error;
}
