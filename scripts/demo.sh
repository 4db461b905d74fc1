# SPDX-License-Identifier: BSD-2-Clause
# ./dev demo: builds keel, and runs examples/demo.sh on an adapter, the simulator or Soft-RoCE.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"

case $* in
'') ;;
--soft-roce) KEEL_TARGET=lab ;;
*) die "usage: ./dev demo [--soft-roce]" ;;
esac
need_packages build run
if [[ ${KEEL_TARGET:-} ]] || find_adapter >/dev/null; then
	choose_target
else
	KEEL_TARGET=simulator
	say "no RDMA adapter is active, so the adapter in this demo is SIMULATED"
fi
[[ $KEEL_TARGET != lab ]] || need_lab
build_provider
build_mpi_program openmpi "$KEEL_BUILD/openmpi/mpi_ring" "$KEEL_SOURCE/examples/mpi_ring.c"
select_provider

demo=(bash "$KEEL_SOURCE/examples/demo.sh" "$KEEL_BUILD/openmpi/mpi_ring")
need_openmpi5
if [[ $KEEL_NO_OPENMPI5 ]]; then
	say "leaving out Open MPI 5, which $KEEL_NO_OPENMPI5"
else
	build_mpi_program openmpi5 "$KEEL_BUILD/openmpi5/mpi_ring" "$KEEL_SOURCE/examples/mpi_ring.c"
	demo+=("$KEEL_OPENMPI5/bin/mpirun" "$KEEL_BUILD/openmpi5/mpi_ring")
fi
if [[ $KEEL_TARGET == simulator ]]; then
	build_simulator
	run_at host 300 "$KEEL_BUILD" "$KEEL_SIM" -- "${demo[@]}"
	say "the adapter was simulated, so the timings say nothing of hardware"
	say "./dev demo --soft-roce runs the same on the kernel's Soft-RoCE, in a QEMU guest"
else
	run_at device 300 "$KEEL_BUILD" "${demo[@]}"
	[[ $KEEL_TARGET != lab ]] || say "the timings are those of a software device, and say nothing of hardware"
fi
