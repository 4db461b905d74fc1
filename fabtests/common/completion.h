/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading completions of any format, ordinary or error, into one structure. */
#ifndef FABTESTS_COMPLETION_H
#define FABTESTS_COMPLETION_H

#include "buffer.h"

struct completion {
	void *context;
	uint64_t flags;
	size_t len;
	void *buf;
	uint64_t data;
	uint64_t tag;
	size_t olen;
	int err;
	fi_addr_t source;
	int prov_errno;
};

/* Reads this CQ once, and drives no other. */
bool poll_completion(struct fid_cq *cq, struct completion *done);

/* These drive every CQ while they wait. A failure is reported at the caller's line. */
#define next_completion(cq) next_completion_at(__FILE__, __LINE__, cq)
#define await_error(cq, context, err) await_at(__FILE__, __LINE__, cq, context, err)
#define await_success(cq, context) await_error(cq, context, 0)

/* The next completion is the send, read or write of this buffer. */
#define await_sent(node, buf) await_success((node)->tx_cq, (buf).data)

/* The next completion is the receive into this buffer, which now begins with that message. */
#define await_received(node, buf, message) await_received_at(__FILE__, __LINE__, node, buf, message)

/* Waits for so many successes, in any order. */
#define await_successes(cq, count) await_successes_at(__FILE__, __LINE__, cq, count)

/*
 * Each operation whose context is one of these flags must complete once, which sets its flag. No
 * other completion may follow. Returns how many failed; each failure must give a reason.
 */
size_t await_each_ending(struct fid_cq *cq, bool *ended, size_t count);

/* Polls every CQ for a moment, during which this CQ must stay empty. */
#define require_quiet(cq) require_quiet_at(__FILE__, __LINE__, cq)

struct completion next_completion_at(const char *file, int line, struct fid_cq *cq);
struct completion await_at(const char *file, int line, struct fid_cq *cq, const void *context,
			   int err);
struct completion await_received_at(const char *file, int line, struct node *node,
				    struct buffer buf, struct buffer message);
void await_successes_at(const char *file, int line, struct fid_cq *cq, size_t count);
void require_quiet_at(const char *file, int line, struct fid_cq *cq);

#endif
