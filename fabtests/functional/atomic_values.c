/* SPDX-License-Identifier: BSD-2-Clause */
/* Every form, type and operation: it is offered and gives the model's result, or it is refused. */
#include "../common/fixture.h"
#include "atomic_model.h"

/* Every pair of samples. */
#define PAIRS ((size_t)MODEL_SAMPLES * MODEL_SAMPLES)
#define ROOM (16 * KIB)
#define GUARD 0xa5

struct bench {
	struct pair pair;
	struct buffer operand, compare, result, remote;
	/* For each pair: the element, the operand, what is compared, and the outcome. */
	uint8_t old[PAIRS][MODEL_LARGEST], with[PAIRS][MODEL_LARGEST];
	uint8_t against[PAIRS][MODEL_LARGEST], want[PAIRS][MODEL_LARGEST];
};

static void work_out(struct bench *bench, const struct atomic *atomic)
{
	for (size_t i = 0; i < PAIRS; i++) {
		size_t row = i / MODEL_SAMPLES;

		model_sample(atomic->type, i, bench->old[i]);
		model_sample(atomic->type, row, bench->against[i]);
		/* A swap must show, so its operand is never the element. */
		model_sample(atomic->type, atomic->form == FORM_COMPARE ? i + 3 : row,
			     bench->with[i]);
		memcpy(bench->want[i], bench->old[i], atomic->size);
		model_apply(atomic, bench->want[i], bench->with[i], bench->against[i]);
	}
}

static struct atomic aimed(struct bench *bench, struct atomic atomic, size_t count, size_t offset)
{
	size_t len = count * atomic.size;

	atomic.operand = slice(bench->operand, offset, len);
	atomic.compare = slice(bench->compare, offset, len);
	atomic.result = slice(bench->result, offset, len);
	atomic.remote = slice(bench->remote, offset, len);
	return atomic;
}

static void check_values(struct bench *bench, struct atomic atomic, size_t first)
{
	size_t size = atomic.size, len = atomic.remote.len;
	bool fetches = atomic.form != FORM_PLAIN;

	memset(atomic.remote.data - 1, GUARD, len + 2);
	memset(atomic.result.data - 1, GUARD, len + 2);
	for (size_t at = 0, i = first; at < len; at += size, i = (i + 1) % PAIRS) {
		memcpy(atomic.remote.data + at, bench->old[i], size);
		memcpy(atomic.operand.data + at, bench->with[i], size);
		memcpy(atomic.compare.data + at, bench->against[i], size);
	}
	start_atomic(bench->pair.a, &atomic);
	require_flags(await_success(bench->pair.a->tx_cq, bench).flags,
		      FI_ATOMIC | (fetches ? FI_READ : FI_WRITE));
	for (size_t at = 0, i = first; at < len; at += size, i = (i + 1) % PAIRS) {
		if (!model_same(atomic.type, atomic.remote.data + at, bench->want[i]))
			fail("element %zu of %zu, pair %zu, is wrong", at / size, len / size, i);
		if (fetches && !model_same(atomic.type, atomic.result.data + at, bench->old[i]))
			fail("result %zu of %zu, pair %zu, is wrong", at / size, len / size, i);
	}
	require(atomic.remote.data[-1] == GUARD && atomic.remote.data[len] == GUARD);
	require(atomic.result.data[-1] == GUARD && atomic.result.data[len] == GUARD);
}

static bool is_promised(const struct node *node, const struct atomic *atomic)
{
	int op = atomic->op;

	if (!model_defines(atomic) || node->info->ep_attr->type == FI_EP_RDM)
		return model_defines(atomic);
	return has_atomics(node) && (atomic->type == FI_INT64 || atomic->type == FI_UINT64) &&
	       (op == FI_SUM || op == MODEL_DIFF || op == FI_ATOMIC_READ || op == FI_CSWAP);
}

/* Returns the most elements, or 0. */
static size_t check_statements(struct node *node, const struct atomic *atomic)
{
	static const uint64_t flags[FORMS] = { 0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC };
	int want = is_promised(node, atomic) ? 0 : -FI_EOPNOTSUPP;
	struct fi_atomic_attr attr = { 0 };
	size_t most = 0;

	require_eq(atomic_valid(node, atomic, &most), want);
	require_eq(
		fi_query_atomic(node->domain, atomic->type, atomic->op, &attr, flags[atomic->form]),
		want);
	if (!want)
		require(most && attr.count == most && attr.size == atomic->size);
	return want ? 0 : most;
}

static void check_operation(struct bench *bench, struct atomic atomic)
{
	size_t most = check_statements(bench->pair.a, &atomic);
	struct atomic excess = aimed(bench, atomic, most + 1, MODEL_LARGEST);

	require_eq(try_atomic(bench->pair.a, &excess), most ? -FI_EMSGSIZE : -FI_EOPNOTSUPP);
	if (!most)
		return;
	work_out(bench, &atomic);
	if (most == 1) {
		for (size_t i = 0; i < PAIRS; i += 3)
			check_values(bench, aimed(bench, atomic, 1, MODEL_LARGEST), i);
		return;
	}
	require(most >= PAIRS);
	check_values(bench, aimed(bench, atomic, 1, MODEL_LARGEST),
		     (7 * atomic.op + atomic.type) % PAIRS);
	check_values(bench, aimed(bench, atomic, most, MODEL_LARGEST), 0);
	check_values(bench, aimed(bench, atomic, PAIRS, 1), 0);
}

TEST_MSG_AND_RDM(atomics, just_what_is_stated_as_valid_is_taken_and_agrees_with_the_model)
{
	struct bench *bench = scratch(sizeof(*bench));

	bench->pair = open_pair(.type = type, .caps = one_sided_caps(type));
	bench->operand = new_buffer(bench->pair.a, .len = ROOM);
	bench->compare = new_buffer(bench->pair.a, .len = ROOM);
	bench->result = new_buffer(bench->pair.a, .len = ROOM);
	bench->remote = new_region(bench->pair.b, .len = ROOM);
	for (int form = 0; form < FORMS; form++) {
		for (int datatype = 0; datatype <= MODEL_TYPES; datatype++) {
			for (int op = 0; op <= MODEL_DIFF + 1; op++) {
				in_case("form %d, type %d, operation %d", form, datatype, op);
				check_operation(bench,
						(struct atomic){
							.call = (datatype + op) % (CALL_VECTOR + 1),
							.form = form,
							.type = datatype,
							.op = op,
							.size = datatype < MODEL_TYPES
									? model_size(datatype)
									: 1,
							.context = bench });
			}
		}
	}
	require_quiet(bench->pair.a->tx_cq);
}
