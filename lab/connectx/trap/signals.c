/* SPDX-License-Identifier: BSD-2-Clause */
#include "trap/signals.h"

#include <errno.h>
#include <signal.h>

#include "interpose.h"

static bool (*_Atomic trap)(void *address, ucontext_t *context);
static struct sigaction program_action;

static void pass_to_program(int number, siginfo_t *info, ucontext_t *context)
{
	struct sigaction action = program_action;

	if (action.sa_handler == SIG_IGN && info->si_code <= 0)
		return;
	/* A real fault comes again, with its address. */
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
		CX_NEXT(sigaction)(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
		if (info->si_code <= 0)
			raise(number);
		return;
	}
	if (action.sa_flags & SA_RESETHAND)
		program_action.sa_handler = SIG_DFL;
	if (!(action.sa_flags & SA_NODEFER))
		sigaddset(&action.sa_mask, number);
	CX_NEXT(pthread_sigmask)(SIG_SETMASK, &context->uc_sigmask, NULL);
	CX_NEXT(pthread_sigmask)(SIG_BLOCK, &action.sa_mask, NULL);
	if (action.sa_flags & SA_SIGINFO)
		action.sa_sigaction(number, info, context);
	else
		action.sa_handler(number);
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	int saved = errno;
	bool trapped = info->si_code > 0 && trap(info->si_addr, context);

	errno = saved;
	if (!trapped)
		pass_to_program(number, info, context);
}

void cx_catch_faults(bool (*handler)(void *address, ucontext_t *context))
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };

	if (trap)
		return;
	sigfillset(&action.sa_mask);
	CX_NEXT(sigaction)(SIGSEGV, NULL, &program_action);
	trap = handler;
	CX_NEXT(sigaction)(SIGSEGV, &action, NULL);
}

static const sigset_t *without_segv(const sigset_t *set, sigset_t *copy)
{
	if (!set)
		return NULL;
	*copy = *set;
	sigdelset(copy, SIGSEGV);
	return copy;
}

int sigaction(int sig, const struct sigaction *restrict act, struct sigaction *restrict oact)
{
	struct sigaction copy;

	if (act)
		copy = *act;
	if (sig != SIGSEGV || !trap) {
		if (act && sig != SIGSEGV)
			sigdelset(&copy.sa_mask, SIGSEGV);
		return CX_NEXT(sigaction)(sig, act ? &copy : NULL, oact);
	}
	if (oact)
		*oact = program_action;
	if (act)
		program_action = copy;
	return 0;
}

sighandler_t signal(int sig, sighandler_t handler)
{
	struct sigaction old;

	if (sig != SIGSEGV)
		return CX_NEXT(signal)(sig, handler);
	if (sigaction(sig, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART },
		      &old))
		return SIG_ERR;
	return old.sa_handler;
}

int pthread_sigmask(int how, const sigset_t *restrict newmask, sigset_t *restrict oldmask)
{
	sigset_t copy;

	return CX_NEXT(pthread_sigmask)(
		how, how == SIG_UNBLOCK ? newmask : without_segv(newmask, &copy), oldmask);
}

int sigprocmask(int how, const sigset_t *restrict set, sigset_t *restrict oset)
{
	sigset_t copy;

	return CX_NEXT(sigprocmask)(how, how == SIG_UNBLOCK ? set : without_segv(set, &copy), oset);
}
