/* SPDX-License-Identifier: BSD-2-Clause */
/* The trap works whatever a program does with SIGSEGV, and leaves real faults to the program. */
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "direct.h"

static sigjmp_buf recovery;
static void *volatile fault_address;

static void write_once(struct end *end)
{
	must(post_simple(end, IBV_WR_RDMA_WRITE, MESSAGE_SIZE));
	expect_success(end);
}

static void recover(int number, siginfo_t *info, void *context)
{
	fault_address = info->si_addr;
	siglongjmp(recovery, 1);
}

static void catch_faults(void)
{
	must(sigaction(SIGSEGV,
		       &(struct sigaction){ .sa_sigaction = recover, .sa_flags = SA_SIGINFO },
		       NULL));
}

static volatile char *forbidden_page(void)
{
	void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(page != MAP_FAILED);
	return page;
}

static void expect_only_own_fault(struct end *end)
{
	volatile char *page = forbidden_page();
	struct sigaction action;

	if (!sigsetjmp(recovery, 1)) {
		write_once(end);
		*page = 1;
	}
	require(fault_address == page);
	write_once(end);
	must(sigaction(SIGSEGV, NULL, &action));
	require(action.sa_sigaction == recover);
}

TEST(trap, a_handler_from_before_the_device_opens_gets_only_its_own_faults)
{
	struct end a, b;

	catch_faults();
	pair_open(&a, &b, (struct shape){ 0 });
	expect_only_own_fault(&a);
}

TEST(trap, a_later_handler_gets_only_its_own_faults)
{
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	require(signal(SIGSEGV, SIG_DFL) != SIG_ERR);
	write_once(&a);
	catch_faults();
	expect_only_own_fault(&a);
}

Test(trap, a_real_fault_still_ends_the_process, .signal = SIGSEGV, .timeout = TEST_TIMEOUT_S)
{
	struct end a, b;

	must(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }));
	end_open(&a, (struct shape){ 0 });
	end_open(&b, (struct shape){ 0 });
	*forbidden_page() = 1;
}

TEST(trap, a_thread_may_block_every_signal)
{
	struct end a, b;
	sigset_t all;

	sigfillset(&all);
	must(sigprocmask(SIG_BLOCK, &all, NULL));
	pair_open(&a, &b, (struct shape){ 0 });
	write_once(&a);
	must(pthread_sigmask(SIG_SETMASK, &all, NULL));
	write_once(&a);
}

#ifdef __x86_64__
/*
 * Each copies a block by one instruction, with a register and an operand that need most decoding.
 */
#define COPIER(name, size, load, store, reg)                                               \
	static void name(char *to, const char *from)                                       \
	{                                                                                  \
		for (long at = 0; at < BLOCK_SIZE; at += (size))                           \
			__asm__ volatile(load " (%1,%2), %%" reg "; " store " %%" reg      \
					      ", 0x1000(%0,%2)"                            \
					 :                                                 \
					 : "r"((uintptr_t)to - 0x1000), "r"(from), "r"(at) \
					 : "" reg, "memory");                              \
	}

COPIER(copy_mov, 8, "mov", "mov", "r11")
COPIER(copy_movnti, 8, "mov", "movnti", "rdx")
COPIER(copy_movq, 8, "movq", "movq", "xmm9")
COPIER(copy_movaps, 16, "movaps", "movaps", "xmm1")
COPIER(copy_movdqu, 16, "movdqu", "movdqu", "xmm12")
COPIER(copy_movntdq, 16, "movdqa", "movntdq", "xmm3")
COPIER(copy_vmovups, 16, "vmovups", "vmovups", "xmm10")
COPIER(copy_vmovdqu, 32, "vmovdqu", "vmovdqu", "ymm2")
COPIER(copy_vmovntdq, 32, "vmovdqa", "vmovntdq", "ymm14")

TEST(trap, a_copy_may_use_any_plain_store)
{
	static void (*const copiers[])(char *to, const char *from) = {
		copy_mov,     copy_movnti,  copy_movq,	  copy_movaps,	 copy_movdqu,
		copy_movntdq, copy_vmovups, copy_vmovdqu, copy_vmovntdq,
	};
	size_t count = COUNT_OF(copiers) - (__builtin_cpu_supports("avx") ? 0 : 3);
	struct direct direct;
	struct end a, b;

	pair_open(&a, &b, (struct shape){ 0 });
	direct_open(&direct, &a);
	for (size_t i = 0; i < count; i++) {
		const union write_wqe *wqe = build_write(&direct, i * MARK_SIZE);

		in_case("(copier %zu)", i);
		update_record(&direct);
		copiers[i](next_buffer(&direct), (const char *)wqe);
		expect_success(&a);
		require(is_filled(b.buffer, MARK, (i + 1) * MARK_SIZE));
	}
}
#endif
