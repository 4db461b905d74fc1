/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/mlx5/adopt.h"

#include <dlfcn.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "nic/mlx5/layout.h"

/* No CQE has its number. It is never written to. */
static const struct keel_mlx5_qp no_qp = { .by_number.key = UINT64_MAX };

/* Each changes what libmlx5 writes, in a way that mlx5dv does not report. */
static bool is_tuned(void)
{
	return getenv("MLX5_QP_SIGNATURE") || getenv("MLX5_SRQ_SIGNATURE") ||
	       getenv("MLX5_SHUT_UP_BF") || getenv("MLX5_POST_SEND_PREFER_BF");
}

/* The library that drives the context, which libibverbs keeps loaded. */
static void *find_in_driver(const struct ibv_context *context, const char *symbol)
{
	void *driver = NULL, *found = NULL;
	Dl_info info;

	if (dladdr(context->ops.req_notify_cq, &info))
		driver = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	if (driver) {
		found = dlsym(driver, symbol);
		dlclose(driver);
	}
	return found;
}

const char *keel_mlx5_open(struct keel_mlx5_device *device, struct ibv_context *context)
{
	*device =
		(struct keel_mlx5_device){ .init_obj = find_in_driver(context, "mlx5dv_init_obj") };
	if (!device->init_obj)
		return "its driver is not libmlx5";
	if (is_tuned())
		return "an MLX5_* variable changes libmlx5's work requests";
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(device->recent_qps); i++)
		device->recent_qps[i] = (struct keel_mlx5_qp *)&no_qp;
	return keel_hash_init(&device->qps) ? "there is no memory" : NULL;
}

void keel_mlx5_close(struct keel_mlx5_device *device)
{
	keel_hash_destroy(&device->qps);
	*device = (struct keel_mlx5_device){ 0 };
}

static bool is_power_of_two(size_t value)
{
	return value && !(value & (value - 1));
}

int keel_mlx5_adopt_cq(struct keel_mlx5_cq *cq, struct keel_mlx5_device *device,
		       struct ibv_cq *verbs)
{
	struct mlx5dv_cq dv = { 0 };
	struct mlx5_cqe64 *ring;

	if (device->init_obj(&(struct mlx5dv_obj){ .cq = { verbs, &dv } }, MLX5DV_OBJ_CQ) ||
	    dv.cqe_size != sizeof(*ring))
		return -FI_EOPNOTSUPP;
	ring = dv.buf;
	/* The first lap writes an owner bit of 0, so then that bit alone shows a new CQE. */
	for (uint32_t i = 0; i < dv.cqe_cnt; i++)
		ring[i].op_own |= MLX5_CQE_OWNER_MASK;
	*cq = (struct keel_mlx5_cq){ .next = ring,
				     .start = ring,
				     .end = ring + dv.cqe_cnt,
				     .record = dv.dbrec,
				     .device = device,
				     .uar = dv.cq_uar,
				     .number = dv.cqn };
	return 0;
}

int keel_mlx5_adopt_srq(struct keel_mlx5_srq *srq, struct keel_mlx5_device *device,
			struct ibv_srq *verbs)
{
	struct mlx5dv_srq dv = { 0 };

	if (device->init_obj(&(struct mlx5dv_obj){ .srq = { verbs, &dv } }, MLX5DV_OBJ_SRQ) ||
	    !is_power_of_two(dv.stride) || dv.head || dv.tail > UINT16_MAX)
		return -FI_EOPNOTSUPP;
	*srq = (struct keel_mlx5_srq){ .ring = dv.buf,
				       .work = calloc(dv.tail + 1, sizeof(struct keel_work *)),
				       .shift = __builtin_ctz(dv.stride),
				       .tail = dv.tail,
				       .record = dv.dbrec };
	return srq->work ? 0 : -FI_ENOMEM;
}

void keel_mlx5_release_srq(struct keel_mlx5_srq *srq)
{
	free(srq->work);
	srq->work = NULL;
}

/* The thread domain gives every QP the same register, whose buffers differ in one address bit. */
static bool shares_blueflame(struct keel_mlx5_device *device, const struct mlx5dv_qp *dv)
{
	uintptr_t reg = (uintptr_t)dv->bf.reg, size = dv->bf.size;

	if (size < KEEL_MLX5_BLOCK || !is_power_of_two(size) || (reg & size))
		return false;
	if (!device->blueflame) {
		device->blueflame = reg;
		device->blueflame_size = size;
	}
	return (device->blueflame & ~size) == reg;
}

int keel_mlx5_adopt_qp(struct keel_mlx5_qp *qp, struct keel_mlx5_device *device,
		       struct ibv_qp *verbs, struct keel_mlx5_srq *srq)
{
	struct mlx5dv_qp dv = { 0 };
	struct keel_work **work;

	if (device->init_obj(&(struct mlx5dv_obj){ .qp = { verbs, &dv } }, MLX5DV_OBJ_QP) ||
	    dv.sq.stride != KEEL_MLX5_BLOCK || !is_power_of_two(dv.sq.wqe_cnt) ||
	    !shares_blueflame(device, &dv))
		return -FI_EOPNOTSUPP;
	work = reallocarray(NULL, dv.sq.wqe_cnt + dv.rq.wqe_cnt, sizeof(struct keel_work *));
	if (!work)
		return -FI_ENOMEM;
	*qp = (struct keel_mlx5_qp){
		.srq = srq,
		.sq = { .ring = dv.sq.buf, .work = work, .mask = dv.sq.wqe_cnt - 1 },
		.number = verbs->qp_num,
		.control_word = htobe32(verbs->qp_num << 8),
		.record = dv.dbrec,
		.device = device,
		.rq = { .ring = dv.rq.buf,
			.work = work + dv.sq.wqe_cnt,
			.mask = dv.rq.wqe_cnt - 1,
			.shift = __builtin_ctz(dv.rq.stride) },
	};
	keel_hash_insert(&device->qps, &qp->by_number, htobe32(qp->number));
	return 0;
}

void keel_mlx5_release_qp(struct keel_mlx5_qp *qp)
{
	if (!qp->device)
		return;
	keel_hash_remove(&qp->device->qps, &qp->by_number);
	qp->device->recent_qps[(uint8_t)qp->number] = (struct keel_mlx5_qp *)&no_qp;
	free(qp->sq.work);
	*qp = (struct keel_mlx5_qp){ 0 };
}
