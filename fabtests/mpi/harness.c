// SPDX-License-Identifier: BSD-2-Clause
#include "harness.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	BLANK = 0xa5,
	GUARD_SIZE = 64,
	TAG_MEET = 32767, /* the highest tag that every MPI allows */
};

struct job job;

void fail(const char *file, int line, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "%s:%d: rank %d, %s: %s\n", file, line, job.rank, job.test, text);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	abort();
}

void *buffer_alloc(size_t length)
{
	void *buffer = malloc(length + GUARD_SIZE);

	check(buffer, "cannot allocate %zu bytes", length);
	return memset(buffer, BLANK, length + GUARD_SIZE);
}

void buffer_free(void *buffer, size_t length)
{
	const uint8_t *guard = (uint8_t *)buffer + length;

	for (int i = 0; i < GUARD_SIZE; i++)
		check(guard[i] == BLANK, "a buffer of %zu bytes was overrun at +%d", length, i);
	free(buffer);
}

/* No short period, so that a chunk which lands at the wrong offset shows. */
static uint8_t pattern(int sender, int number, int offset)
{
	uint32_t x = offset * 0x9e3779b1U + number * 0x85ebca6bU + sender * 0xc2b2ae35U;

	return ((x ^ (x >> 15)) * 0x2c1b3c6dU) >> 24;
}

void fill(void *buffer, int length, int number)
{
	uint8_t *bytes = buffer;
	int sender = job.rank;

	for (int i = 0; i < length; i++)
		bytes[i] = pattern(sender, number, i);
}

void verify(const void *buffer, int length, int sender, int number)
{
	const uint8_t *bytes = buffer;

	for (int i = 0; i < length; i++)
		check(bytes[i] == pattern(sender, number, i),
		      "message %d from rank %d: byte %d of %d is %#x, not %#x", number, sender, i,
		      length, bytes[i], pattern(sender, number, i));
	if (sender != job.rank)
		job.received += length;
}

void check_status(const MPI_Status *status, int source, int tag, int length)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	check(status->MPI_SOURCE == source && status->MPI_TAG == tag && count == length,
	      "got %d bytes from rank %d with tag %d, not %d bytes from rank %d with tag %d", count,
	      status->MPI_SOURCE, status->MPI_TAG, length, source, tag);
}

static void message_init(struct message *message, int length, int peer, int tag)
{
	*message = (struct message){
		.data = buffer_alloc(length),
		.length = length,
		.peer = peer,
		.tag = tag,
	};
}

void start_send(struct message *message, int length, int to, int tag)
{
	message_init(message, length, to, tag);
	fill(message->data, length, tag);
	MPI_Isend(message->data, length, MPI_BYTE, to, tag, job.comm, &message->request);
}

/* The buffer is wiped first, so that a send which was completed too early corrupts the data. */
static void release_sent(struct message *message)
{
	explicit_bzero(message->data, message->length);
	buffer_free(message->data, message->length);
}

void finish_send(struct message *message)
{
	MPI_Wait(&message->request, MPI_STATUS_IGNORE);
	release_sent(message);
}

void start_receive(struct message *message, int length, int from, int tag)
{
	message_init(message, length, from, tag);
	MPI_Irecv(message->data, length, MPI_BYTE, from, tag, job.comm, &message->request);
}

void finish_receive(struct message *message)
{
	MPI_Status status;

	MPI_Wait(&message->request, &status);
	check_status(&status, message->peer, message->tag, message->length);
	verify(message->data, message->length, message->peer, message->tag);
	buffer_free(message->data, message->length);
}

/* Not start_send() and finish_send(): Open MPI 4 injects only from a blocking send. */
void send_checked(int length, int to, int tag)
{
	struct message message;

	message_init(&message, length, to, tag);
	fill(message.data, length, tag);
	MPI_Send(message.data, length, MPI_BYTE, to, tag, job.comm);
	release_sent(&message);
}

void receive_checked(int length, int from, int tag)
{
	struct message message;

	start_receive(&message, length, from, tag);
	finish_receive(&message);
}

void meet_partner(void)
{
	MPI_Sendrecv(NULL, 0, MPI_BYTE, job.partner, TAG_MEET, NULL, 0, MPI_BYTE, job.partner,
		     TAG_MEET, job.comm, MPI_STATUS_IGNORE);
}
