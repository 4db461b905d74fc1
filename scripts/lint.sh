# SPDX-License-Identifier: BSD-2-Clause
# ./dev lint: every static check. All of them run, and the failed ones are named at the end.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"

readonly LINT_BUILD=$KEEL_BUILD/lint

# Includes files that are not committed yet, and leaves out those that git ignores.
source_files() { # PATHSPEC...
	local file

	git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
		[[ ! -f $file || -L $file ]] || echo "$file"
	done
}

# Runs a tool on the files that standard input names, and fails if it names none.
for_each_file() { # COMMAND...
	local files

	files=$(grep .) && xargs -d '\n' -n 8 -P "$(nproc)" "$@" <<<"$files"
}

check_format() {
	source_files '*.[ch]' | for_each_file clang-format --dry-run --Werror
}

check_includes() {
	scripts/includes.sh .
}

check_scripts() {
	{
		source_files '*.sh'
		source_files | xargs -d '\n' awk '/^#!.*sh$/ { print FILENAME } { nextfile }'
	} | sort -u | for_each_file shellcheck --external-sources --source-path="$KEEL_SOURCE"
}

# This is also the build that the tests then use.
check_build() {
	touch "$KEEL_BUILD/.strict"
	build_everything
	build_mpi_program openmpi "$LINT_BUILD/mpi_bench" fabtests/bench/mpi_bench.c
	build_mpi_program openmpi "$LINT_BUILD/mpi_counts" -D_GNU_SOURCE fabtests/bench/{mpi_counts,hold}.c
	build_mpi_program openmpi "$LINT_BUILD/mpi_ring" examples/mpi_ring.c
}

# Reads the objects that check_build has made.
check_cycles() {
	scripts/cycles.sh . "$KEEL_BUILD"
}

check_other_headers() {
	[[ -f $KEEL_FABRIC_HEADERS/rdma/fabric.h ]] || die "$KEEL_FABRIC_HEADERS has no rdma/fabric.h"
	configure_in "$LINT_BUILD/headers" --enable-werror CPPFLAGS="-I$KEEL_FABRIC_HEADERS"
	make_in "$LINT_BUILD/headers" check TESTS=
}

# Prints a line for each file: its name, and how to compile it. With the build's warnings among
# the flags, clang-tidy also reports all that clang itself would.
tidy_arguments() {
	local file common own

	common="$(sed -n 's/^KEEL_CFLAGS = //p' "$KEEL_BUILD/Makefile") -D_GNU_SOURCE -Iinclude -I${KEEL_BUILD@Q}"
	common+=" $(pkg-config --cflags libfabric libibverbs librdmacm hwloc libnl-3.0 criterion ucx)"
	common+=" $(openmpi_cc --showme:compile | sed 's/-I/-isystem/g')"
	source_files '*.c' | while read -r file; do
		case $file in
		prov/keel/tools/*) own="-DKEEL_BINDIR='\"\"' -DKEEL_PROVIDERDIR='\"\"'" ;;
		prov/*) own='-Iprov/keel/src -Ifabtests' ;;
		lab/*) own='-Ilab/sim -Ilab/connectx' ;;
		*) own='' ;;
		esac
		# Most of the analyser's time goes to a few functions that use up its budget of steps.
		# The lab and the tests get a third of what the product gets.
		[[ $file == prov/keel/@(src|tools)/* ]] || own+=' -Xclang -analyzer-config -Xclang max-nodes=75000'
		echo "$file -- $own $common"
	done
}

# One file at a time, because clang-tidy misreads va_start in every file after its first.
# Even when quiet, it counts the warnings that it hid in system headers.
check_tidy() {
	tidy_arguments | xargs -L 1 -P "$(nproc)" clang-tidy --quiet 2>&1 |
		sed -E '/^[0-9]+ warnings? generated\.$/d'
}

(($# == 0)) || die "usage: ./dev lint"
need_packages build run test count lint
need_conda
cd "$KEEL_SOURCE" || exit
mkdir -p "$LINT_BUILD"
# In a tarball, an empty repository lets git list the files by the same rules.
if [[ ! -e .git ]]; then
	git init -q --bare "$LINT_BUILD/git"
	export GIT_DIR=$LINT_BUILD/git GIT_WORK_TREE=$KEEL_SOURCE
fi

# Each check runs in a shell of its own, where its first failure ends it.
failed=()
set +e
for check in format includes scripts build cycles ${KEEL_FABRIC_HEADERS:+other_headers} tidy; do
	start=$SECONDS
	(
		set -e
		"check_$check"
	)
	status=$?
	((status == 0)) || failed+=("$check")
	say "$check took $((SECONDS - start)) s"
done
((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
say "all checks passed"
