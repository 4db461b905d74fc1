/* SPDX-License-Identifier: BSD-2-Clause */
#include "completion.h"

#include <inttypes.h>

#include "owned.h"

#define QUIET_MS 50

bool poll_completion(struct fid_cq *cq, struct completion *done)
{
	/* Every format is a prefix of the error entry. */
	struct fi_cq_err_entry entry = { 0 };
	fi_addr_t source = FI_ADDR_NOTAVAIL;
	const struct node *node = cq->fid.context;
	ssize_t entries_read = node->info->caps & FI_SOURCE ? fi_cq_readfrom(cq, &entry, 1, &source)
							    : fi_cq_read(cq, &entry, 1);

	if (entries_read == -FI_EAVAIL)
		entries_read = fi_cq_readerr(cq, &entry, 0);
	if (entries_read == -FI_EAGAIN)
		return false;
	require_eq(entries_read, 1);
	*done = (struct completion){ entry.op_context, entry.flags,	entry.len,  entry.buf,
				     entry.data,       entry.tag,	entry.olen, entry.err,
				     source,	       entry.prov_errno };
	return true;
}

struct completion next_completion_at(const char *file, int line, struct fid_cq *cq)
{
	int64_t deadline = now_ms() + PATIENCE_MS;
	struct completion done;

	while (!poll_completion(cq, &done)) {
		progress();
		yield_before(deadline, file, line, "a completion");
	}
	return done;
}

struct completion await_at(const char *file, int line, struct fid_cq *cq, const void *context,
			   int err)
{
	struct completion done = next_completion_at(file, line, cq);

	require_eq_at(file, line, "the completion's status", -done.err, -err);
	if (done.context != context)
		fail_at(file, line, "operation %p completed, not %p", done.context, context);
	return done;
}

struct completion await_received_at(const char *file, int line, struct node *node,
				    struct buffer buf, struct buffer message)
{
	struct completion done = await_at(file, line, node->rx_cq, buf.data, 0);

	require_eq_at(file, line, "the received length", (int64_t)done.len, (int64_t)message.len);
	if (!holds(buf.len == message.len ? buf : slice(buf, 0, message.len), message.seed))
		fail_at(file, line, "the %zu bytes received are not those sent", message.len);
	return done;
}

void await_successes_at(const char *file, int line, struct fid_cq *cq, size_t count)
{
	for (size_t i = 0; i < count; i++)
		require_eq_at(file, line, "the completion's status",
			      -next_completion_at(file, line, cq).err, 0);
}

void require_quiet_at(const char *file, int line, struct fid_cq *cq)
{
	int64_t start = now_ms();
	struct completion done;

	do {
		sleep_ms(1);
		progress();
		if (poll_completion(cq, &done))
			fail_at(file, line,
				"stray completion: context %p, flags %#" PRIx64 ", error %d",
				done.context, done.flags, done.err);
	} while (now_ms() - start < QUIET_MS);
}

size_t await_each_ending(struct fid_cq *cq, bool *ended, size_t count)
{
	size_t failed = 0;

	for (size_t n = 0; n < count; n++) {
		struct completion done = next_completion(cq);
		size_t i = (uintptr_t)done.context - (uintptr_t)ended;

		require(i < count && !ended[i]);
		ended[i] = true;
		require(!done.err || done.prov_errno);
		failed += done.err != 0;
	}
	require_quiet(cq);
	return failed;
}
