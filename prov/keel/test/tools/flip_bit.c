/* SPDX-License-Identifier: BSD-2-Clause */
/* Preloaded in front of the simulator, it damages each large copy that a process makes to itself.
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

	va_start(arguments, sysno);
	for (int i = 0; i < ARGUMENTS; i++)
		word[i] = va_arg(arguments, long);
	va_end(arguments);
	ret = next(sysno, word[0], word[1], word[2], word[3], word[4], word[5]);
	if (sysno == SYS_process_vm_writev && ret >= LARGE && (pid_t)word[0] == getpid()) {
		const struct iovec *to = (const struct iovec *)word[3];

		((char *)to->iov_base)[to->iov_len / 2] ^= 1;
	}
	return ret;
}
