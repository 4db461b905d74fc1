// SPDX-License-Identifier: BSD-2-Clause
/* Operations that end in an unusual way, or that must not end yet. */
#include "harness.h"
#include "tests.h"

static const int sizes[] = { EACH_PROTOCOL };

enum {
	TAG = 5,
	TAG_FOLLOWING
};

static void cancelled_receive_takes_no_message(void)
{
	struct message cancelled, kept;
	MPI_Status status;
	int was_cancelled;

	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		start_receive(&cancelled, sizes[i], i % 2 ? MPI_ANY_SOURCE : job.partner, TAG);
		start_receive(&kept, sizes[i], job.partner, TAG);
		MPI_Cancel(&cancelled.request);
		MPI_Wait(&cancelled.request, &status);
		MPI_Test_cancelled(&status, &was_cancelled);
		check(was_cancelled, "an unmatched receive was not cancelled");

		meet_partner();
		send_checked(sizes[i], job.partner, TAG);
		finish_receive(&kept);
		/* With no length, the guard covers the start of the buffer. */
		buffer_free(cancelled.data, 0);
	}
}

static void truncate_message(int length, int room, bool expected)
{
	struct message in, out;
	int error_class;

	if (expected)
		start_receive(&in, room, job.partner, TAG);
	meet_partner();
	start_send(&out, length, job.partner, TAG);
	meet_partner();
	if (!expected)
		start_receive(&in, room, job.partner, TAG);

	MPI_Error_class(MPI_Wait(&in.request, MPI_STATUS_IGNORE), &error_class);
	check(error_class == MPI_ERR_TRUNCATE, "%d bytes into %d gave error class %d", length, room,
	      error_class);
	buffer_free(in.data, room);
	finish_send(&out);

	start_send(&out, length, job.partner, TAG_FOLLOWING);
	receive_checked(length, job.partner, TAG_FOLLOWING);
	finish_send(&out);
}

static void truncation_is_reported_and_harms_nothing(void)
{
	/* MPICH raises the errors of MPI_Wait on MPI_COMM_WORLD in some versions. */
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	MPI_Comm_set_errhandler(job.comm, MPI_ERRORS_RETURN);
	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		truncate_message(sizes[i], sizes[i] - 1, true);
		truncate_message(sizes[i], 8, false);
	}
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

static void synchronous_send_waits_for_its_receive(void)
{
	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		void *buffer = buffer_alloc(sizes[i]);
		struct message in;
		MPI_Request request;
		int done;

		fill(buffer, sizes[i], TAG);
		MPI_Issend(buffer, sizes[i], MPI_BYTE, job.partner, TAG, job.comm, &request);
		/* The first meeting delivers the message, and the second any answer to it. */
		meet_partner();
		meet_partner();
		MPI_Test(&request, &done, MPI_STATUS_IGNORE);
		check(!done, "a synchronous send of %d bytes ended with no receive", sizes[i]);
		meet_partner();
		receive_checked(sizes[i], job.partner, TAG);
		MPI_Wait(&request, MPI_STATUS_IGNORE);

		start_receive(&in, sizes[i], job.partner, TAG);
		MPI_Ssend(buffer, sizes[i], MPI_BYTE, job.partner, TAG, job.comm);
		finish_receive(&in);
		buffer_free(buffer, sizes[i]);
	}
}

const struct test completion_tests[] = {
	TEST(cancelled_receive_takes_no_message),
	TEST(truncation_is_reported_and_harms_nothing),
	TEST(synchronous_send_waits_for_its_receive),
	{ 0 },
};
