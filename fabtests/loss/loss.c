/* SPDX-License-Identifier: BSD-2-Clause */
#include "loss.h"

#include <dlfcn.h>

#define DEFAULT_TIMEOUT_MS 60000

static int peer_timeout_ms = DEFAULT_TIMEOUT_MS;

static bool uses_defaults(void)
{
	return number_from("FABTESTS_DEFAULTS", 0);
}

/* Many of these tests run at once, and most of each is waiting. */
__attribute__((constructor)) static void be_patient(void)
{
	allow_long_waits(uses_defaults() ? 3 * DEFAULT_TIMEOUT_MS : PATIENCE_MS);
}

/* libfabric's verbs provider reads every symbol of the kernel, which costs more than most tests. */
FILE *fopen(const char *filename, const char *modes)
{
	__typeof__(&fopen) real = dlsym(RTLD_NEXT, "fopen");

	return real(strcmp(filename, "/proc/kallsyms") ? filename : "/dev/null", modes);
}

void use_timeout(int ms)
{
	char text[32];

	if (uses_defaults())
		return;
	peer_timeout_ms = ms;
	snprintf(text, sizeof(text), "%dms", ms);
	set_keel("PEER_TIMEOUT", text);
	set_keel("ACK_TIMEOUT", "100ms");
	set_keel("RETRY_COUNT", "1");
}

int timeout_ms(void)
{
	return peer_timeout_ms;
}

void outlast_timeout(void)
{
	sleep_ms(peer_timeout_ms + (uses_defaults() ? 10000 : 2000));
}

void require_took(int64_t start, int least_ms, int most_ms)
{
	int took = (int)(now_ms() - start);

	if (took < least_ms || took > most_ms + LATENESS_MS)
		fail("it took %d ms, and not from %d to %d", took, least_ms, most_ms);
}

void cut_path(void)
{
	sim("path sim0:1 sim0:1 down");
}

void restore_path(void)
{
	sim("path sim0:1 sim0:1 up");
}

size_t inject_backlog(struct workers both)
{
	size_t accepted;

	worker_stop(both.receiver);
	accepted =
		run(both.sender, send_until_refused, .count = BACKLOG, .tag = TAG, .inject = true);
	require(accepted > 0);
	return accepted;
}
