// SPDX-License-Identifier: BSD-2-Clause
/* Put, get and atomics, under each of MPI's three kinds of synchronisation. */
#include <stdint.h>
#include <string.h>

#include "harness.h"
#include "tests.h"

/* Transfers begin inside the window, so that a lost displacement shows. */
enum {
	DISPLACEMENT = 40
};

struct window {
	MPI_Win handle;
	void *base;
	int length;
	MPI_Group partner;
};

/* Brackets an epoch in which partners reach into each other's windows. */
struct epoch {
	void (*begin)(struct window *window);
	void (*end)(struct window *window);
};

static void window_open(struct window *window, int length)
{
	MPI_Group everyone;
	MPI_Info info;

	window->length = length;
	window->base = memset(buffer_alloc(length), 0, length);
	/* Without these two, MPICH 5 does not leave atomics to the provider. */
	MPI_Info_create(&info);
	MPI_Info_set(info, "accumulate_ops", "same_op");
	MPI_Info_set(info, "disable_shm_accumulate", "true");
	MPI_Win_create(window->base, length, 1, info, job.comm, &window->handle);
	MPI_Info_free(&info);
	MPI_Comm_group(job.comm, &everyone);
	MPI_Group_incl(everyone, 1, &job.partner, &window->partner);
	MPI_Group_free(&everyone);
}

static void window_close(struct window *window)
{
	MPI_Group_free(&window->partner);
	MPI_Win_free(&window->handle);
	buffer_free(window->base, window->length);
}

static void fence(struct window *window)
{
	MPI_Win_fence(0, window->handle);
}

static void lock_partner(struct window *window)
{
	meet_partner();
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job.partner, 0, window->handle);
}

static void unlock_partner(struct window *window)
{
	MPI_Win_unlock(job.partner, window->handle);
	meet_partner();
	/* Makes the partner's stores visible here, in either of MPI's memory models. */
	MPI_Win_lock(MPI_LOCK_SHARED, job.rank, 0, window->handle);
	MPI_Win_unlock(job.rank, window->handle);
}

static void post_and_start(struct window *window)
{
	MPI_Win_post(window->partner, 0, window->handle);
	MPI_Win_start(window->partner, 0, window->handle);
}

static void complete_and_wait(struct window *window)
{
	MPI_Win_complete(window->handle);
	MPI_Win_wait(window->handle);
}

static void put_and_get_back(const struct epoch *epoch, struct window *window, int length)
{
	void *out = buffer_alloc(length);
	void *in = buffer_alloc(length);

	fill(out, length, length);
	epoch->begin(window);
	MPI_Put(out, length, MPI_BYTE, job.partner, DISPLACEMENT, length, MPI_BYTE, window->handle);
	epoch->end(window);
	verify((char *)window->base + DISPLACEMENT, length, job.partner, length);

	epoch->begin(window);
	MPI_Get(in, length, MPI_BYTE, job.partner, DISPLACEMENT, length, MPI_BYTE, window->handle);
	epoch->end(window);
	verify(in, length, job.rank, length);
	buffer_free(in, length);
	buffer_free(out, length);
}

static void put_and_get(const struct epoch *epoch)
{
	static const int sizes[] = { 1, EACH_PROTOCOL, CHUNK_SIZE + 1 };
	struct window window;

	window_open(&window, DISPLACEMENT + sizes[ARRAY_SIZE(sizes) - 1]);
	for (int i = 0; i < ARRAY_SIZE(sizes); i++)
		put_and_get_back(epoch, &window, sizes[i]);
	window_close(&window);
}

static void put_and_get_between_fences(void)
{
	put_and_get(&(struct epoch){ fence, fence });
}

static void put_and_get_under_a_lock(void)
{
	put_and_get(&(struct epoch){ lock_partner, unlock_partner });
}

static void put_and_get_between_post_and_wait(void)
{
	put_and_get(&(struct epoch){ post_and_start, complete_and_wait });
}

