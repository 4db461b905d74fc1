# SPDX-License-Identifier: BSD-2-Clause
# Turns keel_bench's callgrind profiles, written with names and positions in full, into figures:
# FIGURE is every instruction, and FIGURE-own those between the benchmark and the verbs driver.
# The software ConnectX stands for a kernel and an adapter, so neither figure has its instructions.
# Where callgrind collected them, there are also FIGURE-atomics, FIGURE-syscalls and FIGURE-lines.

function layer_of(object) {
	if (object ~ /(keel_bench(_ucx)?|mpi_counts)$/)
		return "benchmark"
	if (object ~ /\/lab\/connectx\//)
		return "device"
	return object ~ /libibverbs|-rdmav[0-9]*\.so|libmlx[45]\.so|libefa\.so|libhns\.so/ ? "driver" : "other"
}

function cost(event) {
	return event in column ? $column[event] : 0
}

# Adds this line's costs to the totals, or with a sign of -1 takes them away.
function add_events(sign) {
	atomics += sign * cost("Ge")
	lines += sign * (cost("D1mr") + cost("D1mw"))
}

function print_event(event, name, total) {
	if (event in column)
		printf "{\"figure\": \"%s-%s\", \"at\": %d, \"value\": %.3f}\n", figure, name, at, total / times
}

function print_figures() {
	if (figure == "")
		return
	printf "{\"figure\": \"%s\", \"at\": %d, \"value\": %.0f}\n", figure, at, (all - device) / times
	printf "{\"figure\": \"%s-own\", \"at\": %d, \"value\": %.0f}\n", figure, at, (all - outside) / times
	print_event("Ge", "atomics", atomics)
	print_event("sysCount", "syscalls", syscalls)
	print_event("D1mr", "lines", lines)
}

FNR == 1 {
	print_figures()
	figure = ""
	outside = device = atomics = syscalls = lines = 0
}
/^desc: Trigger: Client Request: / { figure = $5; at = $6; times = $7 }
/^events:/ {
	for (i = 2; i <= NF; i++)
		column[$i] = i
}
/^summary:/ { all = $2; add_events(1); syscalls += cost("sysCount") }
/^ob=/ { layer = layer_of($0) }
/^cob=/ { callee = layer_of($0) }
/^cfn=/ { reads_clock = /^cfn=(clock_gettime|gettimeofday)(@|$)/ }
/^calls=/ { is_call = 1; calls = substr($1, 7); next }

# After `calls=`, the cost is that of the call and all below it.
/^[0-9]/ {
	if (is_call ? layer !~ /driver|device/ && callee ~ /driver|device/ : layer == "benchmark")
		outside += $2
	if (is_call && layer != "device" && callee == "device") {
		device += $2
		add_events(-1)
		# A call that the lab intercepts stands for one system call, whatever the lab then does.
		# callgrind counts the benchmark's sleeps even while it does not collect.
		syscalls += (layer == "benchmark" ? 0 : calls) - cost("sysCount")
	} else if (is_call && layer != "device" && reads_clock) {
		# Without valgrind these go to the vDSO.
		syscalls -= cost("sysCount")
	}
	if (is_call)
		callee = ""
	is_call = 0
}

END { print_figures() }
