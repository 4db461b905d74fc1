# SPDX-License-Identifier: BSD-2-Clause
# Builds the provider and the programs that run over it, always outside the source tree.
# shellcheck shell=bash

configure_in() { # DIRECTORY CONFIGURE_ARGUMENT...
	local directory=$1 inputs

	# Once configured, make notices changes to the sources by itself, but not a new library.
	inputs="${*:2} $(xargs -n 1 pkg-config --modversion <<<'criterion valgrind ucx' 2>/dev/null || true)"
	[[ ! -f $directory/Makefile || $(cat "$directory/.configured" 2>/dev/null) != "$inputs" ]] ||
		return 0
	# make does not notice other flags.
	[[ ! -f $directory/Makefile ]] || make_in "$directory" clean || return
	[[ -x $KEEL_SOURCE/configure ]] || quietly "$KEEL_SOURCE/autogen.sh" || return
	mkdir -p "$directory"
	quietly env -C "$directory" "$KEEL_SOURCE/configure" "${@:2}" || return
	echo "$inputs" >"$directory/.configured"
}

# Some tests call ./dev while others run. Hence the lock, and `install -C`, which leaves an
# unchanged file in place.
make_in() { # DIRECTORY MAKE_ARGUMENT...
	flock "$1" make -s --no-print-directory -j "$(nproc)" -C "$@" LIBTOOLFLAGS=--silent \
		INSTALL="$(command -v install) -C" >/dev/null
}

# `./dev lint` makes warnings errors, and they stay so, in order that the tests can use its build.
build_provider() {
	local strict=()

	[[ ! -e $KEEL_BUILD/.strict ]] || strict=(--enable-werror)
	say "building in $KEEL_BUILD"
	configure_in "$KEEL_BUILD" --prefix="$KEEL_PREFIX" --libdir="$KEEL_PREFIX/lib" "${strict[@]}"
	make_in "$KEEL_BUILD" install
}

build_simulator() {
	make_in "$KEEL_BUILD" sim
}

# Debian's plain `mpicc` is whichever MPI the administrator chose.
openmpi_cc() { # COMPILER_ARGUMENT...
	OMPI_CC=${CC:-gcc} "$(command -v mpicc.openmpi || echo mpicc)" "$@"
}

openmpi5_cc() { # COMPILER_ARGUMENT...
	OMPI_CC=${CC:-gcc} "$KEEL_OPENMPI5/bin/mpicc" "$@"
}

mpich_cc() { # COMPILER_ARGUMENT...
	MPICH_CC=${CC:-gcc} "$KEEL_CONDA/bin/mpicc" -Wl,-rpath,"$KEEL_CONDA/lib" "$@"
}

# MPI programs are not automake's to build, because each one is built once for each MPI.
build_mpi_program() { # openmpi|openmpi5|mpich OUTPUT ARGUMENT...
	local strict=()

	[[ ! -e $KEEL_BUILD/.strict ]] || strict=(-Werror)
	mkdir -p "$(dirname "$2")"
	"$1_cc" -std=gnu11 -O2 -g -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
		"${strict[@]}" -o "$2" "${@:3}"
}

build_mpi_tests() { # openmpi|mpich
	local name

	build_mpi_program "$1" "$KEEL_BUILD/$1/keel_mpi" "$KEEL_SOURCE"/fabtests/mpi/*.c
	for name in mpi_rounds mpi_mixed mpi_ports; do
		build_mpi_program "$1" "$KEEL_BUILD/$1/$name" "$KEEL_SOURCE"/fabtests/{outage/"$name",mpi/harness}.c
	done
	build_mpi_program "$1" "$KEEL_BUILD/$1/mpi_loss" "$KEEL_SOURCE"/fabtests/{loss/mpi_loss,loss/warden,mpi/harness}.c -ldl
}

build_everything() {
	build_provider
	# Not in one call: `check` starts another make, which would link the simulator at the same time.
	build_simulator
	make_in "$KEEL_BUILD" check TESTS=
	build_mpi_tests openmpi
	[[ $KEEL_NO_CONDA ]] || build_mpi_tests mpich
	[[ ${KEEL_NO_OPENMPI5-unasked} ]] ||
		build_mpi_program openmpi5 "$KEEL_BUILD/openmpi5/keel_mpi" "$KEEL_SOURCE"/fabtests/mpi/*.c
}

# The provider and what tests it, in KEEL_BUILD/NAME. The simulator stands for hardware, and stays out.
build_sanitized() { # NAME SANITIZERS
	local directory=$KEEL_BUILD/$1 flags=(-O1 -g "-fsanitize=$2" -fno-sanitize-recover=all)
	local tests=(functional faults memory load recovery loss scale stripe local hmem)

	[[ ! $KEEL_FULL ]] || tests+=(sim_faults ports dgram dgram_faults udp)
	say "building in $directory"
	configure_in "$directory" CC=gcc CFLAGS="${flags[*]}"
	make_in "$directory" libkeel-fi.la "${tests[@]/#/fabtests/keel_}"
	[[ $KEEL_FULL ]] || return 0
	CC=gcc build_mpi_program openmpi "$directory/openmpi/keel_mpi" "${flags[@]}" "$KEEL_SOURCE"/fabtests/mpi/*.c
	[[ $KEEL_NO_CONDA ]] ||
		CC=gcc build_mpi_program mpich "$directory/mpich/keel_mpi" "${flags[@]}" "$KEEL_SOURCE"/fabtests/mpi/*.c
}
