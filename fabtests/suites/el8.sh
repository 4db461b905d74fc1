# SPDX-License-Identifier: BSD-2-Clause
# The build against RHEL 8's glibc and kernel headers, run on that glibc and the simulator.
# shellcheck shell=bash disable=SC2034 # variables are shared with lib/
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

has_its_glibc() {
	local libc=$KEEL_CONDA-el8/x86_64-conda-linux-gnu/sysroot/lib64

	LD_TRACE_LOADED_OBJECTS=1 "$KEEL_BUILD/fabtests/keel_functional" | grep -F "libc.so.6 => $libc/"
	"$libc/ld-linux-x86-64.so.2" --library-path "$libc" "$libc/libc.so.6" | grep 'version 2.28'
}

full && [[ $(uname -m) == x86_64 ]] || exit 0
skip=${KEEL_NO_EL8:-}
[[ $listing ]] || KEEL_BUILD+=/el8
KEEL_SIM=$KEEL_BUILD/lab/sim/keel-sim
export FI_PROVIDER_PATH=$KEEL_BUILD/prefix/lib/libfabric

check el8/runs-on-that-glibc has_its_glibc
use_world mlx5
check el8/keelctl/doctor "${with_library[@]}" "$KEEL_BUILD/prefix/bin/keelctl" doctor
tests el8/functional keel_functional
FI_KEEL_SHM=yes tests el8/local keel_functional 'rdm_.*'
