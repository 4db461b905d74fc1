# SPDX-License-Identifier: BSD-2-Clause
# ./dev test: builds everything, runs each suite in its place, and adds up the results.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"

# Each line: a script in fabtests/suites, where it runs (see run_at), and its time limit in seconds.
# A long suite runs only under --full, or if a PATTERN chooses it.
readonly SUITES='
	exports        host    60
	includes       host    60
	docs           host    120
	install        host    300
	package        host    1800  long
	unit           host    300
	fuzz           host    600
	sim-programs   host    300
	sim-rules      host    300
	sim-inline     host    300
	sim-pingpong   host    600
	sim-fabtests   host    600
	sim-profiles   host    1800
	sim-faults     host    600
	sim-foreign    host    300
	sim-recovery   host    1200
	sim-load       host    600
	sim-counts     host    900
	sim-keelctl    host    600
	sim-ports      host    600
	sim-dgram      host    600
	sim-udp        host    600
	sim-bystanders host    600
	sim-sanitized  host    1800
	verbs-rules    guest   1200  long
	keelctl        guest   1200  long
	functional     device  2400  long
	faults         device  1500
	dgram          device  1200  long
	memory         guest   1800  long
	ports          guest   1200  long
	pingpong       device  1500
	pingpong-pair  pair    900   long
	mpi            device  1500
	mpi-pair       pair    1200  long
	outage-pair    pair    1800  long'

# An emulated guest keeps about one core busy, so these two lists run side by side, after the rest.
# Suites that time what they see, or need two guests, have the machine to themselves.
readonly LEFT_LANE=' functional memory mpi ' RIGHT_LANE=' verbs-rules keelctl faults dgram pingpong '

readonly LAB_FAILED=125 LAB_TRIES=4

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

