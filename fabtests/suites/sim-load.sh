# SPDX-License-Identifier: BSD-2-Clause
# Floods, sleeping threads, shared receive contexts, matching against a model, and memory under load.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

unfit=^rdm_many_peers/ each_test_on mlx5 load keel_load 'rdm_.*'
skip=$(unless_may_lock 1024) each_test_on mlx5 load keel_load rdm_many_peers
each_test_on mlx5 load keel_load '(msg|framed)_.*'
# On iWARP a bare MSG endpoint cannot be flooded: a message that finds no receive ends it.
! full || each_test_on cxgb4 load keel_load 'framed_(start|ending|model)|.*_(shared_rx|limit)|(rdm|framed)_shallow'
only=/an_empty_receive each_test_on siw load keel_load '.*_shared_rx'
mpi_tests=threads check_each_mpi_on mlx5 mpi-threads
