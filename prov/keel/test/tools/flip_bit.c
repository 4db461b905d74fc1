/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Damages each large copy in a simulated world. The keeper copies too, so it has to preload this.
 */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	/* Above keel's own headers and copied messages, so that only the payload suffers. */
	LARGE = 16384,
	ARGUMENTS = 6,
};

long syscall(long sysno, ...)
{
	__typeof__(&syscall) next = (__typeof__(&syscall))dlsym(RTLD_NEXT, "syscall");
	long word[ARGUMENTS], ret;
	va_list arguments;
	char *victim = NULL;

	va_start(arguments, sysno);
	for (int i = 0; i < ARGUMENTS; i++)
		word[i] = va_arg(arguments, long);
	va_end(arguments);
	if (sysno == SYS_process_vm_writev) {
		const struct iovec *from = (const struct iovec *)word[1];

		if (from->iov_len >= LARGE)
			victim = (char *)from->iov_base + from->iov_len / 2;
	}
	if (victim)
		*victim ^= 1;
	ret = next(sysno, word[0], word[1], word[2], word[3], word[4], word[5]);
	if (victim)
		*victim ^= 1;
	return ret;
}
