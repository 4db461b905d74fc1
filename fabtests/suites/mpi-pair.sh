# SPDX-License-Identifier: BSD-2-Clause
# The MPI program, with half of the ranks in each of two guests.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

full || exit 0
check_each_mpi mpi-pair 2 guest1:1,guest2:1
one_sided=yes check mpi-pair/openmpi/2-ranks-btl-ofi mpi openmpi 2 guest1:1,guest2:1
check_each_mpi mpi-pair 4 guest1:2,guest2:2
one_sided=yes check mpi-pair/openmpi/4-ranks-btl-ofi mpi openmpi 4 guest1:2,guest2:2
FI_KEEL_SHM=yes check_each_mpi mpi-pair/local 4 guest1:2,guest2:2
