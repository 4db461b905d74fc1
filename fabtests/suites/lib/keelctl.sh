# SPDX-License-Identifier: BSD-2-Clause
# Runs the installed keelctl and the example, and checks what they print.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with the suites

export PATH=$KEEL_PREFIX/bin:$PATH

# Runs a test in a folder of its own, and ends the processes that a failure leaves behind.
in_scratch() { # COMMAND...
	scratch=$(mktemp -d) watcher='' holder=''
	trap 'kill $watcher $holder 2>/dev/null || true; rm -rf "$scratch"' EXIT
	chmod a+rx "$scratch"
	cd "$scratch" || return
	"$@"
}

# Leaves the command's output in the files `out` and `err`.
exits_with() { # STATUS COMMAND...
	local status=0

	timeout -k 5 90 "${@:2}" >out 2>err || status=$?
	cat out err
	require_equal "the status of '${*:2}'" "$status" "$1"
}

# `out` is one JSON value, of which the filter is true.
holds() { # FILTER [JQ_OPTION]...
	jq -es "${@:2}" "length == 1 and (.[0] | $1)" out >/dev/null || fail "not true: $1"
}

says() { # FILE PATTERN
	grep -qE -- "$2" "$1" || fail "$1 does not match: $2"
}

has_finding() { # CHECK STATUS [MESSAGE_PATTERN [REMEDY_PATTERN]]
	holds "any(.findings[]; .check == \"$1\" and .status == \"$2\" and
		(.message | test(\$message)) and (.remedy // \"\" | test(\$remedy)))" \
		--arg message "${3:-}" --arg remedy "${4:-}"
	holds 'all(.findings[]; .status == "ok" or .status == "note" or .remedy != null)'
}

# The same of the doctor, which always ends with a transfer.
finds() { # CHECK STATUS [MESSAGE_PATTERN [REMEDY_PATTERN]]
	has_finding "$@"
	holds '.ok == all(.findings[]; .status != "error") and .findings[-1].check == "transfer"'
}

await_line() { # FILE PATTERN
	local deadline=$((SECONDS + 30))

	until grep -qsE -- "$2" "$1"; do
		((SECONDS < deadline)) || fail "$1 never matched '$2': $(cat out err)"
		sleep 0.05
	done
}

start_watcher() { # COMMAND...
	rm -f err
	timeout -k 5 90 "$@" >"${output:-out}" 2>err &
	watcher=$!
	await_line err subscribed
}

watcher_ends_with() { # STATUS
	local status=0

	wait "$watcher" || status=$?
	watcher=''
	cat out err || true
	require_equal "the watcher's status" "$status" "$1"
}

stop_watcher() { # [SIGNAL]
	kill -s "${1:-TERM}" "$watcher"
	watcher_ends_with 0
}

# Makes a change, and waits for its line while the watcher runs, which shows that it is flushed.
change() { # PATTERN COMMAND...
	local before

	before=$(grep -cE -- "$1" out) || true
	"${@:2}"
	eventually matches_more_than "$before" "$1"
}

matches_more_than() { # COUNT PATTERN
	(($(grep -cE -- "$2" out) > $1))
}

# Each line has to be JSON by itself.
require_entries() { # FILTER WORDS
	local words

	words=$(jq -rR "fromjson | $1" out 2>&1 | xargs)
	require_equal "the entries' $1" "$words" "$2"
}

# The server outlives its client, asleep, with an address handle on GID 0.
hold_default_gid() {
	local port

	port=$(free_port)
	timeout 90 ibv_ud_pingpong -e -g 0 -s 64 -n 1000 -p "$port" &
	holder=$!
	await_listener "$holder" "$port"
	timeout 30 ibv_ud_pingpong -e -g 0 -s 64 -n 1 -p "$port" 127.0.0.1
}

release_default_gid() {
	kill "$holder"
	wait "$holder" || true
	holder=''
}

# As a user would: with nothing of keel's but the installed header.
build_example() {
	local flags

	read -ra flags < <(pkg-config --cflags --libs libfabric)
	gcc -std=c11 -Wall -Wextra -Werror -D_DEFAULT_SOURCE -I"$KEEL_PREFIX/include" -o watch_ports \
		"$KEEL_SOURCE/examples/watch_ports.c" "${flags[@]}"
}

# Makes ./preload.so, which replaces one function of libc. The simulator makes its own system calls.
build_preload() { # DEFINITION
	printf '#include <%s.h>\n' errno sys/mman sys/syscall sys/uio unistd >preload.c
	echo "$1" >>preload.c
	gcc -shared -fPIC -D_GNU_SOURCE -o preload.so preload.c
}

# The statements have `ret`, the result of the real call, and may change it.
replace_process_vm_readv() { # STATEMENTS
	build_preload "ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count,
		const struct iovec *from, unsigned long from_count, unsigned long flags)
	{
		ssize_t ret = syscall(SYS_process_vm_readv, pid, to, to_count, from, from_count, flags);
		$1
		return ret;
	}"
}
