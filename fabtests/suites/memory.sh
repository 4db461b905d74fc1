# SPDX-License-Identifier: BSD-2-Clause
# The registration cache, fork and the locked-memory limit, on rxe, where pages are really pinned.
# shellcheck shell=bash disable=SC2034 # variables are shared with the libraries
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/counts.sh"

readonly PROGRAM=$KEEL_BUILD/fabtests/keel_memory COPIES=/tmp/keel-memory
readonly AS_NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups
	env "FI_PROVIDER_PATH=$COPIES" "HOME=$COPIES")

# The build may be in a folder that only its owner can enter.
make_copies() {
	mkdir -p "$COPIES"
	cp "$PROGRAM" "$KEEL_PREFIX/lib/libfabric/libkeel-fi.so" "$COPIES"
	chmod -R a+rwX "$COPIES" /dev/infiniband
}

passes() { # FILTER COMMAND...
	"${@:2}" --filter "$1" | tee "$COPIES/out"
	grep -q '^ok [^#]*$' "$COPIES/out"
}

as_ordinary_user() { # FILTER
	cd "$COPIES" || return
	passes "$1" prlimit --memlock=$((8 << 20)) "${AS_NOBODY[@]}" "$COPIES/keel_memory"
}

# The settings make each allocator give freed pages back at once.
with_allocator() { # LIBRARY
	LD_PRELOAD=$1 grep "${1%%.so*}" /proc/self/maps
	passes 'heap/*' env "LD_PRELOAD=$1" MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0 \
		MIMALLOC_PAGE_RESET=1 MIMALLOC_RESET_DELAY=0 MIMALLOC_DECOMMIT_DELAY=0 \
		MIMALLOC_PURGE_DELAY=0 "$PROGRAM"
}

# Root without CAP_IPC_LOCK is held to the limit like anybody, and can still reach the MPIs.
mpi_under_the_limit() { # openmpi|mpich TESTS
	with_runtime=(prlimit --memlock=$((8 << 20)) setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)
	mpi_tests=$2 mpi "$1" 2
}

# Only the shared folder's pages are written back, and it takes writable mappings only with a cache.
mount_share() { # CACHE
	local options

	[[ ! $listing ]] || return 0
	options=$(findmnt -no OPTIONS "$KEEL_SHARE" | sed -E 's/,cache=[^,]*//')
	umount "$KEEL_SHARE" && mount -t 9p -o "$options,cache=$1" share "$KEEL_SHARE"
}

[[ $listing ]] || make_copies
[[ $listing ]] || sysctl -q vm.nr_hugepages=1
with_library=(env)
unfit='^pinned/(a_shared_file|secret)' tests memory keel_memory "$(unless_full 'zero_copy|pinned|replaced|rdm_descriptors')"
# Linux 6.1 has secret memory turned off, and still pins a shared file.
skip=$(unless_recent_kernel) only=^pinned/secret tests memory keel_memory
mount_share mmap
skip=$(unless_recent_kernel) FABTESTS_DISK=${KEEL_SHARE:-} only=^pinned/a_shared_file tests memory keel_memory
mount_share none
# rxe does not check a window's bounds.
tests memory keel_foreign send_buffers
full || exit 0
check memory/with-jemalloc/heap with_allocator libjemalloc.so.2
check memory/with-mimalloc/heap with_allocator libmimalloc.so.2
# On Linux 6.1 a further peer reads as 0 bytes.
skip=$(unless_recent_kernel) check memory/for-each-peer require_counts '(f("first-peer") | within(1024; 8192)) and
	(f("first-peer-pinned") | within(512; 3072)) and (f("further-peer") | within(1; 64))' \
	alone rdm:keel --yield --crowd 17 peers
check memory/as-an-ordinary-user/zero_copy as_ordinary_user 'zero_copy/*'
check memory/as-an-ordinary-user/replaced as_ordinary_user 'replaced/*_after_ma*'
check memory/8-mib-limit/openmpi-passes-256-mib mpi_under_the_limit openmpi 256_mib
skip=$KEEL_NO_CONDA check memory/8-mib-limit/mpich-passes-256-mib mpi_under_the_limit mpich 256_mib
