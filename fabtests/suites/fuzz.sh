# SPDX-License-Identifier: BSD-2-Clause
# A short, repeatable pass of libFuzzer over the datagram parser, under ASan and UBSan.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"

# A datagram of 5 bytes in each framing. The first byte has the target mend its address and sums.
write_seeds() { # FOLDER
	local ip='\x45\0\0\x21\0\0\x40\0\x40\x11\0\0\xc0\0\x02\x01\0\0\0\0' udp='\x10\x01\0\0\0\x0d\0\0hello'

	printf '%b' '\x1c\x07\x15' 'to-macsource\x08\0' "$ip" "$udp" >"$1/ethernet"
	printf '%b' '\x1d\x07\x15' '\x08\0\0\0' "$ip" "$udp" >"$1/ud"
}

fuzz_frame() {
	local keel=$KEEL_SOURCE/prov/keel folder=$KEEL_BUILD/fuzz flags

	rm -rf "$folder/corpus"
	mkdir -p "$folder/corpus"
	write_seeds "$folder/corpus"
	read -ra flags < <(pkg-config --cflags libfabric)
	clang -std=gnu11 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-D_GNU_SOURCE -I"$KEEL_SOURCE/include" -I"$keel/src" "${flags[@]}" -o "$folder/fuzz_frame" \
		"$keel/test/dgram/fuzz_frame.c" "$keel"/src/{dgram/frame,dgram/checksum,util/iov}.c
	"$folder/fuzz_frame" -seed=1 -runs=500000 -max_len=512 -len_control=0 \
		-artifact_prefix="$folder/" "$folder/corpus"
}

check fuzz/frame fuzz_frame
