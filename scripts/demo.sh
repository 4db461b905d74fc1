# SPDX-License-Identifier: BSD-2-Clause
# ./dev demo: builds keel, and runs examples/demo.sh where there is an RDMA device.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"

(($# == 0)) || die "usage: ./dev demo"
need_packages build run
choose_target
[[ $KEEL_TARGET != lab ]] || need_lab
build_provider
build_mpi_program openmpi "$KEEL_BUILD/openmpi/mpi_ring" "$KEEL_SOURCE/examples/mpi_ring.c"
select_provider
run_at device 300 "$KEEL_BUILD" bash "$KEEL_SOURCE/examples/demo.sh" "$KEEL_BUILD/openmpi/mpi_ring"
[[ $KEEL_TARGET != lab ]] || say "the timings are those of a software device, and say nothing of hardware"
