# SPDX-License-Identifier: BSD-2-Clause
# ./dev fabtests itself, on a suite of stand-in programs.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"

install_suite() {
	local name

	suite=$(mktemp -d)
	trap 'rm -rf "$suite"' EXIT
	mkdir "$suite/bin"
	# The stand-in fails if it is given any setting, and FI_KEEL_SHM is the one that it should get.
	cat >"$suite/program" <<-'SCRIPT'
		#!/usr/bin/env bash
		echo "FI_KEEL_SHM=$FI_KEEL_SHM"
		unset FI_KEEL_SHM
		. "$KEEL_SOURCE/fabtests/suites/lib/stand-in"
	SCRIPT
	chmod +x "$suite/program"
	for name in solo pair ranks fi_rdm_shared_av fi_cq_test fi_ubertest; do
		ln -s "$suite/program" "$suite/bin/$name"
	done
	{
		echo "touch $suite/was-run"
		print_list unit 'solo 0 GOOD_ADDR' 'solo 1' 'solo 61' 'solo hang' 'fi_cq_test 0' missing
		print_list functional 'pair 0,0' 'pair 1,0' 'pair 61,61' 'pair hang,38'
		print_list short 'fi_rdm_shared_av 61,61'
		print_list standard 'pair 0,0 -I 1000 -v'
		print_list multinode 'ranks 0,0,0' 'ranks 0,0,1'
	} >"$suite/bin/runfabtests.sh"
}

print_list() { # NAME CASE...
	echo "$1_tests=("
	printf '\t"%s"\n' "${@:2}"
	echo ')'
}

# Sets `output`, without the times and the names of logs.
run_suite() { # EXPECTED_STATUS ARGUMENT...
	local status=0

	output=$("$KEEL_SOURCE/dev" fabtests --logs "$suite/logs" "$suite" "${@:2}" 2>&1) || status=$?
	echo "$output"
	output=$(sed -E 's/ \([0-9]+ s\)$//; s/; see .*\)$/)/' <<<"$output")
	require_equal "the exit status" "$status" "$1"
	[[ ! -e $suite/was-run ]] || fail "runfabtests.sh was run"
}

printed() { # LINE...
	local line

	for line; do
		grep -qxF -- "$line" <<<"$output" || fail "this line is missing: $line"
	done
}

passes_when_every_process_does() {
	install_suite
	STAND_IN_DELAY=1 FI_KEEL_EAGER_SIZE=1k run_suite 0 --sets quick,multinode ' 0(,0)*( |$)|shared_av'
	printed 'PASS solo 0 GOOD_ADDR' 'PASS fi_cq_test 0 -L 512' 'PASS pair 0,0' 'PASS ranks 0,0,0' \
		'EXCLUDED fi_rdm_shared_av 61,61 (keel has no named AVs, which processes would share)' '4 passed, 0 failed, 1 excluded'
	grep -F 'solo 0 127.42.1.1 -p keel' "$suite"/logs/001-solo.program.log
}

fails_when_any_process_does() {
	install_suite
	run_suite 1 --sets quick,multinode,ubertest --no-excludes '[ ,](1|61|38)|missing|(messages|rma|atomics).test'
	printed 'FAILED solo 1 (program ended with status 1)' \
		'FAILED solo 61 (program did not run: no data)' \
		'FAILED missing (program ended with status 127)' \
		'FAILED pair 1,0 (server ended with status 1)' \
		'FAILED pair 61,61 (client did not run: no data; server did not run: no data)' \
		'FAILED pair hang,38 (client did not run: not implemented; server was stopped)' \
		'FAILED fi_rdm_shared_av 61,61 (client did not run: no data; server did not run: no data)' \
		'FAILED fi_ubertest -u rma.test (the client counted Success: 5 ERROR : 1)' \
		'FAILED fi_ubertest -u atomics.test (the client counted no test)' \
		'PASS fi_ubertest -u messages.test' '1 passed, 10 failed, 0 excluded'
}

ends_a_case_at_its_limit() {
	install_suite
	run_suite 1 --limit 1 'solo hang'
	printed 'FAILED solo hang (program was still running after 1 s)'
}

uses_shared_memory_only_if_asked() {
	install_suite
	unset FI_KEEL_SHM
	run_suite 0 'solo 0'
	grep -x FI_KEEL_SHM=no "$suite"/logs/001-solo.program.log
	FI_KEEL_SHM=yes run_suite 0 'solo 0'
	grep -x FI_KEEL_SHM=yes "$suite"/logs/001-solo.program.log
}

checks_its_arguments() {
	install_suite
	run_suite 0 --list --sets standard --iterations 7
	printed $'pair\tpair 0,0 -v -I 7'
	run_suite 2 --sets threaded
	printed "dev: $suite/bin/runfabtests.sh has no list of threaded tests"
	run_suite 2 --sets quick,slow
	run_suite 2 --limit 0
	run_suite 2 no-such-case
}

full || exit 0
for test in passes_when_every_process_does fails_when_any_process_does ends_a_case_at_its_limit \
	uses_shared_memory_only_if_asked checks_its_arguments; do
	check "sim/mlx5/fabtests-runner/${test//_/-}" "$test"
done