build_everything() {
	local sources=("$KEEL_SOURCE"/fabtests/mpi/*.c)

	need_packages build run test count
	need_conda
	build_provider
	build_simulator
	build_test_programs
	build_mpi_program openmpi "$KEEL_BUILD/openmpi/keel_mpi" "${sources[@]}"
	[[ $KEEL_NO_CONDA ]] || build_mpi_program mpich "$KEEL_BUILD/mpich/keel_mpi" "${sources[@]}"
}

build_rounds_if_planned() {
	local mpi

	for mpi in openmpi mpich; do
		grep -qs "/$mpi" "$logs/outage-pair/plan" || continue
		[[ $mpi != mpich || ! $KEEL_NO_CONDA ]] || continue
		build_mpi_program "$mpi" "$KEEL_BUILD/$mpi/mpi_rounds" \
			"$KEEL_SOURCE"/fabtests/{outage/mpi_rounds,mpi/harness}.c
	done
}

# These take a minute, so they are built only if a test needs them.
build_sanitized_if_planned() {
	local plan=$logs/sim-sanitized/plan

	! grep -q /asan/ "$plan" || build_sanitized asan address,undefined
	! grep -q /tsan/ "$plan" || build_sanitized tsan thread
}

# Writes down beforehand which tests should run, so that one which never reports is missed.
plan_suite() { # SUITE
	local names

	mkdir -p "$logs/$1"
	touch "$logs/$1/results"
	if ! names=$(bash "$KEEL_SOURCE/fabtests/suites/$1.sh" --list); then
		printf 'fail\t%s\tcould not list its tests\n' "$1" >>"$logs/$1/results"
	fi
	grep . <<<"$names" | grep -E -- "$pattern" | grep -vE -- "${KEEL_EXCEPT:-^$}" >"$logs/$1/plan" || true
}

# Guests that die before any test has reported say little about keel, so they get further tries.
# The summary names each, with the lab's reason.
run_with_new_guests() { # SUITE PLACE SECONDS
	local folder=$logs/$1 try status

	for ((try = 1; ; try++)); do
		status=0
		{ run_at "$2" "$3" "$folder" bash "$KEEL_SOURCE/fabtests/suites/$1.sh" 2>&1 >&4 |
			tee "$folder/lab-$try.log" >&2; } 4>&1 || status=$?
		((status == LAB_FAILED)) || return "$status"
		echo "THE LAB FAILED in $1: $(lab_reason "$folder/lab-$try.log")" >>"$folder/notes"
		[[ ! -s $folder/results ]] && ((try < LAB_TRIES)) || return "$status"
		say "the lab failed, so $1 starts again"
		sleep $((10 * try))
	done
}

lab_reason() { # LOG
	grep -E 'lab/guest:|qemu|Kernel panic|Oops|BUG|RIP:|/lab/boot' "$1" | tail -n 6 | paste -s -d ' '
}

run_suite() { # SUITE PLACE SECONDS
	local folder=$logs/$1 status=0

	[[ -s $folder/plan ]] || return 0
	if [[ $2 != host && ($2 != device || $KEEL_TARGET == lab) ]]; then
		if ! command -v apt-get >/dev/null && [[ $KEEL_TARGET == adapter ]]; then
			sed 's/.*/skip\t&\tneeds the lab, which needs Debian/' "$folder/plan" >>"$folder/results"
			return
		fi
		need_lab
	fi

	say "running $1"
	if [[ $2 == host ]]; then
		run_at host "$3" "$folder" bash "$KEEL_SOURCE/fabtests/suites/$1.sh" || status=$?
	else
		run_with_new_guests "$@" || status=$?
	fi
	((status == 0)) || printf 'fail\t%s\tthe suite ended with status %s\n' "$1" "$status" >>"$folder/results"
	awk -F '\t' 'FILENAME == ARGV[1] { seen[$2]; next } !($0 in seen) { print "fail\t" $0 "\tdid not run" }' \
		"$folder/results" "$folder/plan" >"$folder/missing"
	cat "$folder/missing" >>"$folder/results"
	rm "$folder/missing"
}

run_lane() { # left|right|alone
	local line suite place limit lane

	for line in "${suites[@]}"; do
		read -r suite place limit _ <<<"$line"
		lane=alone
		[[ $LEFT_LANE != *" $suite "* ]] || lane=left
		[[ $RIGHT_LANE != *" $suite "* ]] || lane=right
		[[ $lane != "$1" ]] || run_suite "$suite" "$place" "$limit"
	done
}

# A pipeline, because a background job would not hear an interrupt. On an adapter they take turns.
run_lanes_together() {
	local suite

	for suite in $LEFT_LANE $RIGHT_LANE; do
		if [[ -s $logs/$suite/plan && $KEEL_TARGET == lab ]]; then
			need_lab
			{ run_lane left >&3 | run_lane right; } 3>&1
			return
		fi
	done
	run_lane left
	run_lane right
}

summarize() {
	find "$logs" -name notes -exec cat {} +
	cat "$logs"/*/results | sort -s -r -k1,1 | awk -F '\t' -v no_skips="$no_skips" '
		$1 == "skip" && no_skips { $1 = "fail"; $3 = "skipped: " $3 }
		$1 == "skip" { print "SKIPPED " $2 ": " $3 }
		$1 == "fail" { print "FAILED " $2 ": " $3 }
		{ count[$1]++ }
		END {
			printf "%d passed, %d failed", count["pass"], count["fail"]
			print count["skip"] ? ", " count["skip"] " skipped" : ""
			exit count["fail"] || !count["pass"]
		}'
}

# Debian's libfabric loads PSM, whose signal handlers turn a crash into an exit and a stray file.
export IPATH_NO_BACKTRACE=1 HFI_NO_BACKTRACE=1

parse_options "$@"
drop_settings
build_everything
select_provider

logs=$KEEL_BUILD/test-logs
[[ ! $list_only ]] || logs=$KEEL_BUILD/test-list
rm -rf "$logs"
mapfile -t suites < <(awk -v all="$KEEL_FULL$pattern" 'NF && (all != "" || $4 != "long")' <<<"$SUITES")
for line in "${suites[@]}"; do
	read -r suite _ <<<"$line"
	plan_suite "$suite"
done
grep -q . "$logs"/*/{plan,results} || die "no test matches '$pattern'; see ./dev test --full --list"
if [[ $list_only ]]; then
	cat "$logs"/*/plan
	exit
fi

build_rounds_if_planned
build_sanitized_if_planned
[[ ! -s $logs/fuzz/plan ]] || need_packages fuzz
[[ ! -s $logs/package/plan ]] || need_packages deb rpm package-tests
choose_target
trap 'exit 130' INT
run_lane alone
run_lanes_together
say "finished in $((SECONDS / 60)) min $((SECONDS % 60)) s; the logs are in $logs"
summarize
