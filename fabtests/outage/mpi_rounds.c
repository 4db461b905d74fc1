// SPDX-License-Identifier: BSD-2-Clause
/*
 * An MPI job for faults to hit. On 2 or 4 ranks it repeats one round of checked traffic.
 *
 *	mpi_rounds FOLDER
 *
 * Rank 0 adds a line to FOLDER/rounds after each round: the time of day in milliseconds. It ends
 * the job once FOLDER/stop exists. Of 4 ranks, 0 and 3 do not talk until FOLDER/mingle exists, and
 * neither do 1 and 2. That is why there is no collective over all ranks.
 */
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#include "../mpi/harness.h"
#include "rounds.h"

enum order {
	CARRY_ON,
	MINGLE,
	STOP
};

enum {
	MOST_RANKS = 4,
	TAGS = 32000,
};

static const int sizes[] = { EACH_PROTOCOL, 0, EAGER_LIMIT + 1, 1, SIZE_EAGER };

/* Only the partner reaches into it. */
struct exposed {
	int64_t tickets;
	int64_t sum;
	uint8_t bytes[SIZE_RENDEZVOUS];
};

static long sent[MOST_RANKS], received[MOST_RANKS];

static void send_next(struct message *message, int length, int to)
{
	start_send(message, length, to, (int)(sent[to]++ % TAGS));
}

/* Any tag matches, so a message that is lost, doubled or overtaken shows as a wrong number. */
static void receive_next(int length, int from)
{
	int number = (int)(received[from]++ % TAGS);
	void *data = buffer_alloc(length);
	MPI_Status status;

	MPI_Recv(data, length, MPI_BYTE, from, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
	check_status(&status, from, number, length);
	verify(data, length, from, number);
	buffer_free(data, length);
}

static void trade_messages(int peer, int round)
{
	struct message out[ARRAY_SIZE(sizes)];
	const int count = ARRAY_SIZE(sizes);

	for (int i = 0; i < count; i++)
		send_next(&out[i], sizes[(round + i) % count], peer);
	for (int i = 0; i < count; i++)
		receive_next(sizes[(round + i) % count], peer);
	for (int i = 0; i < count; i++)
		finish_send(&out[i]);
}

static void count_remotely(MPI_Win window, int target, int round)
{
	const int64_t one = 1, step = round + 1;
	int64_t ticket;

	MPI_Accumulate(&step, 1, MPI_INT64_T, target, offsetof(struct exposed, sum), 1, MPI_INT64_T,
		       MPI_SUM, window);
	MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, target, offsetof(struct exposed, tickets),
			 MPI_SUM, window);
	MPI_Win_flush(target, window);
	check(ticket == round, "drew ticket %lld in round %d", (long long)ticket, round);
}

static void put_and_get_back(MPI_Win window, int target, int round)
{
	static const int lengths[] = { EACH_PROTOCOL };
	static uint8_t out[SIZE_RENDEZVOUS], in[SIZE_RENDEZVOUS];
	const int length = lengths[round % ARRAY_SIZE(lengths)];
	const MPI_Aint place = offsetof(struct exposed, bytes);

	fill(out, length, round);
	MPI_Put(out, length, MPI_BYTE, target, place, length, MPI_BYTE, window);
	MPI_Win_flush(target, window);
	MPI_Get(in, length, MPI_BYTE, target, place, length, MPI_BYTE, window);
	MPI_Win_flush(target, window);
	verify(in, length, job.rank, round);
}

static enum order read_order(void)
{
	if (!access("stop", F_OK))
		return STOP;
	return access("mingle", F_OK) ? CARRY_ON : MINGLE;
}

/* From rank 0 to its neighbour, and from those two to their partners. */
static enum order spread_order(void)
{
	int order = job.rank ? CARRY_ON : (int)read_order();

	if (job.rank)
		MPI_Recv(&order, 1, MPI_INT, job.leads ? 0 : job.partner, TAGS, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
	else if (job.size == MOST_RANKS)
		MPI_Send(&order, 1, MPI_INT, 1, TAGS, MPI_COMM_WORLD);
	if (job.leads)
		MPI_Send(&order, 1, MPI_INT, job.partner, TAGS, MPI_COMM_WORLD);
	return order;
}

static int run_rounds(MPI_Win window)
{
	const int target = job.leads;
	enum order order;
	int round;

	MPI_Win_lock_all(0, window);
	for (round = 0; (order = spread_order()) != STOP; round++) {
		trade_messages(job.partner, round);
		count_remotely(window, target, round);
		put_and_get_back(window, target, round);
		if (job.size == MOST_RANKS)
			trade_messages(job.rank ^ 1, round);
		if (order == MINGLE)
			trade_messages(job.size - 1 - job.rank, round);
		if (job.rank == 0)
			note_round("rounds");
	}
	MPI_Win_unlock_all(window);
	return round;
}

/* The leader is its rank 0. */
static MPI_Comm partners_only(void)
{
	const int leader = job.leads ? job.rank : job.partner;
	const int ranks[] = { leader, leader + job.size / 2 };
	MPI_Group everyone, both;
	MPI_Comm comm;

	MPI_Comm_group(MPI_COMM_WORLD, &everyone);
	MPI_Group_incl(everyone, ARRAY_SIZE(ranks), ranks, &both);
	MPI_Comm_create_group(MPI_COMM_WORLD, both, 0, &comm);
	MPI_Group_free(&both);
	MPI_Group_free(&everyone);
	return comm;
}

static MPI_Win expose(struct exposed *exposed, MPI_Comm comm)
{
	MPI_Win window;
	MPI_Info info;

	/* Without these two, MPICH 5 does not leave atomics to the provider. */
	MPI_Info_create(&info);
	MPI_Info_set(info, "accumulate_ops", "same_op");
	MPI_Info_set(info, "disable_shm_accumulate", "true");
	MPI_Win_create(exposed, sizeof(*exposed), 1, info, comm, &window);
	MPI_Info_free(&info);
	return window;
}

static void check_totals(const struct exposed *exposed, int64_t rounds)
{
	int stray;

	check(exposed->tickets == rounds && exposed->sum == rounds * (rounds + 1) / 2,
	      "after %lld rounds, the counters are %lld and %lld", (long long)rounds,
	      (long long)exposed->tickets, (long long)exposed->sum);
	MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &stray, MPI_STATUS_IGNORE);
	check(!stray, "a message is left over");
}

int main(int argc, char **argv)
{
	static struct exposed exposed;
	MPI_Comm partners;
	MPI_Win window;
	int rounds;

	MPI_Init(&argc, &argv);
	job.comm = MPI_COMM_WORLD;
	job.test = "rounds";
	MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job.size);
	check(argc == 2 && (job.size == 2 || job.size == MOST_RANKS),
	      "usage: mpi_rounds FOLDER, on 2 or 4 ranks");
	check(job.rank || !chdir(argv[1]), "cannot enter %s", argv[1]);
	job.partner = (job.rank + job.size / 2) % job.size;
	job.leads = job.rank < job.partner;

	partners = partners_only();
	window = expose(&exposed, partners);
	rounds = run_rounds(window);
	MPI_Win_free(&window);
	MPI_Comm_free(&partners);
	check_totals(&exposed, rounds);

	printf("rank %d is whole after %d rounds and %lld bytes\n", job.rank, rounds, job.received);
	MPI_Finalize();
	return 0;
}
