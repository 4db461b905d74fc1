// SPDX-License-Identifier: BSD-2-Clause
/* Memory that is awkward to register: read-only, mapped anew, or in pieces. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "harness.h"
#include "tests.h"

static void send_from(const void *buffer, int length, int tag)
{
	struct message in;

	start_receive(&in, length, job.partner, tag);
	MPI_Send(buffer, length, MPI_BYTE, job.partner, tag, job.comm);
	finish_receive(&in);
}

static void *map_pages(void *address, int length)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);

	address = mmap(address, length, PROT_READ | PROT_WRITE, flags, -1, 0);
	check(address != MAP_FAILED, "cannot map %d bytes", length);
	return address;
}

static void read_only_buffers_can_be_sent(void)
{
	static const int sizes[] = { EACH_PROTOCOL, CHUNK_SIZE + 1 };

	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		void *pages = map_pages(NULL, sizes[i]);

		fill(pages, sizes[i], i);
		check(!mprotect(pages, sizes[i], PROT_READ), "cannot protect %d bytes", sizes[i]);
		send_from(pages, sizes[i], i);
		munmap(pages, sizes[i]);
	}
}

static void *map_file(int length, int number, int sharing)
{
	void *bytes = buffer_alloc(length), *pages;
	FILE *file = tmpfile();

	fill(bytes, length, number);
	check(file && fwrite(bytes, length, 1, file) == 1 && !fflush(file), "cannot write a file");
	pages = mmap(NULL, length, PROT_READ, sharing, fileno(file), 0);
	check(pages != MAP_FAILED, "cannot map %d bytes of a file", length);
	fclose(file);
	buffer_free(bytes, length);
	return pages;
}

static void read_only_mappings_of_files_can_be_sent(void)
{
	static const int sizes[] = { SIZE_EAGER, SIZE_RENDEZVOUS, CHUNK_SIZE + 1 };

	for (int i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		void *pages = map_file(sizes[i / 2], i, i % 2 ? MAP_SHARED : MAP_PRIVATE);

		send_from(pages, sizes[i / 2], i);
		munmap(pages, sizes[i / 2]);
	}
}

static void the_constants_of_a_program_can_be_sent(void)
{
	static const char constants[SIZE_RENDEZVOUS] = { 1, [SIZE_RENDEZVOUS - 1] = 2 };
	void *in = buffer_alloc(sizeof(constants));

	MPI_Sendrecv(constants, sizeof(constants), MPI_BYTE, job.partner, 0, in, sizeof(constants),
		     MPI_BYTE, job.partner, 0, job.comm, MPI_STATUS_IGNORE);
	check(!memcmp(in, constants, sizeof(constants)), "the constants arrived changed");
	buffer_free(in, sizeof(constants));
}

/* A registration that outlived its pages would send the old bytes. */
static void new_pages_at_an_old_address_are_the_ones_sent(void)
{
	void *pages = NULL;

	for (int i = 0; i < 4; i++) {
		pages = map_pages(pages, SIZE_RENDEZVOUS);
		fill(pages, SIZE_RENDEZVOUS, i);
		send_from(pages, SIZE_RENDEZVOUS, i);
	}
	munmap(pages, SIZE_RENDEZVOUS);
}

/* Sends `count` pieces that lie 3 bytes apart into pieces that lie 5 bytes apart. */
static void exchange_pieces(int count, int piece)
{
	const size_t out_stride = piece + 3, in_stride = piece + 5;
	char *out = buffer_alloc(count * out_stride);
	char *in = buffer_alloc(count * in_stride);
	const char blank = in[0];
	MPI_Datatype out_type, in_type;

	MPI_Type_vector(count, piece, (int)out_stride, MPI_BYTE, &out_type);
	MPI_Type_vector(count, piece, (int)in_stride, MPI_BYTE, &in_type);
	MPI_Type_commit(&out_type);
	MPI_Type_commit(&in_type);
	memset(out, 0, count * out_stride);
	for (int i = 0; i < count; i++)
		fill(out + i * out_stride, piece, i);

	MPI_Sendrecv(out, 1, out_type, job.partner, 0, in, 1, in_type, job.partner, 0, job.comm,
		     MPI_STATUS_IGNORE);

	for (int i = 0; i < count; i++) {
		verify(in + i * in_stride, piece, job.partner, i);
		for (size_t gap = piece; gap < in_stride; gap++)
			check(in[i * in_stride + gap] == blank, "the gap after piece %d changed",
			      i);
	}
	MPI_Type_free(&in_type);
	MPI_Type_free(&out_type);
	buffer_free(in, count * in_stride);
	buffer_free(out, count * out_stride);
}

/* MPICH passes a few large pieces on as an I/O vector, and packs the rest. */
static void non_contiguous_types_fill_only_their_pieces(void)
{
	exchange_pieces(2, 8);
	exchange_pieces(2, SIZE_EAGER);
	exchange_pieces(2, SIZE_RENDEZVOUS);
	exchange_pieces(4, SIZE_RENDEZVOUS);
	exchange_pieces(3000, 12);
}

const struct test buffer_tests[] = {
	TEST(read_only_buffers_can_be_sent),
	TEST(read_only_mappings_of_files_can_be_sent),
	TEST(the_constants_of_a_program_can_be_sent),
	TEST(new_pages_at_an_old_address_are_the_ones_sent),
	TEST(non_contiguous_types_fill_only_their_pieces),
	{ 0 },
};
