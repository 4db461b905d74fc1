# SPDX-License-Identifier: BSD-2-Clause
# Thousands of peers: connection storms, parking, and what a handshake agrees on.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

scale_tests() { # WORLD SUITES
	each_test_on "$1" scale keel_scale "$2"
}

! full || export FABTESTS_PEERS=4000
scale_tests mlx5,max_qp=512 hub
FABTESTS_MESH=$(full && echo 100 || echo 30) scale_tests mlx5 'storms|.*_options'
FABTESTS_MESH=$(full && echo 20 || echo 10) scale_tests mlx5,qp_delay=10 slow_storms
scale_tests mlx5,max_qp=64 parking
for profile in irdma cxgb4; do
	only=$(unless_full '/(every_kind|work_that_meets)') scale_tests "$profile,max_qp=64" parking
done
scale_tests mlx4,ports=1+mlx4,ports=1 'infiniband|bond'
scale_tests mlx5+mlx5,mtu=1024,ece=3 unequal
scale_tests mlx5+mlx5 'first_path|bond'

full || exit 0
scale_tests mlx4 bond
scale_tests irdma storms
scale_tests cxgb4+cxgb4 first_path
