# SPDX-License-Identifier: BSD-2-Clause
# Where things are, and how to report. Every KEEL_* variable also reaches the scripts in a guest.
# shellcheck shell=bash
set -euo pipefail

KEEL_BUILD=$(realpath -m "${KEEL_BUILD:-$KEEL_SOURCE/build}")
export KEEL_BUILD
export KEEL_PREFIX=$KEEL_BUILD/prefix
export KEEL_SIM=$KEEL_BUILD/lab/sim/keel-sim
export KEEL_CONNECTX=$KEEL_BUILD/lab/connectx/keel-connectx
export KEEL_CONDA=${XDG_CACHE_HOME:-$HOME/.cache}/keel/conda
export KEEL_PROVIDER=${KEEL_PROVIDER:-keel}

say() {
	echo "dev: $*" >&2
}

die() {
	say "$@"
	exit 2
}

check_pattern() { # PATTERN
	grep -E -- "$1" /dev/null || (($? == 1)) || die "PATTERN is not a regular expression"
}

# Runs a command, and shows its output only if it fails.
quietly() { # COMMAND...
	local output

	output=$("$@" 2>&1) && return
	echo "$output" >&2
	say "failed: $*"
	return 1
}
