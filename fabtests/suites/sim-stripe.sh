# SPDX-License-Identifier: BSD-2-Clause
# Large transfers on lanes: posted whole on one rail, striped over several, and through faults.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

stripe_tests() { # WORLD SUITES
	each_test_on "$1" stripe keel_stripe "$2"
}

full || export FABTESTS_BREAKS=100
stripe_tests mlx5 'overlap|self_test'
stripe_tests mlx5+mlx5 'rails|rail_faults|lane_faults|striped_breaks'
stripe_tests mlx5,late_writes=1+mlx5,late_writes=1 order
stripe_tests mlx5+mlx5+mlx5+mlx5 four_rails
for profile in irdma cxgb4; do
	only=$(unless_full '/(each_kind|no_byte)') stripe_tests "$profile+$profile" 'rails|striped_breaks'
done

full || exit 0
stripe_tests mlx5 slow_overlap
for profile in irdma cxgb4 qedr bnxt_re; do
	stripe_tests "$profile" overlap
	stripe_tests "$profile,late_writes=1+$profile,late_writes=1" 'order|lane_faults'
done
stripe_tests irdma+irdma rail_faults