static void accumulate_adds_every_rank_once(void)
{
	enum {
		COUNT = SIZE_RENDEZVOUS / sizeof(int)
	};
	static int terms[COUNT];
	struct window window;
	const int *sums;

	window_open(&window, sizeof(terms));
	sums = window.base;
	for (int i = 0; i < COUNT; i++)
		terms[i] = i + job.rank;

	fence(&window);
	for (int target = 0; target < job.size; target++)
		MPI_Accumulate(terms, COUNT, MPI_INT, target, 0, COUNT, MPI_INT, MPI_SUM,
			       window.handle);
	fence(&window);

	for (int i = 0; i < COUNT; i++)
		check(sums[i] == job.size * i + job.size * (job.size - 1) / 2, "sum %d is %d", i,
		      sums[i]);
	window_close(&window);
}

static void fetch_and_add_gives_out_each_ticket_once(void)
{
	enum {
		TICKETS = 20
	};
	const int one = 1, total = TICKETS * job.size;
	const size_t length = total * sizeof(int);
	int *holders = memset(buffer_alloc(length), 0, length);
	struct window window;

	window_open(&window, sizeof(int));
	MPI_Win_lock_all(0, window.handle);
	for (int i = 0; i < TICKETS; i++) {
		int ticket;

		MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 0, MPI_SUM, window.handle);
		MPI_Win_flush(0, window.handle);
		check(ticket >= 0 && ticket < total, "drew ticket %d of %d", ticket, total);
		holders[ticket]++;
	}
	MPI_Win_unlock_all(window.handle);

	MPI_Allreduce(MPI_IN_PLACE, holders, total, MPI_INT, MPI_SUM, job.comm);
	for (int i = 0; i < total; i++)
		check(holders[i] == 1, "ticket %d was drawn %d times", i, holders[i]);
	window_close(&window);
	buffer_free(holders, length);
}

static void compare_and_swap_has_one_winner(void)
{
	const int vacant = 0, mine = job.rank + 1;
	struct window window;
	int before, winners;

	window_open(&window, sizeof(int));
	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.handle);
	MPI_Compare_and_swap(&mine, &vacant, &before, MPI_INT, 0, 0, window.handle);
	MPI_Win_unlock(0, window.handle);

	winners = before == vacant;
	MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, job.comm);
	check(winners == 1, "%d ranks won", winners);
	window_close(&window);
}

static int64_t read_counter(const struct window *window, int place)
{
	int64_t value;

	MPI_Fetch_and_op(NULL, &value, MPI_INT64_T, 0, place * (MPI_Aint)sizeof(value), MPI_NO_OP,
			 window->handle);
	MPI_Win_flush(0, window->handle);
	return value;
}

static void contended_counters_lose_no_increment(void)
{
	enum {
		ROUNDS = 25,
		BY_SWAP = 0,
		BY_SUM = 1
	};
	const int64_t step = (int64_t)1 << 33;
	struct window window;

	window_open(&window, 2 * sizeof(int64_t));
	MPI_Win_lock_all(0, window.handle);
	for (int i = 0; i < ROUNDS; i++) {
		int64_t seen = 0, expected, next;

		MPI_Accumulate(&step, 1, MPI_INT64_T, 0, BY_SUM * sizeof(step), 1, MPI_INT64_T,
			       MPI_SUM, window.handle);
		do {
			expected = seen;
			next = expected + step;
			MPI_Compare_and_swap(&next, &expected, &seen, MPI_INT64_T, 0, BY_SWAP,
					     window.handle);
			MPI_Win_flush(0, window.handle);
		} while (seen != expected);
	}
	MPI_Barrier(job.comm);
	for (int place = BY_SWAP; place <= BY_SUM; place++) {
		int64_t total = read_counter(&window, place);

		check(total == step * ROUNDS * job.size, "counter %d is %lld steps", place,
		      (long long)(total / step));
	}
	MPI_Win_unlock_all(window.handle);
	window_close(&window);
}

const struct test one_sided_tests[] = {
	TEST(put_and_get_between_fences),
	TEST(put_and_get_under_a_lock),
	TEST(put_and_get_between_post_and_wait),
	TEST(accumulate_adds_every_rank_once),
	TEST(fetch_and_add_gives_out_each_ticket_once),
	TEST(compare_and_swap_has_one_winner),
	TEST(contended_counters_lose_no_increment),
	{ 0 },
};
