# SPDX-License-Identifier: BSD-2-Clause
# Nothing is lost to a restart, a close, an exit, a stopped process or the unexpected limit.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/together.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

readonly STOPS=(job-stopped-at-first-contact rank-stopped-during-finalize rank-stopped-at-first-contact
	job-stopped-in-a-reconnection job-stopped-during-finalize)
# These compute for long, and the first two kinds have a run of their own.
COSTLY='_(huge|multitude)/'
full || COSTLY+='|each_kind_of_send|takes_a_few|signal_handler|framed_.*(slow_consumer|middle_of_a_message)'

# Ranks have an ordinary user's locked-memory limit.
mpi_job() { # openmpi|mpich RANKS JOB [VARIABLE=VALUE]...
	FABTESTS_FOLDER=$(mktemp -d -p "$KEEL_SHARE")
	export FABTESTS_FOLDER "${@:4}"
	with_runtime=(prlimit --memlock=$((8 << 20)))
	((EUID)) || with_runtime+=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)
	mpi_program=mpi_loss mpi_tests=$3 mpi "$1" "$2"
}

# A rank that waits in MPI spins, so fewer of these run at once.
under_mpi() { # openmpi|mpich WORLD NAME RANKS JOB [VARIABLE=VALUE]...
	local at_once=6 skip=''

	[[ $1 == openmpi ]] || skip=$KEEL_NO_CONDA
	check_together_on "sim/$2/$3" "$2" "$3/$1/$5" mpi_job "$1" "${@:4}"
}

under_each_mpi() { # WORLD NAME RANKS JOB [VARIABLE=VALUE]...
	under_mpi openmpi "$@"
	under_mpi mpich "$@"
}

short_mpi_jobs() { # WORLD STOP_JOB...
	local job short=(FI_KEEL_PEER_TIMEOUT=2 FABTESTS_STOP_MS=3500)

	for job in "${@:2}"; do
		under_each_mpi "$1" mpi-loss 2 "$job" "${short[@]}"
	done
	# MPICH makes contact within MPI_Init.
	under_mpi openmpi "$1" mpi-loss 2 rank-stopped-before-first-contact "${short[@]}"
	under_each_mpi "$1" mpi-loss 2 isends-before-a-barrier FI_KEEL_UNEXPECTED_LIMIT=256k
	under_each_mpi "$1" mpi-loss 4 stopped-ranks-and-a-third
}

# Only where writes are resumed: elsewhere the put fails, and that ends the job.
under_each_mpi mlx5 mpi-loss 2 a-flag-stays-reset one_sided=yes
if full; then
	short_mpi_jobs mlx5 "${STOPS[@]}"
else
	short_mpi_jobs mlx5 "${STOPS[@]:0:2}"
fi
wait

unfit=$COSTLY together_on mlx5 loss keel_loss
# Each peer has buffers and credits of its own on irdma. On iWARP only the peer's CPU acknowledges.
unfit=$COSTLY together_on irdma loss keel_loss "$(unless_full 'rdm_(past_limit|isolation)')"
unfit=$COSTLY together_on cxgb4 loss keel_loss "$(unless_full 'rdm_(kept|closing|stopped|manual)')"

full || exit 0
unfit=$COSTLY together_on siw loss keel_loss
for profile in mlx5 irdma cxgb4 siw; do
	at_once=1 together_on "$profile" loss-at-scale keel_loss '.*_(huge|multitude)'
done
# rdma_cm gives up on the request of a MSG endpoint after about a minute, and keel does not repeat it.
FABTESTS_DEFAULTS=1 at_once=48 unfit=from_its_connection_request \
	together_on mlx5 loss-by-default keel_loss '.*_(closing|exiting|stopped|late)'

for profile in irdma cxgb4; do
	short_mpi_jobs "$profile" "${STOPS[@]}"
done
for job in "${STOPS[@]}"; do
	under_each_mpi mlx5 mpi-loss-by-default 2 "$job" FABTESTS_STOP_MS=70000
done
under_mpi openmpi mlx5 mpi-loss-by-default 2 rank-stopped-before-first-contact FABTESTS_STOP_MS=70000
under_mpi openmpi mlx5 mpi-loss-at-scale 2 isends-before-a-barrier FABTESTS_MIB=1126
wait
under_mpi mpich mlx5 mpi-loss-at-scale 2 isends-before-a-barrier FABTESTS_MIB=1126
wait
