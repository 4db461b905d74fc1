/* SPDX-License-Identifier: BSD-2-Clause */
#include "adapter/dma.h"

#include <endian.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Raw system calls: to a sanitizer, this is an adapter's access and not the program's. */
static bool transfer(long call, const struct sim_object *owner, uint64_t address, void *data,
		     size_t len)
{
	const struct iovec local = { data, len }, remote = { (void *)(uintptr_t)address, len };

	return syscall(call, (long)sim_pid_of(owner), &local, 1UL, &remote, 1UL, 0UL) == (long)len;
}

bool cx_dma_read(const struct sim_object *owner, uint64_t from, void *to, size_t len)
{
	return transfer(SYS_process_vm_readv, owner, from, to, len);
}

bool cx_dma_write(const struct sim_object *owner, uint64_t to, const void *from, size_t len)
{
	return transfer(SYS_process_vm_writev, owner, to, (void *)from, len);
}

static bool read_word(const struct sim_object *owner, uint64_t address, uint32_t *value)
{
	uint32_t word = 0;
	bool read = cx_dma_read(owner, address, &word, sizeof(word));

	*value = be32toh(word);
	return read;
}

bool cx_read_record(const struct sim_object *owner, uint64_t record, unsigned int word,
		    uint32_t *value)
{
	uint64_t address = record + word * sizeof(*value);
	uint32_t before;

	if (!read_word(owner, address, value))
		return false;
	/* The kernel may copy byte by byte while the owner writes, so two reads have to agree. */
	do {
		before = *value;
		if (!read_word(owner, address, value))
			return false;
	} while (*value != before);
	return true;
}
