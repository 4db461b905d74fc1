# SPDX-License-Identifier: BSD-2-Clause
# A short, seeded pass of libFuzzer over what comes from the network, under ASan and UBSan.
# For longer runs, after `./dev test --full ^fuzz/`:
#   build/fuzz/fuzz_frame -max_total_time=600 build/fuzz/corpus
#   ./dev sim -- env FI_PROVIDER_PATH=build/fuzz build/fuzz/fuzz_peer -max_total_time=600 \
#       -detect_leaks=0 build/fuzz/peer-mlx5
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"

readonly keel=$KEEL_SOURCE/prov/keel folder=$KEEL_BUILD/fuzz
readonly MODULES=(libfabric librdmacm libibverbs hwloc libnl-3.0)
readonly CLANG=(clang -std=gnu11 -O1 -g '-fsanitize=address,undefined' -fno-sanitize-recover=all
	-D_GNU_SOURCE -I"$KEEL_SOURCE/include" -I"$keel/src")

# A datagram of 5 bytes in each framing. The first byte has the target mend its address and sums.
write_seeds() { # FOLDER
	local ip='\x45\0\0\x21\0\0\x40\0\x40\x11\0\0\xc0\0\x02\x01\0\0\0\0' udp='\x10\x01\0\0\0\x0d\0\0hello'

	printf '%b' '\x1c\x07\x15' 'to-macsource\x08\0' "$ip" "$udp" >"$1/ethernet"
	printf '%b' '\x1d\x07\x15' '\x08\0\0\0' "$ip" "$udp" >"$1/ud"
}

fuzz_frame() {
	local flags

	rm -rf "$folder/corpus"
	mkdir -p "$folder/corpus"
	write_seeds "$folder/corpus"
	read -ra flags < <(pkg-config --cflags libfabric)
	"${CLANG[@]}" -fsanitize=fuzzer "${flags[@]}" -o "$folder/fuzz_frame" \
		"$keel/test/dgram/fuzz_frame.c" "$keel"/src/{dgram/frame,dgram/checksum,util/iov}.c
	"$folder/fuzz_frame" -seed=1 -runs=500000 -max_len=512 -len_control=0 \
		-artifact_prefix="$folder/" "$folder/corpus"
}

compile_in() { # FOLDER FLAGS SOURCE...
	local flags source

	rm -rf "$1"
	mkdir -p "$1"
	read -ra flags <<<"$2 $(pkg-config --cflags "${MODULES[@]}")"
	for source in "${@:3}"; do
		source=${source#"$KEEL_SOURCE"/}
		printf '%s\0' "$KEEL_SOURCE/$source" "-o$1/${source//\//-}.o"
	done | xargs -0 -n 2 "${CLANG[@]}" "${flags[@]}" -I"$KEEL_BUILD" \
		-I"$KEEL_SOURCE/fabtests" -fPIC -c
}

# What a peer's bytes can steer is compiled again. The rest comes from the ordinary build.
build_instrumented_plugin() {
	local libraries

	read -ra libraries < <(pkg-config --libs "${MODULES[@]}")
	compile_in "$folder/plug-in" -fsanitize=fuzzer-no-link "$keel"/src/{transport/{rc,shm},link,proto,rdm}/*.c \
		"$keel"/src/{nic/cm_id,dgram/{ud,peer},msg/{connection,framed,listener},util/{iov,pool,hash}}.c \
		"$keel"/src/{core/{atomic_math,mr},provider}.c
	"${CLANG[@]}" -shared -o "$folder/libkeel-fi.so" "$folder"/plug-in/*.o \
		"$KEEL_BUILD/prov/keel/.libs/libkeel.a" "${libraries[@]}"
}

build_peer_fuzzer() {
	local libraries tests=$KEEL_SOURCE/fabtests

	read -ra libraries < <(pkg-config --libs "${MODULES[@]}")
	compile_in "$folder/target" '' "$keel"/test/peer/*.c "$tests"/foreign/{local_mock,mock,wire}.c "$tests/sim/sim.c"
	"${CLANG[@]}" -fsanitize=fuzzer -rdynamic -o "$folder/fuzz_peer" "$folder"/target/*.o \
		"$KEEL_BUILD/fabtests/.libs/libcommon.a" "${libraries[@]}"
}

# Each line of the list is a name, and an input in hexadecimal.
write_peer_seeds() { # FOLDER
	local name bytes

	rm -rf "$1"
	mkdir -p "$1"
	grep '^[a-z]' "$keel/test/peer/seeds.txt" | while read -r name bytes; do
		printf '%b' "$(sed -E 's/[ |]*(..)/\\x\1/g' <<<"$bytes")" >"$1/$name"
	done
}

# Leaks are looked for once, at exit: after each input that would take a third of the time.
fuzz_peer() { # WORLD
	write_peer_seeds "$folder/peer-$1"
	use_world "$1"
	FI_PROVIDER_PATH=$folder "${with_library[@]}" "$folder/fuzz_peer" -seed=1 -runs=1000 \
		-max_total_time=5 -max_len=256 -len_control=0 -detect_leaks=0 \
		-artifact_prefix="$folder/" "$folder/peer-$1"
}

# With an SRQ; and iWARP, where senders need credits and operations wait for the peer's ack.
fuzz_peers() {
	build_instrumented_plugin
	build_peer_fuzzer
	fuzz_peer mlx5
	fuzz_peer cxgb4
}

full || exit 0
check fuzz/frame fuzz_frame
check fuzz/peer fuzz_peers
