/* SPDX-License-Identifier: BSD-2-Clause */
#include "access.h"

#include <string.h>

#include "completion.h"
#include "owned.h"

#define OPERAND 0x0123456789abcdef

const struct access accesses[ACCESSES] = {
	{ "write", op_write, FI_REMOTE_WRITE, false },
	{ "read", op_read, FI_REMOTE_READ, false },
	{ "sum", op_add, FI_REMOTE_WRITE, true },
	{ "fetching sum", op_fetch_add, BOTH_RIGHTS, true },
	{ "atomic read", op_atomic_read, FI_REMOTE_READ, true },
};

static bool is_msg(const struct node *node)
{
	return node->info->ep_attr->type == FI_EP_MSG;
}

/* A hardware atomic both reads and writes, and so needs both rights. */
uint64_t rights_needed(const struct node *node, const struct access *access)
{
	return access->atomic && is_msg(node) ? BOTH_RIGHTS : access->rights;
}

struct buffer viewed_through(struct buffer buf, struct fid_mr *mr)
{
	own(&mr->fid);
	buf.mr = mr;
	buf.key = fi_mr_key(mr);
	buf.addr = (uintptr_t)buf.data;
	return buf;
}

struct buffer region_over(struct node *node, struct buffer buf, uint64_t rights)
{
	struct fid_mr *mr;

	must(fi_mr_reg(node->domain, buf.data, buf.len, rights, 0, 0, 0, &mr, NULL));
	return viewed_through(buf, mr);
}

struct buffer described(struct node *node, struct buffer buf, uint64_t rights)
{
	buf = region_over(node, buf, rights);
	buf.desc = fi_mr_desc(buf.mr);
	return buf;
}

struct buffer window_over(struct node *node, struct buffer buf, uint64_t rights)
{
	const struct fi_keel_window_attr attr = {
		.base = buf.mr, .buf = buf.data, .len = buf.len, .access = rights, .ep = node->ep
	};
	struct fid_mr *window = NULL;

	must(fi_keel_window_open(node->domain, &attr, &window));
	require(window);
	return viewed_through(buf, window);
}

static struct buffer start_access(struct node *node, const struct access *access,
				  struct buffer target)
{
	struct buffer local = with_word(new_buffer(node, .len = WORD), OPERAND);

	target.len = WORD;
	op_post(access->call, node,
		&(struct op){ .buf = local, .remote = target, .flags = FI_DELIVERY_COMPLETE });
	return local;
}

void require_allowed(struct pair pair, const struct access *access, struct buffer target)
{
	uint64_t old = word_in(target), want = old;
	struct buffer local = start_access(pair.a, access, target);

	await_sent(pair.a, local);
	if (access->rights & FI_REMOTE_WRITE)
		want = access->atomic ? old + OPERAND : OPERAND;
	require_eq(word_in(target), want);
	require_eq(word_in(local), access->rights & FI_REMOTE_READ ? old : OPERAND);
	with_word(target, old);
}

void await_refusal(struct node *node, const void *context)
{
	struct completion done = next_completion(node->tx_cq);

	require(done.context == context);
	/* On iWARP the target only ends the connection, and gives no reason. */
	if (is_msg(node) && done.err != FI_EACCES && is_iwarp()) {
		require(done.err);
		return;
	}
	require_eq(-done.err, -FI_EACCES);
	require(strstr(fi_cq_strerror(node->tx_cq, done.prov_errno, NULL, NULL, 0), "the key"));
}

void require_refused(struct pair pair, const struct access *access, struct buffer target)
{
	uint64_t old = word_in(target);
	struct buffer local = start_access(pair.a, access, target);

	await_refusal(pair.a, local.data);
	require_eq(word_in(target), old);
	require_eq(word_in(local), OPERAND);
}

struct pair pair_after_refusal(struct pair pair, const struct config *config)
{
	if (!is_msg(pair.a))
		return pair;
	release_all();
	return pair_open(config);
}

struct fi_keel_domain_totals domain_totals(struct node *node)
{
	struct fi_keel_domain_totals totals;

	must(fi_get_val(&node->domain->fid, FI_KEEL_DOMAIN_TOTALS, &totals));
	return totals;
}
