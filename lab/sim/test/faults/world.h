/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The world that all of these tests share, one test at a time:
 *
 *	keel-sim --profile mlx5 --profile cxgb4 --profile hns --profile irdma -- sim_faults --jobs 1
 *
 * Faults of the port are tried on hns, which reports every event. One test cannot be undone, so
 * a world serves for one run: mlx5's first loss of carrier.
 */
#ifndef SIM_TEST_WORLD_H
#define SIM_TEST_WORLD_H

#include "../common/pair.h"

enum {
	MLX5,
	CXGB4,
	HNS,
	IRDMA
};

#define FAULT_TEST(suite, name) Test(suite, name, .timeout = TEST_TIMEOUT_S, .fini = world_restore)

long control(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define count(name) control("count %s", name)

/* Names a command to run after the test, even if it fails. */
void afterwards(const char *format, ...) __attribute__((format(printf, 1, 2)));
void world_restore(void);

enum ibv_port_state port_state(struct ibv_context *context);

#endif
