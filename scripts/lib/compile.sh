# SPDX-License-Identifier: BSD-2-Clause
# Builds the provider and the programs that run over it, always outside the source tree.
# shellcheck shell=bash

configure_in() { # DIRECTORY CONFIGURE_ARGUMENT...
	local directory=$1 inputs

	# Once configured, make notices changes to the sources by itself, but not a new library.
	inputs="${*:2} $(xargs -n 1 pkg-config --modversion <<<'criterion valgrind ucx' 2>/dev/null || true)"
	[[ ! -f $directory/Makefile || $(cat "$directory/.configured" 2>/dev/null) != "$inputs" ]] ||
		return 0
	[[ -x $KEEL_SOURCE/configure ]] || quietly "$KEEL_SOURCE/autogen.sh" || return
	mkdir -p "$directory"
	quietly env -C "$directory" "$KEEL_SOURCE/configure" "${@:2}" || return
	echo "$inputs" >"$directory/.configured"
}

make_in() { # DIRECTORY MAKE_ARGUMENT...
	make -s --no-print-directory -j "$(nproc)" -C "$@" LIBTOOLFLAGS=--silent >/dev/null
}

build_provider() {
	say "building in $KEEL_BUILD"
	configure_in "$KEEL_BUILD" --prefix="$KEEL_PREFIX" --libdir="$KEEL_PREFIX/lib"
	make_in "$KEEL_BUILD" install
}

build_simulator() {
	make_in "$KEEL_BUILD" sim
}

build_test_programs() {
	make_in "$KEEL_BUILD" check TESTS=
}

# Debian's plain `mpicc` is whichever MPI the administrator chose.
openmpi_cc() { # COMPILER_ARGUMENT...
	OMPI_CC=${CC:-gcc} "$(command -v mpicc.openmpi || echo mpicc)" "$@"
}

mpich_cc() { # COMPILER_ARGUMENT...
	MPICH_CC=${CC:-gcc} "$KEEL_CONDA/bin/mpicc" -Wl,-rpath,"$KEEL_CONDA/lib" "$@"
}

# MPI programs are not automake's to build, because each one is built once for each MPI.
build_mpi_program() { # openmpi|mpich OUTPUT ARGUMENT...
	mkdir -p "$(dirname "$2")"
	"$1_cc" -std=gnu11 -O2 -g -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
		-o "$2" "${@:3}"
}

# The provider and what tests it, in KEEL_BUILD/NAME. The simulator stands for hardware, and stays out.
build_sanitized() { # NAME SANITIZERS
	local directory=$KEEL_BUILD/$1 flags=(-O1 -g "-fsanitize=$2" -fno-sanitize-recover=all)

	say "building in $directory"
	configure_in "$directory" CC=gcc CFLAGS="${flags[*]}"
	make_in "$directory" libkeel-fi.la fabtests/keel_{functional,faults,memory,sim_faults,ports,dgram,dgram_faults,udp,load,recovery}
	CC=gcc build_mpi_program openmpi "$directory/openmpi/keel_mpi" "${flags[@]}" "$KEEL_SOURCE"/fabtests/mpi/*.c
	[[ $KEEL_NO_CONDA ]] ||
		CC=gcc build_mpi_program mpich "$directory/mpich/keel_mpi" "${flags[@]}" "$KEEL_SOURCE"/fabtests/mpi/*.c
}
