# SPDX-License-Identifier: BSD-2-Clause
# Keeps fabtests/outage/mpi_rounds running across two guests, while one test after another hits it.
# shellcheck shell=bash disable=SC2154 # variables are shared with suite.sh, mpi.sh and rails.sh

readonly RESUME_BOUND_MS=10000
readonly JOB=/tmp/job

# Describes the job that the next tests share. The first of them that runs starts it.
# Their names begin with `job_suite`, if that is set.
next_job() { # NAME openmpi|mpich RANKS [PROGRAM]
	job_name=${job_suite:-outage-pair}/$1 job_mpi=$2 job_ranks=$3 job_program=${4:-mpi_rounds} job_skip=''
	job_log=${KEEL_SHARE:-}/${job_name/\//.}.job.log
	[[ $job_mpi != mpich ]] || job_skip=$KEEL_NO_CONDA
}

has_started() {
	[[ -s $JOB/rounds || -s $JOB/status ]]
}

start_job() {
	local launcher

	[[ $DEVICE != rxe ]] || mend_rails
	mkdir "$JOB"
	touch "$JOB/rounds"
	export FI_LOG_LEVEL=${FI_LOG_LEVEL:-warn}
	"${job_mpi}_launcher" "$job_ranks" "guest1:$((job_ranks / 2)),guest2:$((job_ranks / 2))"
	{
		"${launcher[@]}" "${UNHURRIED[@]}" "$KEEL_BUILD/$job_mpi/$job_program" "$JOB" &
		echo $! >"$JOB/pid"
		wait $! && echo 0 >"$JOB/status" || echo $? >"$JOB/status"
	} &>"$job_log" &
	PATIENCE=$MPI_LIMIT await "the job to start" has_started
}

on_running_job() { # COMMAND...
	[[ -d $JOB ]] || start_job
	await_rounds_after "$(now_ms)"
	"$@"
}

check_job() { # NAME COMMAND...
	skip=$job_skip check "$job_name/$1" on_running_job "${@:2}"
}

# The last test of each job. If it fails or is not selected, the job must still go.
end_job() {
	check_job ends-whole ends_whole
	[[ ! $listing && -d $JOB ]] || return 0
	if [[ ! -s $JOB/status ]]; then
		kill "$(<"$JOB/pid")"
		(await "the job to go" test -s "$JOB/status")
	fi
	rm -r "$JOB"
}

ends_whole() {
	local provider

	touch "$JOB/stop"
	await "the job to end" test -s "$JOB/status"
	cat "$job_log"
	(($(<"$JOB/status") == 0)) || fail "the job ended with status $(<"$JOB/status")"
	(($(logged 'is whole after') == job_ranks)) || fail "not every rank finished"
	(($(logged 'peer [^ ]* has failed') == 0)) || fail "a peer was reported as failed"
	provider=$("${job_mpi}_providers" "$job_log" | sort -u)
	[[ $provider == "$KEEL_PROVIDER" ]] || fail "the provider was '$provider', not $KEEL_PROVIDER"
}

logged() { # PATTERN
	grep -c "$1" "$job_log" || true
}

logged_more() { # PATTERN COUNT
	(($(logged "$1") > $2))
}

rounds_between() { # MS MS [FILE]
	awk -v from="$1" -v to="$2" '$1 > from && $1 < to { n++ } END { print n + 0 }' "$JOB/${3:-rounds}"
}

# Sets `flowing` to the end of the third round after that time. The first may have had all of its
# data already, and it takes one more before rank 0 has depended on every other rank.
has_rounds_after() { # MS
	if [[ -s $JOB/status ]]; then
		tail -n 20 "$job_log"
		describe_rails
		fail "the job has ended, with status $(<"$JOB/status")"
	fi
	flowing=$(awk -v from="$1" '$1 > from && ++n == 3 { print; exit }' "$JOB/rounds")
	[[ $flowing ]]
}

await_rounds_after() { # MS
	await "the job's next rounds" has_rounds_after "$1"
}

longest_pause() { # SINCE_MS [FILE]
	awk -v last="$1" '$1 > last { if ($1 - last > most) most = $1 - last; last = $1 }
		END { print most ? most : 99999 }' "$JOB/${2:-rounds}"
}

# There has been a path since that time. The job's own clock tells, so a slow script adds nothing.
require_resumed() { # SINCE_MS WHAT
	local pause

	await_rounds_after "$(now_ms)"
	pause=$(longest_pause "$1")
	echo "the longest wait for a round after $2: $pause ms"
	((pause <= RESUME_BOUND_MS)) || fail "that is more than $RESUME_BOUND_MS ms"
}

# Most of the packets of some rounds must arrive on that device, and they must be enough for them.
is_carried_by() { # DEVICE OTHER_DEVICE
	local -r least_packets=100 # rank 0 receives more than 100 KiB from its partner in two rounds
	local here other

	here=$(packets_received "$1") other=$(packets_received "$2")
	await_rounds_after "$(now_ms)"
	here=$(($(packets_received "$1") - here)) other=$(($(packets_received "$2") - other))
	echo "$1 received $here packets, and $2 $other"
	# With two ranks in a guest, the second starts on the second device, so both carry traffic.
	((here >= least_packets && (job_ranks > 2 || other < here / 10)))
}
