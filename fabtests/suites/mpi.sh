# SPDX-License-Identifier: BSD-2-Clause
# The MPI program, with every rank on one device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

skip=$KEEL_NO_OPENMPI5 mpi_tests=$(full || echo sizes) check mpi/openmpi5/2-ranks mpi openmpi5 2
full || exit 0
check_each_mpi mpi 2
check_each_mpi mpi 4
FI_KEEL_SHM=yes check_each_mpi mpi/local 4
