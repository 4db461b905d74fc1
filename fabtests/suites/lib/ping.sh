# SPDX-License-Identifier: BSD-2-Clause
# Runs both sides of keelctl ping. It needs keelctl.sh and pingpong.sh.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with the suites

# Sets `port`. The listener runs under the words in `with_listener`, and writes to `heard`.
start_ping_listener() { # ADDRESS [OPTION]...
	port=$(free_port)
	rm -f heard.err
	timeout -k 5 200 "${with_listener[@]}" keelctl ping --listen "$@" --port "$port" --json >heard 2>heard.err &
	holder=$!
	await_line heard.err listening
}

ping_listener_ends_with() { # STATUS
	local status=0

	wait "$holder" || status=$?
	holder=''
	cat heard heard.err
	require_equal "the listener's status" "$status" "$1"
}

ping_finds() { # CHECK STATUS [MESSAGE_PATTERN [REMEDY_PATTERN]]
	has_finding "$@"
	holds '.ok == (.errors == 0)'
}

ping_paths_work() { # COUNT
	holds "[.paths[] | select(.ok and .latency_ns > 0 and .bytes_per_second > 0)] | length == $1"
}
