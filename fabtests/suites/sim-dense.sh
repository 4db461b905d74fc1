# SPDX-License-Identifier: BSD-2-Clause
# A rank on a dense node: wake-ups, progress, the firmware's load, limits, and single drivers' habits.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

on() { # WORLD SUITES
	each_test_on "$1" dense keel_dense "$2"
}

on mlx5 'wakeups|requests|real_time|firmware|shortage|vectors'
tests_on mlx5 dense keel_dense '(rdm|framed)_progress|rdm_backlog'
only='/(no_work|nor_does)' tests_on irdma dense keel_dense rdm_progress
only='/(no_work|nor_does)' tests_on cxgb4 dense keel_dense rdm_progress
on mlx5,pins_memory=2 memlock
on mlx5,max_sq_bytes=2097152 deep_queue
only=/an_idle_rank on mlx4+mlx4 firmware
on mlx4,lmc=2 'partitions|datagrams'
on mana '.*_no_inline'
# Older kernels give mana no vendor id.
on mana,vendor_id=0 '.*_no_inline'
on bnxt_re '(msg|rdm|framed)_blame'
on bnxt_re,blames_oldest=2 merged_blame

full || exit 0
on irdma 'wakeups|firmware'
tests_on siw dense keel_dense '(rdm|framed)_progress'
on mlx4 lasting_route
