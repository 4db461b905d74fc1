# SPDX-License-Identifier: BSD-2-Clause
# The MPI program, with every rank on one device.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

full || exit 0
check_each_mpi mpi 2
check_each_mpi mpi 4
FI_KEEL_SHM=yes check_each_mpi mpi/local 4
