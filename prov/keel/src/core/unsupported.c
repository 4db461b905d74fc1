/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/unsupported.h"

KEEL_DEFINE_ENOSYS(int, keel_no_bind, struct fid *fid, struct fid *other, uint64_t flags)
KEEL_DEFINE_ENOSYS(int, keel_no_control, struct fid *fid, int command, void *arg)
KEEL_DEFINE_ENOSYS(int, keel_no_ops_open, struct fid *fid, const char *name, uint64_t flags,
		   void **ops, void *context)
KEEL_DEFINE_ENOSYS(int, keel_no_tostr, const struct fid *fid, char *buf, size_t len)
KEEL_DEFINE_ENOSYS(int, keel_no_ops_set, struct fid *fid, const char *name, uint64_t flags,
		   void *ops, void *context)
KEEL_DEFINE_ENOSYS(ssize_t, keel_no_cancel, struct fid *fid, void *context)
KEEL_DEFINE_ENOSYS(int, keel_no_tx_ctx, struct fid_ep *ep, int index, struct fi_tx_attr *attr,
		   struct fid_ep **tx, void *context)
KEEL_DEFINE_ENOSYS(int, keel_no_rx_ctx, struct fid_ep *ep, int index, struct fi_rx_attr *attr,
		   struct fid_ep **rx, void *context)
KEEL_DEFINE_ENOSYS(ssize_t, keel_no_size_left, struct fid_ep *ep)

int keel_no_getopt(struct fid *fid, int level, int name, void *value, size_t *len)
{
	return -FI_ENOPROTOOPT;
}

int keel_no_setopt(struct fid *fid, int level, int name, const void *value, size_t len)
{
	return -FI_ENOPROTOOPT;
}

KEEL_DEFINE_ENOSYS(int, keel_no_getpeer, struct fid_ep *ep, void *addr, size_t *len)
KEEL_DEFINE_ENOSYS(int, keel_no_connect, struct fid_ep *ep, const void *addr, const void *data,
		   size_t len)
KEEL_DEFINE_ENOSYS(int, keel_no_listen, struct fid_pep *pep)
KEEL_DEFINE_ENOSYS(int, keel_no_accept, struct fid_ep *ep, const void *data, size_t len)
KEEL_DEFINE_ENOSYS(int, keel_no_reject, struct fid_pep *pep, struct fid *handle, const void *data,
		   size_t len)
KEEL_DEFINE_ENOSYS(int, keel_no_shutdown, struct fid_ep *ep, uint64_t flags)
KEEL_DEFINE_ENOSYS(int, keel_no_join, struct fid_ep *ep, const void *addr, uint64_t flags,
		   struct fid_mc **mc, void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_tagged_recv, struct fid_ep *ep, void *buf, size_t len,
		   void *desc, fi_addr_t src_addr, uint64_t tag, uint64_t ignore, void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_tagged_recvv, struct fid_ep *ep, const struct iovec *iov,
		   void **desc, size_t count, fi_addr_t src_addr, uint64_t tag, uint64_t ignore,
		   void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_tagged_recvmsg, struct fid_ep *ep,
		   const struct fi_msg_tagged *msg, uint64_t flags)
KEEL_DEFINE_ENOSYS(static ssize_t, no_tagged_send, struct fid_ep *ep, const void *buf, size_t len,
		   void *desc, fi_addr_t dest_addr, uint64_t tag, void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_tagged_sendv, struct fid_ep *ep, const struct iovec *iov,
		   void **desc, size_t count, fi_addr_t dest_addr, uint64_t tag, void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_tagged_inject, struct fid_ep *ep, const void *buf, size_t len,
		   fi_addr_t dest_addr, uint64_t tag)
KEEL_DEFINE_ENOSYS(static ssize_t, no_tagged_senddata, struct fid_ep *ep, const void *buf,
		   size_t len, void *desc, uint64_t data, fi_addr_t dest_addr, uint64_t tag,
		   void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_tagged_injectdata, struct fid_ep *ep, const void *buf,
		   size_t len, uint64_t data, fi_addr_t dest_addr, uint64_t tag)

struct fi_ops_tagged keel_no_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = no_tagged_recv,
	.recvv = no_tagged_recvv,
	.recvmsg = no_tagged_recvmsg,
	.send = no_tagged_send,
	.sendv = no_tagged_sendv,
	.sendmsg = no_tagged_recvmsg,
	.inject = no_tagged_inject,
	.senddata = no_tagged_senddata,
	.injectdata = no_tagged_injectdata,
};

KEEL_DEFINE_ENOSYS(static ssize_t, no_collective_barrier, struct fid_ep *ep, fi_addr_t coll_addr,
		   void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_collective_broadcast, struct fid_ep *ep, void *buf,
		   size_t count, void *desc, fi_addr_t coll_addr, fi_addr_t root_addr,
		   enum fi_datatype datatype, uint64_t flags, void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_collective_alltoall, struct fid_ep *ep, const void *buf,
		   size_t count, void *desc, void *result, void *result_desc, fi_addr_t coll_addr,
		   enum fi_datatype datatype, uint64_t flags, void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_collective_allreduce, struct fid_ep *ep, const void *buf,
		   size_t count, void *desc, void *result, void *result_desc, fi_addr_t coll_addr,
		   enum fi_datatype datatype, enum fi_op op, uint64_t flags, void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_collective_reduce, struct fid_ep *ep, const void *buf,
		   size_t count, void *desc, void *result, void *result_desc, fi_addr_t coll_addr,
		   fi_addr_t root_addr, enum fi_datatype datatype, enum fi_op op, uint64_t flags,
		   void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_collective_scatter, struct fid_ep *ep, const void *buf,
		   size_t count, void *desc, void *result, void *result_desc, fi_addr_t coll_addr,
		   fi_addr_t root_addr, enum fi_datatype datatype, uint64_t flags, void *context)
KEEL_DEFINE_ENOSYS(static ssize_t, no_collective_msg, struct fid_ep *ep,
		   const struct fi_msg_collective *msg, struct fi_ioc *resultv, void **result_desc,
		   size_t result_count, uint64_t flags)
KEEL_DEFINE_ENOSYS(static ssize_t, no_collective_barrier2, struct fid_ep *ep, fi_addr_t coll_addr,
		   uint64_t flags, void *context)

struct fi_ops_collective keel_no_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = no_collective_barrier,
	.broadcast = no_collective_broadcast,
	.alltoall = no_collective_alltoall,
	.allreduce = no_collective_allreduce,
	.allgather = no_collective_alltoall,
	.reduce_scatter = no_collective_allreduce,
	.reduce = no_collective_reduce,
	.scatter = no_collective_scatter,
	.gather = no_collective_scatter,
	.msg = no_collective_msg,
	.barrier2 = no_collective_barrier2,
};
