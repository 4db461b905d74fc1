/* SPDX-License-Identifier: BSD-2-Clause */
#include "disguise.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/param.h>

#define UNKNOWN_VENDOR 0xabcdef
#define VENDOR_SIW 0x626d74

struct verbs_disguise verbs_disguise;

static atomic_size_t vendors_shown;

int disguise_port(int ret, struct ibv_port_attr *attr)
{
	if (!ret && verbs_disguise.max_msg_size)
		attr->max_msg_sz = verbs_disguise.max_msg_size;
	return ret;
}

/* Only the vendor id tells keel of siw's quirks, and a disguised siw still has them. */
static void hide_vendor(struct ibv_device_attr *attr)
{
	if (attr->vendor_id == VENDOR_SIW)
		vendors_shown++;
	else
		attr->vendor_id = UNKNOWN_VENDOR;
}

int disguise_device(int ret, struct ibv_device_attr *attr)
{
	if (!ret && verbs_disguise.inline_rule != INLINE_AS_IS)
		hide_vendor(attr);
	if (!ret && verbs_disguise.no_srq)
		attr->max_srq = 0;
	return ret;
}

size_t disguise_vendors_shown(void)
{
	return vendors_shown;
}

struct ibv_qp *disguise_create_qp(__typeof__(ibv_create_qp) *create, struct ibv_pd *pd,
				  struct ibv_qp_init_attr *attr)
{
	uint32_t wanted = attr->cap.max_inline_data;
	struct ibv_qp *qp;

	if (verbs_disguise.inline_rule == INLINE_AS_IS)
		return create(pd, attr);
	if (verbs_disguise.inline_rule == INLINE_REFUSED && wanted > verbs_disguise.max_inline) {
		errno = verbs_disguise.refusal_errno;
		return NULL;
	}

	/* The real device may grant more than was asked. The one imitated does not. */
	wanted = MIN(wanted, verbs_disguise.max_inline);
	attr->cap.max_inline_data = wanted;
	qp = create(pd, attr);
	attr->cap.max_inline_data = MIN(attr->cap.max_inline_data, wanted);
	return qp;
}

int disguise_region_errno(unsigned int access)
{
	int once = verbs_disguise.next_region_errno;

	if (once) {
		verbs_disguise.next_region_errno = 0;
		return once;
	}
	return access & IBV_ACCESS_LOCAL_WRITE ? verbs_disguise.writable_region_errno : 0;
}
