/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls that return -FI_ENOSYS. libfabric's wrappers do not test for NULL, so no slot may be. */
#ifndef KEEL_CORE_UNSUPPORTED_H
#define KEEL_CORE_UNSUPPORTED_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_tagged.h>

/* Defines a function with these parameters that returns -FI_ENOSYS. */
#define KEEL_DEFINE_ENOSYS(type, name, ...) \
	type name(__VA_ARGS__)              \
	{                                   \
		return -FI_ENOSYS;          \
	}

int keel_no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int keel_no_control(struct fid *fid, int command, void *arg);
int keel_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
int keel_no_tostr(const struct fid *fid, char *buf, size_t len);
int keel_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context);

/* The struct fi_ops of an object. */
#define KEEL_FID_OPS(close_call, bind_call, control_call)                                        \
	{                                                                                        \
		.size = sizeof(struct fi_ops), .close = (close_call), .bind = (bind_call),       \
		.control = (control_call), .ops_open = keel_no_ops_open, .tostr = keel_no_tostr, \
		.ops_set = keel_no_ops_set,                                                      \
	}

ssize_t keel_no_cancel(struct fid *fid, void *context);
int keel_no_tx_ctx(struct fid_ep *ep, int index, struct fi_tx_attr *attr, struct fid_ep **tx,
		   void *context);
int keel_no_rx_ctx(struct fid_ep *ep, int index, struct fi_rx_attr *attr, struct fid_ep **rx,
		   void *context);
ssize_t keel_no_size_left(struct fid_ep *ep);

/* The struct fi_ops_ep of an endpoint. */
#define KEEL_EP_OPS(cancel_call, getopt_call, setopt_call)                                  \
	{                                                                                   \
		.size = sizeof(struct fi_ops_ep), .cancel = (cancel_call),                  \
		.getopt = (getopt_call), .setopt = (setopt_call), .tx_ctx = keel_no_tx_ctx, \
		.rx_ctx = keel_no_rx_ctx, .rx_size_left = keel_no_size_left,                \
		.tx_size_left = keel_no_size_left,                                          \
	}

/* The answer to an unknown option is -FI_ENOPROTOOPT. */
int keel_no_getopt(struct fid *fid, int level, int name, void *value, size_t *len);
int keel_no_setopt(struct fid *fid, int level, int name, const void *value, size_t len);

int keel_no_getpeer(struct fid_ep *ep, void *addr, size_t *len);
int keel_no_connect(struct fid_ep *ep, const void *addr, const void *data, size_t len);
int keel_no_listen(struct fid_pep *pep);
int keel_no_accept(struct fid_ep *ep, const void *data, size_t len);
int keel_no_reject(struct fid_pep *pep, struct fid *handle, const void *data, size_t len);
int keel_no_shutdown(struct fid_ep *ep, uint64_t flags);
int keel_no_join(struct fid_ep *ep, const void *addr, uint64_t flags, struct fid_mc **mc,
		 void *context);

/* The struct fi_ops_cm of an endpoint that has only a name. */
#define KEEL_CONNECTIONLESS_OPS(setname_call, getname_call)                                        \
	{                                                                                          \
		.size = sizeof(struct fi_ops_cm), .setname = (setname_call),                       \
		.getname = (getname_call), .getpeer = keel_no_getpeer, .connect = keel_no_connect, \
		.listen = keel_no_listen, .accept = keel_no_accept, .reject = keel_no_reject,      \
		.shutdown = keel_no_shutdown, .join = keel_no_join,                                \
	}

extern struct fi_ops_tagged keel_no_tagged_ops;

extern struct fi_ops_collective keel_no_collective_ops;

#endif
