# SPDX-License-Identifier: BSD-2-Clause
# Runs tests on the simulator, each in a world of its own. A WORLD is one word: profiles joined
# by +, each with its settings after commas, as in mlx5+unknown,max_inline=0.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with the suites

readonly KNOWN_PROFILES=(mlx4 mlx4-roce mlx5 qedr cxgb4 siw hns irdma bnxt_re mana)
readonly WORLD_LIMIT=600

# Sets `with_library` to the words that run a command in a new world.
use_world() { # WORLD
	local words=${1//+/ --profile }

	read -ra words <<<"--profile ${words//,/ --set }"
	with_library=(timeout -k 5 "$WORLD_LIMIT" "$KEEL_SIM" "${words[@]}" --)
}

# Like use_world, under conda-forge's libfabric.
use_conda_world() { # WORLD
	local words

	use_libfabric conda
	words=("${with_library[@]}")
	use_world "$1"
	with_library+=("${words[@]}")
}

# Prints a script that runs its arguments, which may name any function that is defined here.
function_runner() {
	declare -f
	echo 'set -euo pipefail; simulated=yes with_library=(env); "$@"'
}

in_world() { # WORLD COMMAND...
	use_world "$1"
	"${with_library[@]}" bash -c "$(function_runner)" "$1" "${@:2}"
}

# One test, named sim/WORLD/NAME.
check_on() { # WORLD NAME COMMAND...
	check "sim/$1/$2" in_world "$1" "${@:3}"
}

# These run the functions of programs.sh in that world, with the prefix sim/WORLD/NAME.
tests_on() ( # WORLD NAME PROGRAM [SUITES]
	use_world "$1"
	tests "sim/$1/$2" "${@:3}"
)

each_test_on() ( # WORLD NAME PROGRAM [SUITES]
	use_world "$1"
	each_test "sim/$1/$2" "${@:3}"
)

criterion_on() ( # WORLD NAME PROGRAM [SUITES]
	use_world "$1"
	criterion "sim/$1/$2" "${@:3}"
)

# The same program and the same provider binary, under the other libfabric.
conda_tests_on() ( # WORLD NAME PROGRAM
	use_conda_world "$1"
	check "sim/$1/$2-2.6/loads-libfabric-2.6" loads_conda_libfabric "$KEEL_BUILD/fabtests/$3"
	tests "sim/$1/$2-2.6" "$3"
)

check_each_mpi_on() { # WORLD PREFIX [COMMAND_PREFIX]...
	check_on "$1" "$2/openmpi/2-ranks" "${@:3}" mpi openmpi 2
	skip=$KEEL_NO_CONDA check_on "$1" "$2/mpich/2-ranks" "${@:3}" mpi mpich 2
}
