/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether one rank may read another's memory, which saves a large message its second copy. A
 * process may always read itself, and Yama lets it read its children, so two children try it.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checks.h"

#define TWO_COPIES "large messages between processes are copied twice"

enum {
	NOT_TRIED = -1,
	YAMA_NO_ATTACH = 3, /* which lasts until a reboot */
};

static const struct topic topic = { .check = "single_copy" };

/* Returns 0, or the errno of the read. */
static int read_from_child(pid_t target)
{
	static char byte;
	const struct iovec both = { &byte, sizeof(byte) };
	pid_t reader = fork();
	int status;

	if (!reader)
		_exit(process_vm_readv(target, &both, 1, &both, 1, 0) < 0 ? errno : 0);
	if (reader < 0 || waitpid(reader, &status, 0) != reader || !WIFEXITED(status))
		return NOT_TRIED;
	return WEXITSTATUS(status);
}

static int read_between_siblings(void)
{
	pid_t parent = getpid(), target = fork();
	int error;

	if (target < 0)
		return NOT_TRIED;
	if (!target) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (getppid() == parent)
			pause();
		_exit(0);
	}
	error = read_from_child(target);
	kill(target, SIGKILL);
	waitpid(target, NULL, 0);
	return error;
}

/* 0 without Yama. */
static int read_ptrace_scope(void)
{
	FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	int digit;

	if (!file)
		return 0;
	digit = fgetc(file);
	fclose(file);
	return digit == EOF ? 0 : digit - '0';
}

static void report_refusal(struct report *report, int error)
{
	int scope = error == EPERM ? read_ptrace_scope() : 0;

	if (!scope) {
		report_finding(report, topic, LEVEL_NOTE, TWO_COPIES ": process_vm_readv fails: %s",
			       strerror(error));
		report_remedy(report,
			      "for one copy, allow process_vm_readv and process_vm_writev in the "
			      "seccomp profile or security policy");
		return;
	}
	report_finding(report, topic, LEVEL_NOTE,
		       TWO_COPIES
		       ": process_vm_readv is refused, and kernel.yama.ptrace_scope is %d",
		       scope);
	report_remedy(report,
		      "for one copy, set kernel.yama.ptrace_scope=0%s; any process may then "
		      "trace the others of its user",
		      scope == YAMA_NO_ATTACH ? " and reboot" : "");
}

void check_single_copy(struct report *report)
{
	int error = read_between_siblings();

	if (error == NOT_TRIED)
		report_finding(report, topic, LEVEL_NOTE,
			       "whether large messages are copied once is not known: two child "
			       "processes could not be run");
	else if (error)
		report_refusal(report, error);
	else
		report_finding(
			report, topic, LEVEL_OK,
			"large messages between processes are copied once, by process_vm_readv");
}
