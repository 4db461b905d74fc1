/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The variants of libfabric's data calls, as fronts on the general calls of struct keel_ep_class.
 * An endpoint type fills its tables with these, or with faster versions of its own.
 */
#ifndef KEEL_CORE_CALLS_H
#define KEEL_CORE_CALLS_H

#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>

ssize_t keel_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
		  void *context);
ssize_t keel_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		   fi_addr_t source, void *context);
ssize_t keel_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags);
ssize_t keel_send_plain(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t dest,
			void *context);
ssize_t keel_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc, uint64_t data,
		      fi_addr_t dest, void *context);
ssize_t keel_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest);
ssize_t keel_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			fi_addr_t dest);
ssize_t keel_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		   fi_addr_t dest, void *context);
ssize_t keel_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags);

ssize_t keel_trecvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		    fi_addr_t source, uint64_t tag, uint64_t ignore, void *context);
ssize_t keel_trecvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags);
ssize_t keel_tsendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		    fi_addr_t dest, uint64_t tag, void *context);
ssize_t keel_tsendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags);

ssize_t keel_rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		       fi_addr_t source, uint64_t addr, uint64_t key, void *context);
ssize_t keel_rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags);
ssize_t keel_rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t dest, uint64_t addr, uint64_t key, void *context);
ssize_t keel_rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags);
ssize_t keel_rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   uint64_t data, fi_addr_t dest, uint64_t addr, uint64_t key,
			   void *context);
ssize_t keel_rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			    fi_addr_t dest, uint64_t addr, uint64_t key);

/* What the RMA calls with one remote address have in common. `flags` has FI_READ or FI_WRITE. */
ssize_t keel_rma_vector(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t peer, uint64_t addr, uint64_t key, void *context, uint64_t data,
			uint64_t flags);

/* Whole tables, for a type that has no faster calls of its own. */
extern struct fi_ops_msg keel_msg_ops;
extern struct fi_ops_tagged keel_tagged_ops;
extern struct fi_ops_rma keel_rma_ops;

struct keel_ep;

/* Turns a caller's flags into a transmitting operation's. False if some are not supported. */
bool keel_take_tx_flags(const struct keel_ep *ep, uint64_t *flags);

/* Whether the check byte of every key is right (core/key.h). */
bool keel_rma_has_valid_keys(const struct fi_rma_iov *remote, size_t count);

/* Checks both vectors of an RMA call, and returns their common length. */
ssize_t keel_rma_check(const struct fi_msg_rma *msg, size_t iov_limit, size_t rma_iov_limit);

#endif
