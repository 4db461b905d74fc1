# SPDX-License-Identifier: BSD-2-Clause
# Runs the tests of a C program, under the words in `with_library`, as PREFIX/SUITE/TEST.
# SUITES is a regular expression for the program's suites, and all of them if it is left out.
# `only` and `unfit`, if set, are regular expressions for the tests to take, and to leave out.
# shellcheck shell=bash disable=SC2154 # variables are shared with suite.sh

# Sets `names` to SUITE/TEST for each test. The answer is kept, as loading libfabric takes 0.2 s.
# A sanitized build has the same tests, and does not exist yet when they are listed.
list_tests() { # PROGRAM
	local list=$KEEL_LISTS/${1##*/}

	if [[ ! -s $list ]]; then
		# Criterion prints a tree, and fabtests' runner a line for each test.
		"$1" --list | awk '/: [0-9]+ tests?$/ { suite = $1; sub(/:$/, "/", suite); next }
				   { print suite $NF }' >"$list" && [[ -s $list ]] || exit
	fi
	mapfile -t names <"$list"
}

# Sets `chosen` to the tests that are to run now. With `apart` set, each suite is a job of its own.
choose_tests() { # PREFIX PROGRAM [SUITES]
	local name found=''

	chosen=()
	list_tests "$2"
	for name in "${names[@]}"; do
		[[ $name =~ ^(${3:-.*})/ && $name =~ ${only:-.} && ! $name =~ ${unfit:-^$} ]] || continue
		found=yes
		! selected "$1/$name" "$1${apart:+/${name%/*}}" || chosen+=("$name")
	done
	[[ $found ]] || fail "$1: no test of $2 matches" >&2
}

# Criterion names a test SUITE::TEST, and reports those that its filter leaves out as skipped.
# It passes a test that crashes in its teardown, which only the exit status then shows.
run_program() { # PREFIX COMMAND...
	"${with_library[@]}" "${@:2}" |
		sed -unE "/# SKIP test was skipped\$/d; s|::|/|; s|^(not )?ok - |&$1/|p" | record ||
		grep -qF "not ok - $1/" "$KEEL_SHARE/tap" || record <<<"not ok - $1 (the program failed)"
}

# PROGRAM is in fabtests. One run of it takes all the tests.
tests() { # PREFIX PROGRAM [SUITES]
	local names chosen

	choose_tests "$1" "$KEEL_BUILD/fabtests/$2" "${@:3}"
	((${#chosen[@]} == 0)) || run_program "$1" "$KEEL_BUILD/fabtests/$2" "${chosen[@]/#/--filter=}"
}

# Each test has a run of its own, and so on the simulator a world that it may leave broken.
each_test() { # PREFIX PROGRAM [SUITES]
	local names chosen name

	apart=yes choose_tests "$1" "$KEEL_BUILD/fabtests/$2" "${@:3}"
	for name in "${chosen[@]}"; do
		run_program "$1" "$KEEL_BUILD/fabtests/$2" --filter "$name"
	done
}

# PROGRAM is the path of a Criterion program, which takes only one filter in a run.
criterion() { # PREFIX PROGRAM [SUITES]
	local names chosen name command=("$2" --jobs 1 --verbose --color=never --tap=-)

	choose_tests "$@"
	if ((${#chosen[@]} == ${#names[@]})); then
		run_program "$1" "${command[@]}"
		return
	fi
	for name in "${chosen[@]}"; do
		run_program "$1" "${command[@]}" --filter "$name"
	done
}
