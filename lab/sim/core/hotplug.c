/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/hotplug.h"

#include <errno.h>

#include "core/channel.h"
#include "core/cm.h"
#include "core/port.h"
#include "core/transport.h"

int sim_device_fail(struct sim_device *device)
{
	if (device->removed)
		return -ENXIO;
	device->failed = true;
	sim_raise_on_device(device->ports[0].device, 0, IBV_EVENT_DEVICE_FATAL);
	return 0;
}

static bool is_on(const struct sim_object *object, const struct sim_device *device)
{
	return sim_device_of(object) == device && !object->cut_off;
}

static void fail_qps_of_failed_queues(void)
{
	struct sim_qp *qp;

	sim_for_each(SIM_QP, qp)
		sim_qp_check_queues(qp);
}

int sim_device_fail_cqs(struct sim_device *device)
{
	struct sim_cq *cq;

	if (device->removed)
		return -ENXIO;
	sim_for_each(SIM_CQ, cq) {
		if (!is_on(&cq->object, device) || cq->failed)
			continue;
		cq->failed = true;
		sim_raise(SIM_CQ, &cq->object, IBV_EVENT_CQ_ERR);
	}
	fail_qps_of_failed_queues();
	return 0;
}

int sim_device_fail_srqs(struct sim_device *device)
{
	struct sim_srq *srq;

	if (device->removed)
		return -ENXIO;
	sim_for_each(SIM_SRQ, srq) {
		if (!is_on(&srq->object, device) || srq->failed)
			continue;
		srq->failed = true;
		sim_raise(SIM_SRQ, &srq->object, IBV_EVENT_SRQ_ERR);
	}
	fail_qps_of_failed_queues();
	return 0;
}

static void cut_off_ids(const struct sim_device *device)
{
	struct sim_id *id;

	sim_for_each(SIM_ID, id) {
		if (!id->port || id->object.cut_off || sim_device_of(&id->object) != device)
			continue;
		id->object.cut_off = true;
		id->owns_port = false;
		id->undelivered = false;
		id->state = SIM_ID_ENDED;
		sim_cm_post(id, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	}
}

int sim_device_remove(struct sim_device *device)
{
	struct sim_object *object;
	int ret = sim_device_fail(device);

	if (ret)
		return ret;
	device->removed = true;
	cut_off_ids(device);
	for (enum sim_kind kind = SIM_QP; kind <= SIM_CONTEXT; kind++) {
		sim_for_each(kind, object)
			object->cut_off |= object->context && sim_device_of(object) == device;
	}
	return 0;
}

int sim_device_restore(struct sim_device *device)
{
	if (!device->removed)
		return -EEXIST;
	device->removed = false;
	device->failed = false;
	device->index = (device->index + SIM_MAX_DEVICES) % SIM_DEVICE_INDEXES;
	for (unsigned int i = 0; i < device->profile.ports; i++)
		sim_port_restart(&device->ports[i]);
	return 0;
}
