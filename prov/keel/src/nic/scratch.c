/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/scratch.h"

#include <sys/mman.h>

#include "util/log.h"

/* On iWARP the answer to a read is a write. */
#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

int keel_scratch_open(struct ibv_mr **mr, struct ibv_pd *pd)
{
	void *page;
	int ret;

	if (*mr)
		return 0;
	/* A page of its own, because libibverbs may keep a registered page from a forked child. */
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return keel_errno();
	*mr = ibv_reg_mr(pd, page, 1, RIGHTS);
	if (*mr)
		return 0;
	ret = keel_errno();
	keel_warn(EP_CTRL, "%s: cannot pin one page: %s; check `ulimit -l`",
		  ibv_get_device_name(pd->context->device), fi_strerror(-ret));
	munmap(page, 1);
	return ret;
}

void keel_scratch_close(struct ibv_mr **mr)
{
	void *page;

	if (!*mr)
		return;
	page = (*mr)->addr;
	ibv_dereg_mr(*mr);
	munmap(page, 1);
	*mr = NULL;
}
