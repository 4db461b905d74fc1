# SPDX-License-Identifier: BSD-2-Clause
# What upstream's providers serve, under both versions of libfabric; and the MPIs on the paths that
# scalable endpoints, shared contexts and chosen keys open to them.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

(
	unset FI_PROVIDER
	tests_on mlx5 hints keel_sweep
	conda_tests_on mlx5 hints keel_sweep
)

mpich_says() { # LINE
	mpi mpich 2
	grep -qF "$1" "$log" || fail "MPICH did not print '$1'"
}

check_mpich() { # NAME LINE
	skip=$KEEL_NO_CONDA check_on mlx5 "mpi-features/mpich/$1" mpich_says "$2"
}

check_openmpi5() { # NAME
	skip=$KEEL_NO_OPENMPI5 check_on mlx5 "mpi-features/openmpi5/$1" mpi openmpi5 2
}

mpi_tests=threads MPIR_CVAR_CH4_NUM_VCIS=4 check_mpich four-vcis 'MPIDI_OFI_ENABLE_SCALABLE_ENDPOINTS: 1'
mpi_tests=threads FI_KEEL_SHM=yes MPIR_CVAR_CH4_NUM_VCIS=4 check_mpich four-vcis-in-shared-memory 'num_vcis: 4'
mpi_tests=one_sided MPIR_CVAR_CH4_OFI_ENABLE_MR_PROV_KEY=0 MPIR_CVAR_CH4_OFI_ENABLE_MR_VIRT_ADDRESS=0 \
	check_mpich chosen-keys 'MPIDI_OFI_ENABLE_MR_PROV_KEY: 0'
mpi_tests=one_sided MPIR_CVAR_CH4_OFI_ENABLE_SCALABLE_ENDPOINTS=0 MPIR_CVAR_CH4_OFI_ENABLE_SHARED_CONTEXTS=1 \
	check_mpich shared-contexts 'MPIDI_OFI_ENABLE_SHARED_CONTEXTS: 1'

check_openmpi5 defaults
mpi_tests=threads check_openmpi5 threads
# Freed memory is overwritten, so that any use of a closed CQ crashes.
mpi_tests=threads OMPI_MCA_mtl_ofi_enable_sep=1 OMPI_MCA_mtl_ofi_thread_grouping=1 OMPI_MCA_mtl_ofi_num_ctxts=16 \
	GLIBC_TUNABLES=glibc.malloc.perturb=165:glibc.malloc.tcache_count=0 \
	check_openmpi5 threads-on-contexts
