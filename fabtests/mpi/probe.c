// SPDX-License-Identifier: BSD-2-Clause
/* Looking at a message before receiving it: libfabric's peek and claim. */
#include "harness.h"
#include "tests.h"

static const int sizes[] = { 0, EACH_PROTOCOL };

enum {
	COUNT = ARRAY_SIZE(sizes),
	TAG_UNUSED = 1000
};

static void start_sends(struct message *out)
{
	for (int i = 0; i < COUNT; i++)
		start_send(&out[i], sizes[i], job.partner, i);
}

static void finish_sends(struct message *out)
{
	for (int i = 0; i < COUNT; i++)
		finish_send(&out[i]);
}

static void check_nothing_waits(int tag)
{
	MPI_Message handle;
	int found;

	MPI_Iprobe(MPI_ANY_SOURCE, tag, job.comm, &found, MPI_STATUS_IGNORE);
	check(!found, "a probe for tag %d found a message", tag);
	MPI_Improbe(MPI_ANY_SOURCE, tag, job.comm, &found, &handle, MPI_STATUS_IGNORE);
	check(!found, "a matched probe for tag %d found a message", tag);
}

static void probe_reports_the_full_length_and_leaves_the_message(void)
{
	struct message out[COUNT];
	MPI_Status status;

	start_sends(out);
	for (int i = 0; i < COUNT; i++) {
		MPI_Probe(job.partner, i, job.comm, &status);
		check_status(&status, job.partner, i, sizes[i]);
		MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, job.comm, &status);
		check_status(&status, job.partner, i, sizes[i]);
		check_nothing_waits(TAG_UNUSED);
		receive_checked(sizes[i], job.partner, i);
	}
	check_nothing_waits(MPI_ANY_TAG);
	finish_sends(out);
}

static void matched_probe_reserves_the_message(void)
{
	MPI_Message handles[COUNT];
	struct message out[COUNT];
	MPI_Status status;

	start_sends(out);
	for (int i = 0; i < COUNT; i++) {
		MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, job.comm, &handles[i], &status);
		check_status(&status, job.partner, i, sizes[i]);
	}
	check_nothing_waits(MPI_ANY_TAG);

	for (int i = COUNT - 1; i >= 0; i--) {
		void *buffer = buffer_alloc(sizes[i]);

		MPI_Mrecv(buffer, sizes[i], MPI_BYTE, &handles[i], &status);
		check_status(&status, job.partner, i, sizes[i]);
		verify(buffer, sizes[i], job.partner, i);
		buffer_free(buffer, sizes[i]);
	}
	finish_sends(out);
}

const struct test probe_tests[] = {
	TEST(probe_reports_the_full_length_and_leaves_the_message),
	TEST(matched_probe_reserves_the_message),
	{ 0 },
};
