# SPDX-License-Identifier: BSD-2-Clause
# What every suite sources first. `./dev test` runs a suite twice: on the host with --list, to learn
# the names of its tests, and then in its place, where it runs those that KEEL_SHARE/plan names.
# Results go to KEEL_SHARE/results, one a line: pass, fail or skip, the name, and a reason.
# shellcheck shell=bash
set -uo pipefail

declare -A planned=()
listing=''
if [[ ${1:-} == --list ]]; then
	listing=yes
else
	while read -r name; do
		planned[$name]=yes
	done <"$KEEL_SHARE/plan"
fi

# True under --full.
full() {
	[[ $KEEL_FULL ]]
}

# Prints a reason to skip a test that holds the kernel itself to something.
unless_recent_kernel() {
	printf '6.12\n%s\n' "$(uname -r)" | sort -VC ||
		echo "needs Linux 6.12 in the guest; see the lab in docs/testing.md"
}

record() { # pass|fail|skip NAME [REASON]
	printf '%s\t%s\t%s\n' "$1" "$2" "${3:-}" >>"$KEEL_SHARE/results"
	echo "${1^^} $2${3:+ ($3)}"
}

# True if the test is to run now. Setting `skip` to a reason skips it.
selected() { # NAME
	if [[ $listing ]]; then
		echo "$1"
		return 1
	fi
	[[ ${planned[$1]:-} ]] || return
	[[ ${skip:-} ]] || return 0
	record skip "$1" "$skip"
	return 1
}

# One test, which passes if the command succeeds. A function runs under `set -e`.
check() { # NAME COMMAND...
	local log=${KEEL_SHARE:-}/${1//\//.}.log start=$SECONDS status

	selected "$1" || return 0
	(
		set -e
		"${@:2}"
	) &>"$log"
	status=$?
	if ((status == 0)); then
		record pass "$1" "$((SECONDS - start)) s"
	else
		tail -n 30 "$log" | sed 's/^/    /'
		record fail "$1" "status $status; see ${log##*/}"
	fi
}

fail() { # REASON
	echo "$*"
	exit 1
}

require_equal() { # WHAT GOT WANTED
	[[ $2 == "$3" ]] || fail "$1 is '$2', not '$3'"
}

eventually() { # COMMAND...
	local deadline=$((SECONDS + 10))

	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*"
		sleep 0.05
	done
}

# Sets `with_library` to the words that put a command under Debian's libfabric or conda-forge's.
use_libfabric() { # system|conda
	with_library=(env) skip=''
	[[ $1 == conda ]] || return 0
	with_library+=("LD_LIBRARY_PATH=$KEEL_CONDA/lib") skip=$KEEL_NO_CONDA
}

# Guards against a run path in the program, which would quietly bring the system's library back.
loads_conda_libfabric() { # PROGRAM
	"${with_library[@]}" ldd "$1" | grep -F "libfabric.so.1 => $KEEL_CONDA/lib/"
}
