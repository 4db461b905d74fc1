// SPDX-License-Identifier: BSD-2-Clause
/*
 * An MPI job of 4 ranks on two hosts. Each rank sends to all the others without waiting for any,
 * and receives from MPI_ANY_SOURCE. It takes FOLDER as mpi_rounds does. Rank 0 also adds lines to
 * FOLDER/local-rounds, for the traffic with its neighbour alone.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../mpi/harness.h"
#include "rounds.h"

enum {
	RANKS = 4,
	IN_FLIGHT = 3,
	TAGS = 32000,
	LAST_TAG = TAGS,
};

static const int sizes[] = { EACH_PROTOCOL, 1 };

static struct peer {
	struct message out[IN_FLIGHT];
	long sent, completed, received, received_then;
	long expected;	  /* as its last message says */
	long last_posted; /* these two are of the receive that completed last */
	int last_tag;
} peers[RANKS];

static int size_of(long number)
{
	return sizes[number % ARRAY_SIZE(sizes)];
}

static void finish_sends(struct peer *peer)
{
	for (int done = 1; done && peer->completed < peer->sent; peer->completed += done) {
		struct message *oldest = &peer->out[peer->completed % IN_FLIGHT];

		MPI_Request_get_status(oldest->request, &done, MPI_STATUS_IGNORE);
		if (done)
			finish_send(oldest);
	}
}

static void send_more(int to)
{
	struct peer *peer = &peers[to];

	finish_sends(peer);
	for (; peer->sent < peer->completed + IN_FLIGHT; peer->sent++)
		start_send(&peer->out[peer->sent % IN_FLIGHT], size_of(peer->sent), to,
			   (int)(peer->sent % TAGS));
}

/* Receives match in the order of posting, so those of one source must show its numbers in turn. */
static struct receive {
	MPI_Request request;
	MPI_Status status;
	long posted; /* 0 while it is free */
	char data[SIZE_RENDEZVOUS];
} receives[RANKS * IN_FLIGHT];

/* Returns 1 for a peer's last message. */
static int check_message(const struct receive *receive)
{
	int from = receive->status.MPI_SOURCE, tag = receive->status.MPI_TAG;
	struct peer *peer = &peers[from];

	if (tag == LAST_TAG) {
		memcpy(&peer->expected, receive->data, sizeof(peer->expected));
		return 1;
	}
	check_status(&receive->status, from, tag, size_of(tag));
	verify(receive->data, size_of(tag), from, tag);
	check((receive->posted > peer->last_posted) ==
		      ((tag - peer->last_tag + TAGS) % TAGS < TAGS / 2),
	      "messages %d and %d of rank %d matched out of order", tag, peer->last_tag, from);
	peer->last_posted = receive->posted;
	peer->last_tag = tag;
	peer->received++;
	return 0;
}

static int receive_more(void)
{
	static long posted;
	int ended = 0, done;

	for (struct receive *receive = receives; receive < receives + ARRAY_SIZE(receives);
	     receive++) {
		if (!receive->posted) {
			MPI_Irecv(receive->data, sizeof(receive->data), MPI_BYTE, MPI_ANY_SOURCE,
				  MPI_ANY_TAG, job.comm, &receive->request);
			receive->posted = ++posted;
		}
		MPI_Test(&receive->request, &done, &receive->status);
		if (done) {
			ended += check_message(receive);
			receive->posted = 0;
		}
	}
	return ended;
}

static bool has_round(const struct peer *peer)
{
	return peer->received >= peer->received_then + ARRAY_SIZE(sizes);
}

static void note_rounds(void)
{
	if (has_round(&peers[1])) {
		note_round("local-rounds");
		peers[1].received_then = peers[1].received;
	}
	if (has_round(&peers[2]) && has_round(&peers[3])) {
		note_round("rounds");
		peers[2].received_then = peers[2].received;
		peers[3].received_then = peers[3].received;
	}
}

static void cancel_receives(void)
{
	for (struct receive *receive = receives; receive < receives + ARRAY_SIZE(receives);
	     receive++) {
		int canceled;

		if (!receive->posted)
			continue;
		MPI_Cancel(&receive->request);
		MPI_Wait(&receive->request, &receive->status);
		MPI_Test_cancelled(&receive->status, &canceled);
		check(canceled, "a message is left over");
	}
}

/* Rank 0 begins, and each other rank when it has a peer's last message. */
static void end_job(int ended)
{
	MPI_Request last[RANKS];

	for (int to = 0; to < RANKS; to++)
		MPI_Isend(&peers[to].sent, 1, MPI_LONG, to, LAST_TAG, job.comm, &last[to]);
	for (struct peer *peer = peers; peer < peers + RANKS; peer++) {
		while (ended < RANKS || peer->received != peer->expected ||
		       peer->completed < peer->sent) {
			ended += receive_more();
			finish_sends(peer);
		}
	}
	MPI_Waitall(RANKS, last, MPI_STATUSES_IGNORE);
	cancel_receives();
}

int main(int argc, char **argv)
{
	int ended = 0;

	MPI_Init(&argc, &argv);
	job.comm = MPI_COMM_WORLD;
	job.test = "mixed";
	MPI_Comm_rank(job.comm, &job.rank);
	MPI_Comm_size(job.comm, &job.size);
	check(argc == 2 && job.size == RANKS, "usage: mpi_mixed FOLDER, on 4 ranks");
	check(job.rank || !chdir(argv[1]), "cannot enter %s", argv[1]);
	while (!ended && (job.rank || access("stop", F_OK))) {
		for (int i = 1; i < RANKS; i++)
			send_more((job.rank + i) % RANKS);
		ended = receive_more();
		if (!job.rank)
			note_rounds();
	}
	end_job(ended);
	printf("rank %d is whole after %lld bytes\n", job.rank, job.received);
	MPI_Finalize();
	return 0;
}
