# SPDX-License-Identifier: BSD-2-Clause
# What every suite sources first. With --list, a suite prints "JOB TEST" for each of its tests; a
# job is what one core does in one go. Otherwise it runs the tests that KEEL_SHARE/plan names, and
# adds a line of TAP for each to KEEL_SHARE/tap.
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

# Prints that regular expression, or under --full one that matches anything.
unless_full() { # REGULAR_EXPRESSION
	full && echo '.*' || echo "$1"
}

# Prints a reason to skip a test that needs so much locked memory.
unless_may_lock() { # MIB
	[[ $(ulimit -l) == unlimited ]] || (($(ulimit -l) >= $1 * 1024)) ||
		{ setpriv -d -d | grep '^Effective.*ipc_lock' && grep 4294967295 /proc/self/uid_map; } >/dev/null ||
		echo "needs a locked-memory limit of $1 MiB"
}

# Prints a reason to skip a test that holds the kernel itself to something.
unless_recent_kernel() {
	printf '6.12\n%s\n' "$(uname -r)" | sort -VC ||
		echo "needs Linux 6.12 in the guest; see docs/guests.md"
}

# Standard input is TAP. The job's log gets it too, beside the tests' own output.
record() {
	tee -a "$KEEL_SHARE/tap"
}

# True if the test is to run now. Setting `skip` to a reason skips it.
selected() { # NAME [JOB]
	if [[ $listing ]]; then
		echo "${2:-$1} $1"
		return 1
	fi
	[[ ${planned[$1]:-} ]] || return
	[[ ${skip:-} ]] || return 0
	record <<<"ok - $1 # SKIP $skip"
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
		record <<<"ok - $1 ($((SECONDS - start))s)"
	else
		tail -n 30 "$log"
		record <<<"not ok - $1 (status $status)"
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
