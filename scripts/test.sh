# SPDX-License-Identifier: BSD-2-Clause
# ./dev test: builds everything, runs the suites' jobs from one queue, and adds up their TAP.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"
. "$KEEL_SOURCE/scripts/lib/cross.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"

# Each line: a script in fabtests/suites; where it runs (see run_at); a guest's device; the cores
# that a job takes; and a job's time limit in seconds. Off the host a whole suite is one job.
# Jobs start in this order, so long ones come first. Those of two cores run last, one at a time.
readonly SUITES='
	package        host    -    1  1200
	functional     device  rxe  1  1200
	siw            guest   siw  1  1200
	faults         device  rxe  1  900
	mpi            device  rxe  1  1200
	pingpong       device  rxe  1  900
	dgram          device  rxe  1  600
	keelctl        guest   rxe  1  600
	verbs-rules    guest   rxe  1  600
	fuzz           host    -    1  600
	sim-sanitized  host    -    1  900
	sim-recovery   host    -    1  900
	sim-loss       host    -    1  900
	sim-local      host    -    1  900
	sim-scale      host    -    1  900
	sim-stripe     host    -    1  900
	connectx       host    -    1  600
	counts         host    -    1  900
	sim-profiles   host    -    1  600
	sim-drop-in    host    -    1  600
	sim-hmem       host    -    1  600
	sim-load       host    -    1  600
	sim-faults     host    -    1  600
	sim-foreign    host    -    1  300
	sim-counts     host    -    1  900
	sim-rules      host    -    1  300
	unit           host    -    1  300
	sim-dense      host    -    1  300
	sim-ports      host    -    1  300
	sim-choice     host    -    1  300
	sim-dgram      host    -    1  300
	sim-udp        host    -    1  300
	sim-pingpong   host    -    1  300
	sim-programs   host    -    1  300
	sim-fabtests   host    -    1  300
	sim-bystanders host    -    1  300
	sim-keelctl    host    -    1  300
	sim-ping       host    -    1  300
	el8            host    -    1  600
	sim-inline     host    -    1  300
	install        host    -    1  300
	includes       host    -    1  60
	docs           host    -    1  120
	exports        host    -    1  60
	memory         guest   rxe  2  1200
	ports          guest   rxe  1  1200
	arm64          arm64   rxe  2  2400
	ping-pair      pair    rxe  2  900
	pingpong-pair  pair    rxe  2  900
	mpi-pair       pair    rxe  2  1200
	stripe-pair    pair    rxe  2  1200
	siw-pair       pair    siw  2  900
	outage-pair    pair    rxe  2  1800'

parse_options() {
	export KEEL_FULL=''
	list_only='' no_skips='' pattern=''
	while (($#)); do
		case $1 in
		--full) KEEL_FULL=yes ;;
		--list) list_only=yes ;;
		--no-skips) no_skips=yes ;;
		-*) die "unknown option $1; try ./dev help" ;;
		*)
			[[ -z $pattern ]] || die "give one PATTERN; join several with |"
			pattern=$1
			;;
		esac
		shift
	done
	check_pattern "$pattern"
}

# Prints "JOB TEST" for each test that is chosen.
list_suite() { # SUITE
	bash "$KEEL_SOURCE/fabtests/suites/$1.sh" --list >"$logs/listed" || die "$1 cannot list its tests"
	cut -d ' ' -f 2 "$logs/listed" | { grep -E -- "$pattern" | grep -vE -- "${KEEL_EXCEPT:-^$}" || true; } |
		awk 'FILENAME == "-" { chosen[$1]; next } $2 in chosen' - "$logs/listed"
}

# Gives each job a folder with its plan, and a line of arguments for job.sh in the queue.
plan_jobs() {
	local suite place device cores limit job name folder

	while read -r suite place device cores limit; do
		list_suite "$suite" >"$logs/chosen"
		while read -r job name; do
			[[ $place == host ]] || job=$suite
			folder=$logs/$suite/${job//\//.}
			if [[ ! -d $folder ]]; then
				mkdir -p "$folder"
				printf '%s %q\n' "$suite $place $device $cores $limit" "$folder" >&3
			fi
			echo "$name" >>"$folder/plan"
			echo "$name"
		done <"$logs/chosen"
	done < <(grep . <<<"$SUITES") >"$logs/plan" 3>"$logs/queue"
}

is_planned() { # REGULAR_EXPRESSION
	grep -qE -- "$1" "$logs/plan"
}

# These take long to install or to build, so they wait until a test needs them.
prepare_for_plan() {
	local place

	! is_planned /asan/ || build_sanitized asan address,undefined
	! is_planned /tsan/ || build_sanitized tsan thread
	! is_planned ^fuzz/ || need_packages fuzz
	! is_planned ^package/ || need_packages deb rpm package-tests
	! is_planned ^el8/ || build_for_el8
	! is_planned ^arm64/ || build_for_arm64
	choose_target
	export KEEL_NO_LAB=''
	command -v apt-get >/dev/null || KEEL_NO_LAB='needs the lab, which needs Debian'
	while read -r place; do
		[[ $KEEL_NO_LAB ]] || ! needs_guest "$place" || need_lab
	done < <(cut -d ' ' -f 2 "$logs/queue" | sort -u)
}

run_queue() { # CORES_FOR_A_JOB JOBS_AT_ONCE
	awk -v cores="$1" '$4 == cores' "$logs/queue" |
		xargs -r -L 1 -P "$2" bash "$KEEL_SOURCE/scripts/job.sh"
}

print_times() {
	local suite

	printf '\n%-16s %6s %8s\n' suite tests seconds
	for suite in $(cut -d ' ' -f 1 "$logs/queue" | uniq); do
		printf '%-16s %6d %8d\n' "$suite" "$(cat "$logs/$suite"/*/plan | wc -l)" \
			"$(awk '{ sum += $1 } END { print int(sum + 0.5) }' "$logs/$suite"/*/seconds)"
	done | sort -k 3 -n -r
}

summarize() {
	awk -v no_skips="$no_skips" '
		{ result = $0; sub(/^(not )?ok - /, "", result) }
		/^not ok/ || (/# SKIP/ && no_skips) { failed++; print "FAILED " result; next }
		/# SKIP/ { skipped++; print "SKIPPED " result; next }
		/^ok/ { passed++ }
		END {
			printf "%d passed, %d failed%s\n", passed, failed, skipped ? ", " skipped " skipped" : ""
			exit failed || !passed
		}' "$logs"/*/*/tap
}

# Debian's libfabric loads PSM, whose signal handlers turn a crash into an exit and a stray file.
export IPATH_NO_BACKTRACE=1 HFI_NO_BACKTRACE=1

parse_options "$@"
drop_settings
# Most tests are about the adapter, and have both ends on one host. Those of shared memory set it to yes.
export FI_KEEL_SHM=no
need_packages build run test count
need_conda
need_openmpi5
build_everything
select_provider

logs=$KEEL_BUILD/test-logs
[[ ! $list_only ]] || logs=$KEEL_BUILD/test-list
export KEEL_LISTS=$logs/.lists
rm -rf "$logs"
mkdir -p "$KEEL_LISTS"
plan_jobs
[[ -s $logs/plan ]] || die "no test matches '$pattern'; --full has more, and --list prints the names"
[[ ! $list_only ]] || exec cat "$logs/plan"

prepare_for_plan
built=$SECONDS
run_queue 1 "$(nproc)"
run_queue 2 1
print_times
say "building took $built s, and the tests $((SECONDS - built)) s; the logs are in $logs"
summarize
