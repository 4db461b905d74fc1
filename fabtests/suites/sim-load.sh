# SPDX-License-Identifier: BSD-2-Clause
# Floods, sleeping threads, shared receive contexts, and matching against a model.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ports.sh"

# Each test has a world of its own, which it may leave broken.
load_tests() ( # WORLD SUITES
	use_world "$1"
	port_tests "sim/$1/load" "$2" keel_load
)

in_background load_tests mlx5 'rdm_.*'
in_background load_tests mlx5 '(msg|framed)_.*'
# On iWARP a bare MSG endpoint cannot be flooded: a message that finds no receive ends it.
in_background load_tests cxgb4 'framed_(start|ending|model)|.*_(shared_rx|limit)|(rdm|framed)_shallow'
mpi_tests=threads in_background check_each_mpi_on mlx5 mpi-threads
await_background
