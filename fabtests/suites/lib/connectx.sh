# SPDX-License-Identifier: BSD-2-Clause
# Runs tests on the software ConnectX, each with an adapter of its own. An ADAPTER is one word: ib
# or roce, and then any other options of the launcher after commas, as in roce,no-trap.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with sim.sh

# Sets `with_library` to the words that run a command on a new adapter. With `conda` set, that is
# under conda-forge's libfabric and rdma-core. `keel-sim ctl` reaches the adapter, as it does a world.
# With `data_path` set to direct or verbs, keel is told to take that path, and a process that posts
# on the other is aborted.
use_connectx() { # ADAPTER
	local options=${1/roce/ --roce}

	options=${options#ib}
	read -ra options <<<"${options//,/ --}"
	with_library=(timeout -k 5 "$WORLD_LIMIT" "$KEEL_CONNECTX" "${options[@]}" --
		env "PATH=${KEEL_SIM%/*}:$PATH" ${conda:+"LD_LIBRARY_PATH=$KEEL_CONDA/lib"})
	case ${data_path:-} in
	direct) with_library+=(FI_KEEL_DIRECT=yes KEEL_CONNECTX_POSTER=program) ;;
	verbs) with_library+=(FI_KEEL_DIRECT=no KEEL_CONNECTX_POSTER=libmlx5) ;;
	esac
}

on_connectx() { # ADAPTER COMMAND...
	use_connectx "$1"
	"${with_library[@]}" bash -c "$(function_runner)" "$1" "${@:2}"
}

# One test, named connectx/ADAPTER/NAME.
check_on_connectx() { # ADAPTER NAME COMMAND...
	check "connectx/$1/$2" on_connectx "$1" "${@:3}"
}

tests_on_connectx() ( # ADAPTER NAME PROGRAM
	use_connectx "$1"
	tests "connectx/$1/$2" "$3"
)

each_test_on_connectx() ( # ADAPTER NAME PROGRAM [SUITES]
	use_connectx "$1"
	each_test "connectx/$1/$2" "${@:3}"
)

criterion_on_connectx() ( # ADAPTER NAME PROGRAM
	use_connectx "$1"
	criterion "connectx/$1/$2" "$KEEL_BUILD/$3"
)
